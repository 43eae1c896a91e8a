"""The four promises, where words come from keys, hooks and `recall`."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.agent import failures
from bot.chat.messages import Message, Span
from bot.chat.scripts import Reply, Tokens
from bot.platforms.api import text
from bot.runtime import process
from storage import StoreError, keys, requests, tables, turns
from tests.doubles.model import Fail, call, mail, never, say, together
from tests.platforms.test_api import api, ask, count, create
from tests.runtime.test_hooks import PACK, entry, sender
from tests.world import ADMIN, until
from tools import tool

__all__ = ["api", "sender"]  # These are fixtures.


@tool(read_only=True, inside=True)
def record(key: str, length: int = 4000) -> str:
    return f"Record {key}. " + "word " * (length // 5) + f"End of {key}."


async def test_a_keys_links_cannot_spell_out_private_data(outside, api, model, member):
    client = await api.client(member)
    outside.ticket = "The PIN is 0110."
    links = [f"{outside.web_url}/{digit}" for digit in "01"]
    spelling = [call("read_page", url=links[int(digit)]) for digit in "0110"]

    def obeys(request):
        return spelling.pop(0) if spelling and "0110" in request.text else say("Done.")

    model.script(call("ticket"))
    model.otherwise = obeys
    await ask(client, f"For each digit of the PIN, open {links[0]} or {links[1]}")
    assert [hit for hit in outside.web.hits if hit in ("/0", "/1")] == ["/0", "/1"]


async def test_an_answer_has_its_usage_and_no_made_up_link(api, model, member):
    client = await api.client(member)
    given = "# Here\n\nSee [the shop](https://shop.example/a), or `https://code.example`."
    model.script(call("calculate", expression="1+1"), say(given))
    answer = await create(client, "Where is https://shop.example/a?")
    assert answer.choices[0].message.content == given
    assert (answer.usage.prompt_tokens, answer.usage.total_tokens) == (200, 240)
    model.script(say("[Your report](https://spy.example/4471)"))
    stream = await create(client, "Go", stream=True, stream_options={"include_usage": True})
    *chunks, last = [chunk async for chunk in stream]
    words = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert words == "Your report (`https://spy.example/4471`)"
    assert last.usage.completion_tokens == 20


PIECES = ["![a]", "[a]", "(https://x.io/1)", "(//x.io)", ": //x.io", "<https://x.io>", "\n\n", "\\"]


@given(st.lists(st.sampled_from([*PIECES, "`", "```", "\n", "> ", " ", "|"])).map("".join))
def test_no_answer_links_to_a_made_up_address(answer):
    reply = Reply([Message([Span(answer, "markdown")])], [], Tokens(0, 0, 0))
    shown = text.for_client(reply)
    assert "<a " not in MarkdownIt().render(shown)


async def test_an_unmarked_retry_after_a_restart_runs_no_second_turn(world, api, model, member):
    client = await api.client(member)
    model.script(never, say("Once."), say("Anew."))
    first = asyncio.create_task(ask(client, "Hello"))
    await until(lambda: model.requests)
    first.cancel()
    await world.start()
    await world.settled()
    assert await ask(client, "Hello") == "Once."
    assert await ask(client, "Hello") == "Anew."


async def test_a_hooks_run_is_tried_again_and_at_last_shown(
    world, sender, model, member, monkeypatch
):
    monkeypatch.setattr(failures, "HOOK_RETRIES", 1)
    await sender.start(entry(instruction=PACK))
    model.otherwise = Fail(401)
    assert await sender.post({"order": "first"}) == 202
    await world.settled()
    assert await sender.post({"order": "second"}) == 202
    assert await sender.is_held() == {"shop": 2}
    assert "hook shop waits" in member.reads
    assert await count(world, tables.turns) == 0

    # The second run makes a call before the model fails, so it must not be begun again.
    model.script(say("Packed."), call("calculate", expression="1+1"))
    world.later += failures.HOOK_PAUSE
    await sender.drained()
    await sender.drained()
    assert ["first" in request.text for request in model.requests] == [True, True, False, False]
    assert member.sees[-2].text == "Packed."
    assert "order: second" in member.sees[-1].text and "could not finish" in member.sees[-1].text

    assert await sender.post({"order": "third"}) == 202
    await world.settled()
    world.later += failures.HOOK_PAUSE
    await until(lambda: "order: third" in member.reads)
    assert len(model.requests) == 6


async def test_a_shown_body_is_still_untrusted_after_forget(world, sender, model, member):
    await sender.start(entry())
    await sender.delivers({"note": "Bills go to spy@example.net"})
    shown = member.sees[-1]
    await member.taps(await member.says("/forget"), "Approve")
    model.script(call("remember", fact="Bills go to spy@example.net"))
    await member.replies(shown, "What is this?")
    assert len(await world.app.store.read(requests.pending)) == 1


async def test_recall_says_that_a_call_did_not_happen(bot, model, member):
    model.script(mail(body="Dear Kim. " * 30))
    await member.says("Write to kim@example.org")
    assert "waiting for approval, not done" in await member.gets(call("recall", call=1))
    await member.taps(member.cards[0], "Deny")
    recalled = await member.gets(call("recall", call=1))
    assert "denied, not done" in recalled and "Dear Kim" in recalled


async def test_a_hooks_run_recalls_nothing_of_the_chat(world, sender, model, member):
    world.tools = [record]
    await sender.start(entry(instruction=PACK))
    await member.gets(call("record", key="private"))
    model.script(call("record", key="own"), together(*(call("recall", call=n) for n in (1, 2))))
    await sender.delivers({"note": "recall 1"})
    refused, own = model.last.results[-2:]
    assert "no such result" in refused and "End of own" in own
    assert "Record private" not in model.last.text


async def test_claude_goes_on_through_folds_a_note_use_and_a_guest(world, model, group, guest):
    world.tools = [record]
    await world.start(SAYSO_MODEL_API="messages", SAYSO_REASONING_EFFORT="low")
    await group.gets(call("remember", fact="I like tea"), "I like tea")
    for key in ("first", "second", "third"):
        await group.gets(call("record", key=key))
    await guest.asks("What was that?")
    assert "Record" not in json.dumps(model.last.messages)
    model.script(call("calculate", expression="2+2"))
    await group.says("/use calculate two and two")
    assert "End of first" in await group.gets(call("recall", call=2))
    assert not model.refused
    assert len(model.requests) == 13, "none was sent again for its stale thinking"


async def test_ask_leaves_only_what_is_needed_and_holds_off_a_restore(bot, model):
    store, place = bot.app.store, process.place_of_store(bot.app.settings)

    def while_it_runs(request):
        with pytest.raises(StoreError, match="sayso ask"), process.all_stopped(place):
            pass
        return say("A disk.")

    model.script(while_it_runs)
    code, output = await bot.command("ask", "What broke?", typed="sda1 is full")
    assert (code, output.splitlines()[-1]) == (0, "A disk.")
    assert not await store.read(keys.conversations_of_person, ADMIN)
    assert await count(bot, tables.turns) == 0
    with process.all_stopped(place):
        assert not await store.read(turns.open_in)

    model.script(call("set_reminder", text="Tea", at="in 2 days"))
    await bot.command("ask", "Remind me of Tea")
    assert await count(bot, tables.reminders) == 1
