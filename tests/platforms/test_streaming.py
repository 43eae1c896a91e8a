import asyncio
import dataclasses

import pytest

from bot.platforms.telegram.platform import Telegram
from bot.runtime import previews
from storage.previews import left_behind
from tests.clock import hold_clock
from tests.doubles.model import Raw, call, chunk, mail, never, say
from tests.world import GROUP, until
from tools import tool

pytestmark = pytest.mark.both_stores


@pytest.fixture
def gate(model, monkeypatch):
    """The model writes its first words, and the rest only once this is set."""
    monkeypatch.setattr(
        Telegram, "limits", dataclasses.replace(Telegram.limits, preview_edits=[(1000, 1)])
    )
    monkeypatch.setattr(previews, "FIRST_WORDS", 0)
    opened = asyncio.Event()
    start = chunk(content="<think>Secret</think>First words, /approve https://example.org/a")
    model.script(Raw([start, opened.wait, chunk(content=" and the end.")]))
    return opened


async def test_a_private_chat_gets_drafts_and_then_one_message(bot, gate, member, telegram):
    member.sends("Go")
    (draft,) = await until(lambda: telegram.called("sendMessageDraft"))
    assert draft["text"].startswith("First words") and not member.sees
    assert "/approve" not in draft["text"] and "example.org" not in draft["text"]
    gate.set()
    await bot.settled()
    assert len(member.sees) == 1 and member.reads.endswith("the end.")
    assert "Secret" not in str(telegram.calls)


async def test_a_group_s_preview_becomes_the_answer(bot, gate, group):
    group.sends("@sayso_bot Go")
    (preview,) = await until(lambda: group.sees)
    assert not preview.tappable
    gate.set()
    await bot.settled()
    assert group.sees == [preview] and preview.text.endswith("the end.")
    await bot.start()
    await bot.settled()
    assert group.sees == [preview]


async def test_a_crash_leaves_no_half_answer_in_a_group(bot, gate, group):
    group.sends("@sayso_bot Go")
    await until(lambda: group.sees)
    async with asyncio.timeout(30):
        while not await bot.app.store.read(left_behind):
            await asyncio.sleep(0.005)
    await bot.start()
    await bot.settled()
    assert group.reads == "OK."


async def test_a_quick_answer_is_one_plain_message(bot, member, group, telegram, monkeypatch):
    monkeypatch.setattr(previews, "FIRST_WORDS", 60)
    await member.says("Go")
    await group.asks("Go")
    assert not telegram.called("sendMessageDraft") and not telegram.called("editMessageText")


async def test_a_status_shows_while_a_tool_runs_and_gives_way_to_a_card(
    world, model, group, monkeypatch
):
    monkeypatch.setattr(previews, "FIRST_WORDS", 0)
    done = asyncio.Event()
    world.tools = [tool(name="dig", read_only=True)(done.wait)]
    await world.start()
    model.script(call("dig"), mail())
    group.sends("@sayso_bot Go")
    await until(lambda: group.reads == "Running dig…")
    done.set()
    await world.settled()
    assert group.sees == group.cards


async def test_stop_ends_a_turn_for_its_requester_or_an_admin(bot, model, group, guest, admin):
    model.script(never)
    group.sends("@sayso_bot Think for ever")
    await until(lambda: model.requests)
    guest.sends("/stop")
    await until(lambda: "Only the person" in group.reads)
    assert (await admin.at(GROUP).says("/stop")).text == "Stopped."
    assert (await group.asks("Next")).text == "OK." and "for ever" not in model.last.asked
    assert "nothing to stop" in (await group.says("/stop")).text


async def test_stop_lets_a_running_side_effect_finish(world, model, member, mails):
    await world.with_rules('tool = "send_email"; decide = "none"')
    world.mailbox.answering.clear()
    model.script(mail())
    member.sends("Mail Kim")
    await until(lambda: mails)
    member.sends("/stop")
    await until(lambda: "Stopped" in member.reads)
    world.mailbox.answering.set()
    await world.settled()
    assert member.sees[-1].text == "send_email: ✅ Done" and len(model.requests) == 1


async def test_retry_answers_again_and_repeats_no_side_effect(world, model, member, mails):
    await world.with_rules('tool = "send_email"; decide = "none"')
    assert "no message" in (await member.says("/retry")).text
    model.script(mail(), say("First try."), mail(body="Reworded"), say("Second try."))
    await member.says("Mail Kim")
    assert (await member.says("/retry")).text == "Second try."
    assert len(mails) == 1 and "First try" not in model.last.text and "Mail Kim" in model.last.asked


async def test_a_split_paste_is_one_turn_even_in_a_group(bot, model, group, guest, monkeypatch):
    hold_clock(monkeypatch)
    group.sends("@sayso_bot " + "a" * 4000)
    await until(lambda: not bot.telegram.unconfirmed)
    guest.sends("Gossip")
    group.sends("b" * 3000)
    await group.says("The end")
    await group.says("Gossip")
    assert len(model.requests) == 1 and "Gossip" not in model.last.text
    assert f"{'a' * 4000}\n> {'b' * 3000}\n> The end" in model.last.asked


async def test_an_album_is_one_turn_and_plain_messages_are_not(bot, model, member, monkeypatch):
    hold_clock(monkeypatch)
    for number in range(3):
        member.sends(
            photo=[member.file(b"small"), member.file(b"large%d" % number)], media_group_id="g"
        )
        await until(lambda: not bot.telegram.unconfirmed)
    bot.later = 2
    await bot.settled()
    assert len(model.requests) == 1 and str(model.last.body).count("data:image/jpeg") == 3
    member.sends("One")
    await member.says("Two")
    assert len(model.requests) == 3
