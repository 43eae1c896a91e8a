import asyncio
import json
import threading

import pytest

from bot.agent import loop, reply
from tests.doubles.model import Fail, Reply, call, never, say, together
from tests.world import KEY, until
from tools import tool

APIS = ["chat", "functions", "responses", "messages"]


def weather(place="Boston"):
    return call("get_current_weather", location=place)


@pytest.mark.parametrize("api", APIS)
async def test_a_question_is_answered_through_several_rounds(world, model, member, api):
    await world.start(SAYSO_MODEL_API=api)
    model.script(weather(), together(weather("Beijing"), weather("Москва")), say("It **varies**."))

    reply = await member.says("How is the weather?")

    assert reply.text.startswith("It varies.") and reply.styled("bold") == ["varies"]
    boston, beijing, moscow = model.last.results
    assert "21.7" in boston and "-3.4" in beijing and "-9.0" in moscow


async def test_parallel_calls_run_side_by_side(world, model, member):
    both = asyncio.Barrier(2)

    @tool(read_only=True)
    async def meet(name: str) -> str:
        await both.wait()
        return name

    world.tools = [meet]
    await world.start()
    model.script(together(call("meet", name="a"), call("meet", name="b")))
    await member.says("Go")
    assert model.last.results == ["a", "b"]


async def test_history_outlives_a_restart_and_stays_in_its_chat(bot, model, member, member2):
    await member.says("My locker is 4471")
    await bot.start()
    await member.says("What is it?")
    assert "4471" in model.last.text
    await member2.says("What is it?")
    assert "4471" not in model.last.text


async def test_each_prompt_extends_the_one_before(bot, model, member):
    model.script(weather())
    await member.says("One")
    bot.later = 7200
    await member.says("Two")
    earlier, later = model.requests[-2].body, model.last.body
    assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
    assert later["tools"] == earlier["tools"]


async def test_turns_keep_their_order_and_chats_do_not_wait(bot, model, member, member2):
    released = asyncio.Event()

    async def echo(request):
        if "slow" in request.asked:
            await released.wait()
        return say(request.words[-1].split()[0])

    model.otherwise = echo
    for text in ("slow", "second", "third"):
        member.sends(text)
    member2.sends("other")
    await until(lambda: member2.sees)
    assert not member.sees
    released.set()
    await bot.settled()
    assert member.reads.split() == ["slow", "second", "third"]


async def test_history_is_cut_only_between_turns(world, model, member, monkeypatch):
    monkeypatch.setattr("bot.agent.summaries.Summaries.is_due", lambda *_: False)
    await world.start(SAYSO_HISTORY_TOKENS="700")
    monkeypatch.setattr("bot.agent.folding.saving", lambda turn: 0)
    for number in range(6):
        model.script(weather())
        await member.says(f"Question {number}")
    asked = [text.split("\n")[0] for text in model.last.words]
    assert 1 < len(asked) < 6 and asked[-1] == "Question 5"
    assert len(model.last.results) == len(asked)


@pytest.mark.parametrize(
    ("bad", "hint"),
    [
        (call("get_current_weather", raw='{"location": "Bos'), "not valid JSON"),
        (call("get_current_weather", raw='["Boston"]'), "one JSON object"),
        (call("get_current_weather", raw="[" * 100_000), "not valid JSON"),
        (call("get_current_weather", raw='{"location": "\\ud83d"}'), "not valid JSON"),
        (call("get_current_weather", properties={"location": {"type": "string"}}), "with values"),
        (call("get_current_weather", raw=""), "ask for it"),
        (call("get_current_weather", location="Boston", unit="kelvin"), "'celsius'"),
        (call("order.pizza"), "The tools are: "),
        (Reply(calls=weather().calls, finish="length"), "cut off"),
    ],
)
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_bad_call_becomes_a_result_and_never_runs(world, model, member, bad, hint, api):
    await world.start(SAYSO_MODEL_API=api)
    model.script(bad, say("Sorry."))
    # A tool that does not exist may have been meant to change something.
    ending = "\n\n🔏 Not done: a tool that I lack." if "pizza" in bad.calls[0]["name"] else ""
    assert (await member.says("Weather?")).text == f"Sorry.{ending}"
    assert hint in model.last.results[0] and not world.web.hits


async def test_a_tool_that_raises_or_hangs_becomes_a_result(world, model, member, request):
    test_over = threading.Event()
    request.addfinalizer(test_over.set)

    @tool(read_only=True)
    def broken() -> str:
        raise RuntimeError(f"no luck with {KEY}")

    @tool(read_only=True)
    def quits() -> str:
        raise SystemExit(3)

    @tool(read_only=True, timeout=0.05)
    def stuck() -> None:
        test_over.wait()

    world.tools = [broken, quits, stuck]
    await world.start()
    model.script(together(call("broken"), call("quits"), call("stuck")))
    assert (await member.says("Go")).text == "OK."
    raised, exited, hung = model.last.results
    assert "no luck with [hidden]" in raised and "SystemExit" in exited and "in time" in hung


async def test_an_interrupted_read_only_call_runs_again(world, model, member):
    runs = []

    @tool(read_only=True)
    async def look() -> str:
        runs.append(1)
        return "seen" if len(runs) > 1 else await never()

    world.tools = [look]
    await world.start()
    model.script(call("look"))
    member.sends("Go")
    await until(lambda: runs)
    await world.start()
    await world.settled()
    assert model.last.results == ["seen"] and len(model.requests) == 2


async def test_three_identical_rounds_end_a_turn(bot, model, member):
    model.otherwise = lambda request: weather()
    assert "getting nowhere" in (await member.says("Weather?")).text
    assert len(model.requests) == 3


async def test_a_turn_that_makes_progress_goes_on_to_the_cap(bot, model, member):
    model.otherwise = lambda request: weather(f"Nowhere {len(request.results)}")
    assert "getting nowhere" in (await member.says("Weather?")).text
    assert len(model.requests) == loop.MOST_ROUNDS


async def test_a_turn_that_keeps_failing_is_set_aside(bot, model, member, monkeypatch):
    of = reply.of
    monkeypatch.setattr(
        reply, "of", lambda now, *more: 1 / 0 if now.turn.text == "poison" else of(now, *more)
    )
    member.sends("poison")
    await member.says("fine")
    assert [m.text for m in member.sees] == [
        "Something went wrong with that message, so I have set it aside.",
        "OK.",
    ]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (Fail(401, f"Wrong key {KEY}"), "OPENAI_API_KEY"),
        (Fail(429, code="insufficient_quota"), "quota is spent"),
        (Fail(404, code="model_not_found"), "OPENAI_MODEL"),
    ],
)
async def test_admins_hear_once_of_a_fault_that_only_they_can_mend(
    bot, model, member, admin, caplog, failure, words
):
    model.otherwise = failure
    assert words in (await member.says("Hello")).text
    await bot.start()
    assert words in (await member.says("Hello?")).text
    assert len(model.requests) == 2 and len(admin.sees) == 1 and words in admin.reads
    assert KEY not in caplog.text and KEY.encode() not in bot.stored()


async def test_a_full_context_is_met_by_cutting(bot, model, member):
    for number in range(6):
        await member.says(f"Filler {number} " * 100)
    full = Fail(400, code="context_length_exceeded")
    model.otherwise = lambda request: full if len(request.text) > 3000 else say("Fits.")
    assert (await member.says("Last")).text == "Fits."
    assert "too long" in (await member.says("word " * 800)).text
    assert (await member.says("Short")).text == "Fits."


@pytest.mark.parametrize(
    ("reply", "words"), [(say(""), "no answer"), (say("Half", finish="length"), "stopped before")]
)
async def test_an_empty_or_unfinished_answer_says_so(bot, model, member, reply, words):
    model.script(reply)
    assert words in (await member.says("Hello")).text
    assert (await member.says("Again")).text == "OK."


async def test_a_pasted_secret_reaches_no_prompt_and_no_row(bot, model, member):
    await member.says(f"Is {KEY} my key?")
    assert KEY not in json.dumps(model.last.body) and KEY.encode() not in bot.stored()
