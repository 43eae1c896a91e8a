"""A refusal is about one request: it ends no chat, touches no other, and is told to whoever can act."""

import json

import pytest

from tests.doubles.model import Fail, call, say
from tools import Result, tool

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def refusing(words, status=400):
    return lambda request: (
        Fail(status, "Nein.") if words in json.dumps(request.body) else say("OK.")
    )


async def test_a_filtered_message_stays_out_and_the_history_stays_in(bot, model, member):
    model.otherwise = refusing("zorblat")
    await member.says("My locker is 4471.")
    assert (await member.says("What of zorblat?")).text.startswith(
        "The model server refused that request."
    )
    asked = len(model.requests)
    assert (await member.says("Never mind.")).text == "OK."
    assert len(model.requests) == asked + 1
    assert "4471" in model.last.text


async def test_a_filtered_result_stays_out_and_the_turn_is_answered(world, model, member):
    world.tools = [tool(name="look", read_only=True)(lambda: "Of zorblat")]
    await world.start()
    await member.says("My locker is 4471.")
    model.otherwise = refusing("zorblat")
    assert "refuses this result" in await member.gets(call("look"))
    assert member.sees[-1].text == "OK."
    assert "4471" in model.last.text
    asked = len(model.requests)
    await member.says("And now?")
    assert len(model.requests) == asked + 1


async def test_an_overflow_in_unknown_words_shortens_only_that_chat(bot, model, member, member2):
    for person in (member, member2):
        for words in ("My locker is 4471.", *["word " * 400] * 4):
            await person.says(words)
    model.otherwise = lambda request: (
        Fail(400, "Zu lang.") if len(request.text) > 7000 else say("OK.")
    )
    assert (await member.says("More")).text == "OK."
    model.otherwise = say("OK.")
    await member2.says("More")
    assert "4471" in next(r for r in reversed(model.requests) if r.tools).text


async def test_a_picture_that_is_too_large_costs_no_history(bot, model, member):
    await member.says("My locker is 4471.")
    model.otherwise = refusing("image_url", 413)
    await member.says(photo=[member.file(PNG)], caption="What is this?")
    assert [message.text for message in member.sees[1:]] == [
        "That picture is too large for the model.",
        "OK.",
    ]
    asked = len(model.requests)
    await member.says("And now?")
    assert len(model.requests) == asked + 1
    assert "4471" in model.last.text


async def test_a_tool_that_the_server_refuses_is_set_aside(world, model, member, admin):
    world.tools = [tool(name=name, read_only=True)(lambda: None) for name in ("odd_one", "fine")]
    await world.start()
    model.otherwise = refusing("odd_one")
    assert (await member.says("Hello")).text == "OK."
    assert "fine" in model.last.tools
    assert admin.reads.endswith("started again: odd_one")
    assert (await admin.says("/plugins")).text.endswith("started again: odd_one")


@pytest.mark.parametrize(
    ("status", "told"), [(400, "refuses even a greeting"), (413, "a larger context")]
)
async def test_a_server_that_refuses_everything_is_told_to_the_admins(
    bot, model, member, admin, status, told
):
    model.otherwise = Fail(status)
    await member.says("My locker is 4471.")
    assert told in admin.reads
    model.otherwise = say("OK.")
    await member.says("Hello")
    assert "4471" in model.last.text
    assert "send_email" in model.last.tools


async def test_a_tool_s_picture_and_instructions_reach_the_model(world, model, member):
    snap = tool(name="snap", read_only=True, instructions="Hold still.")(
        lambda: Result("Taken.", pictures=[PNG])
    )
    world.tools = [snap]
    await world.start()
    await member.gets(call("snap"))
    assert "data:image/png;base64," in json.dumps(model.last.body)
    assert "Hold still." in model.last.system
