"""One chat's long work comes in pieces, and answers go before crowds."""

import asyncio
import dataclasses
import threading
from types import SimpleNamespace

import pytest

from bot.agent import tasks
from bot.approval import outcomes
from bot.chat import rates
from bot.chat.events import Address
from bot.chat.messages import Span
from bot.platforms.telegram import parts
from bot.platforms.telegram.platform import Telegram
from bot.runtime import clock, delivery, previews
from storage import history_search, outbox, requests, turns
from storage.ids import External
from tests.doubles.model import call, mail, say
from tests.doubles.post import HOUR, Post, parcel
from tests.world import until
from tools.support import redaction


def chat(number):
    return Address(External("telegram", str(number)), is_group=False)


@pytest.fixture
async def crowd(monkeypatch):
    """Twenty reminders for a platform that takes ten messages a day."""
    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: 0.0))
    shared = rates.Rates(dataclasses.replace(Telegram.limits, all_messages=[(10, 86400)]))
    sends = [asyncio.create_task(shared.take(chat(n), can_wait=True)) for n in range(20)]
    await asyncio.sleep(0)
    yield shared, sends
    for send in sends:
        send.cancel()
    await asyncio.wait(sends)


async def test_an_answer_overtakes_a_crowd(crowd):
    shared, sends = crowd
    await until(asyncio.create_task(shared.take(chat(100))).done)
    assert [n for n, send in enumerate(sends) if send.done()] == list(range(8))


async def test_a_chat_that_awaits_an_answer_leaves_the_crowd(crowd):
    shared, sends = crowd
    shared.hurry(chat(19))
    await until(sends[19].done)
    await until(asyncio.create_task(shared.take(chat(19), can_wait=True)).done)
    assert not any(send.done() for send in sends[8:19])


@pytest.fixture
def could_wait(monkeypatch):
    """For the text of each message that was delivered, whether it could wait."""
    seen, remove = {}, outbox.remove

    def noting(db, outgoing, *message):
        seen["".join(span[0] for span in outgoing.body["spans"])] = outgoing.can_wait
        remove(db, outgoing, *message)

    monkeypatch.setattr(outbox, "remove", noting)
    return seen


async def test_reminders_come_in_batches_and_can_wait(bot, member, monkeypatch, could_wait):
    batches, fire = [], tasks._fire
    monkeypatch.setattr(clock, "AT_ONCE", 2)
    monkeypatch.setattr(tasks, "_fire", lambda *a: (batches.append(len(a[2])), fire(*a)))
    for n in range(3):
        await member.gets(call("set_reminder", text=f"Tea {n}", at=f"2090-01-01T0{n}:00Z"))
    assert set(could_wait.values()) == {False}
    bot.later = 100 * 365 * 86400
    await until(lambda: sum(text.startswith("⏰ Tea") for text in could_wait) == 3)
    assert batches == [2, 1]
    assert [text[:7] for text, waits in could_wait.items() if waits] == [
        f"⏰ Tea {n}" for n in range(3)
    ]


async def test_word_of_an_expiry_can_wait(bot, model, member, could_wait):
    model.script(mail())
    await member.says("Write to Bo")
    bot.later = 365 * 86400
    await bot.app.store.write(outcomes.expire)
    await bot.settled()
    assert could_wait["Request 1 has expired, and nothing was done."]


async def test_calls_for_later_start_in_batches_and_can_wait(
    world, model, member, monkeypatch, could_wait
):
    post, batches, due = Post(world), [], requests.due

    def counting(db, most):
        found = due(db, most)
        if most > 1:
            batches.append(len(found))
        return found

    monkeypatch.setattr(clock, "AT_ONCE", 2)
    monkeypatch.setattr(requests, "due", counting)
    await world.start()
    for item in "abc":
        model.script(parcel(item, at=post.now + HOUR))
        await member.taps(await member.says("Post it"), "Approve")
    world.later = 2 * HOUR
    told = [f"Request {n}: ✅ Done." for n in (1, 2, 3)]
    await until(lambda: all(any(text.endswith(one) for text in could_wait) for one in told))
    assert batches == [2, 1]
    assert all(waits for text, waits in could_wait.items() if text.endswith(tuple(told)))


async def test_a_task_s_answer_can_wait_unless_it_is_tried_out(world, model, member, could_wait):
    post = Post(world)
    await world.start()
    await post.add_task(member)
    model.script(say("On schedule."))
    await post.fire()
    model.script(say("Tried out."))
    await member.says("/reminders run 1")
    assert could_wait["On schedule."]
    assert not could_wait["Tried out."]


async def test_a_chat_is_hurried_by_its_people_and_not_by_its_tasks(world, member, monkeypatch):
    post, hurried = Post(world), []
    await world.start()
    await post.add_task(member)
    monkeypatch.setattr(rates.Rates, "hurry", lambda self, at: hurried.append(at.chat.id))
    await post.fire()
    assert not hurried
    await member.taps(await member.says("/forget"), "Deny")
    assert hurried == [str(member.id)] * 2


async def test_an_export_is_read_a_page_at_a_time(bot, member, monkeypatch):
    sizes, page = [], turns.page

    def counting(*arguments):
        sizes.append(len(found := page(*arguments)))
        return found

    monkeypatch.setattr(turns, "PAGE", 2)
    monkeypatch.setattr(turns, "page", counting)
    for n in range(5):
        await member.says(f"Line {n}")
    lines = (await member.says("/export")).file[1].decode().splitlines()
    assert [line for line in lines if line.startswith("Line")] == [f"Line {n}" for n in range(5)]
    assert sizes == [2, 2, 1, 0]


async def test_an_export_cannot_name_another_conversation(bot, member, member2):
    await member2.says("xyzzy")
    await member.says("Hello")
    for number in (1, 2):
        content = (await member.says(f"/export {number}")).file[1]
        assert b"Hello" in content
        assert b"xyzzy" not in content


async def test_a_search_goes_back_a_page_at_a_time(bot, member, monkeypatch):
    sizes, page = [], history_search._page

    def counting(*arguments):
        hits, before = page(*arguments)
        sizes.append(len(hits))
        return hits, before

    monkeypatch.setattr(history_search, "AT_ONCE", 2)
    monkeypatch.setattr(history_search, "_page", counting)
    for n in range(4):
        await member.says(f"Ficus {n}")
    found = await member.gets(call("search_history", query="ficus"))
    assert [line[-1] for line in found.splitlines()] == list("3210")
    assert sizes == [1, 2, 1]


async def test_a_long_answer_is_laid_out_off_the_loop(bot, model, member, monkeypatch):
    threads, of = set(), parts.of

    def noting(message):
        if message.is_answer:
            threads.add(threading.current_thread())
        return of(message)

    monkeypatch.setattr(parts, "of", noting)
    model.script(say("**word** " * (delivery.LONG // 8) + "The end."))
    await member.says("Go on")
    assert member.sees[-1].text.endswith("The end.")
    assert threads and threading.current_thread() not in threads


@pytest.mark.parametrize("line", ["| a | b |\n", "unbroken"])
def test_a_preview_is_made_from_a_bounded_part_of_the_answer(line):
    span = Span(f"First {line * 20_000} last", "markdown")
    start, end = previews.start_of(span).text, previews.end_of(span).text
    assert span.text.startswith(start)
    assert span.text.endswith(end)
    assert previews.STRETCH // 2 <= len(end) <= len(start) == 2 * previews.STRETCH


def test_a_draft_that_begins_inside_code_is_still_code():
    span = Span("```\n" + "a = *b*\n" * 5000, "markdown")
    assert previews.end_of(span).text.startswith("```\na = *b*\n")


def test_a_preview_s_cut_shows_no_half_of_a_secret(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", ["Z" * 20])
    span = Span("a" * (2 * previews.STRETCH - 10) + "Z" * 20 + "a" * (previews.STRETCH + 100))
    assert "Z" not in previews.start_of(span).text + previews.end_of(span).text
