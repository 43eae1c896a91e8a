"""Full disks, wrong clocks, lost answers and restored backups: nothing is lost, and nothing sticks."""

import asyncio
import resource
import shutil
import signal
import time

import pytest

from bot.chat import file_quota
from storage import NoRoom, Store, flags, reminders
from tests.clock import hold_clock
from tests.doubles.model import call, mail, say
from tests.doubles.telegram import Refusal
from tests.world import until
from tools import File, Internal, Result, tool

own_store = pytest.mark.own_store
YEAR = 365 * 86400


async def test_a_result_that_cannot_be_stored_ends_its_call(world, model, member):
    @tool(internal=Internal(local=True))
    def odd() -> Result:
        """Fail while storing."""
        return Result(commit=lambda db: 1 / 0)

    world.tools = [odd]
    await world.start()
    assert (
        await member.gets(call("odd"))
        == "Error: Its result could not be stored (ZeroDivisionError)."
    )


async def test_odd_offsets_and_nul_characters_are_stored(bot, member):
    reminder = call("set_reminder", text="Te\0a", at="2090-06-01T10:00:00+05:30:15")
    assert "2090-06-01 04:29 UTC\nTea" in await member.gets(reminder)


async def test_a_write_too_large_for_the_disk_fails_alone(tmp_path):
    async with Store.open(f"sqlite:///{tmp_path}/sayso.db") as store:
        await store.write(lambda db: db.connection.exec_driver_sql("PRAGMA max_page_count = 400"))
        writes = [
            store.write(flags.put, "large", "x" * 3_000_000),
            store.write(flags.put, "small", 1),
        ]
        large, _small = await asyncio.gather(*writes, return_exceptions=True)
        assert isinstance(large, NoRoom)
        assert await store.read(flags.get, "small") == 1


@own_store
async def test_a_file_too_large_for_the_disk_is_refused(world, member):
    process = await world.spawn()
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))
    member.sends(photo=[member.file(b"x" * (6 << 20))])
    member.sends(photo=[member.file(b"x" * 1000)])
    await until(lambda: len(member.sees) == 2)
    assert (
        member.reads
        == "I cannot read photo.jpg. My disk has no room for it. An admin must make some.\nOK."
    )


async def test_a_full_quota_refuses_the_new_file_and_keeps_the_old(bot, group, guest, monkeypatch):
    monkeypatch.setattr(file_quota, "QUOTA", 2 << 20)
    monkeypatch.setattr(file_quota, "GUEST_QUOTA", 1 << 20)

    async def photo(person):
        return (
            await person.says(photo=[person.file(b"x" * 700_000)], caption="@sayso_bot look")
        ).text

    await photo(group)
    await photo(guest)
    await photo(guest)
    assert "more than your 1 MB" in guest.sees[-2].text
    assert (await group.says("/files")).text.startswith("photo.jpg · 0.67 MB\n\n")
    assert "no file with that name" in (await guest.says("/files delete photo.jpg")).text
    assert (await guest.says("/files delete all")).text == "Deleted: photo-2.jpg"
    await photo(guest)
    assert (await guest.says("/files")).text.startswith("photo-3.jpg")


async def test_a_tool_s_file_is_sent_though_it_cannot_be_kept(world, member, monkeypatch):
    @tool(read_only=True)
    def report() -> File:
        """Make a report."""
        return File("report.txt", b"Figures")

    monkeypatch.setattr(file_quota, "QUOTA", 0)
    world.tools = [report]
    await world.start()
    assert "not kept" in await member.gets(call("report"))
    assert member.sees[0].file == ("report.txt", b"Figures")


async def test_the_audit_keeps_words_only_of_calls_that_acted(bot, model, member, admin):
    model.script(mail(body="Went"), say("Sent."), mail(body="Stayed"), say("Fine."))
    await member.taps(await member.says("Mail Kim"), "Approve")
    await member.says("Mail Kim again")
    await member.says("/deny 2 Privately")
    await member.gets(call("web_search", query="news"))
    model.script(call("remember", fact="Secret"))
    await member.taps(await member.says("Remember it"), "Approve")
    before = await bot.audited()
    assert [word in str(before) for word in ("Went", "Stayed", "Secret", "Privately")] == [
        True,
        False,
        False,
        True,
    ]
    await member.taps(await member.says("/forget"), "Approve")
    after = await bot.audited()
    assert [entry.event for entry in after] == [*(entry.event for entry in before), "erased"]
    assert [word in str(after) for word in ("Went", "The mail was sent", "Privately")] == [
        True,
        True,
        False,
    ]


async def test_a_clock_set_back_silences_no_chat(bot, model, member, monkeypatch):
    hold_clock(monkeypatch)
    bot.later = YEAR
    member.sends("x" * 3000)
    await until(lambda: not bot.telegram.unconfirmed)
    bot.later = 0
    await until(lambda: member.sees)
    assert (await member.says("Hello")).text == "OK."


async def test_a_daily_reminder_recovers_from_a_clock_that_was_ahead(bot, member):
    await member.says("/timezone UTC")
    await member.gets(call("set_reminder", text="Pills", cron="0 8 * * *"))
    bot.later = YEAR
    await until(lambda: "Late" in member.reads)
    bot.later, deadline = 0, time.monotonic() + 30
    while (await bot.app.store.read(reminders.of, 1))[0].due_at > time.time() + 86400:
        assert time.monotonic() < deadline
        await asyncio.sleep(0.05)


async def test_a_message_sent_again_says_that_it_may_be_a_repeat(bot, telegram, member):
    telegram.fail("sendMessage", Refusal(504, "Gateway Timeout"))
    assert (await member.says("Hello")).text == "(This may be a repeat.)\nOK."
    telegram.fail("sendMessage", Refusal(429, "Too Many Requests", retry_after=0.01))
    assert (await member.says("Hello")).text == "OK."


async def test_a_planned_stop_repeats_no_part(world, model, telegram, member):
    may_answer = asyncio.Event()

    async def hold_the_answer(method, serve):
        answer = await serve()
        if method == "sendMessage":
            await may_answer.wait()
        return answer

    telegram.around = hold_the_answer
    model.script(say("\n\n".join(f"Part {n:02} {'word ' * 700}" for n in range(3))))
    process = await world.spawn()
    member.sends("Go on")
    await until(lambda: member.sees)
    process.send_signal(signal.SIGTERM)
    await asyncio.wait_for(process.stdout.readuntil(b"Parking"), 60)
    may_answer.set()
    assert await process.wait() == 0
    assert len(member.sees) == 1
    await world.start()
    await world.settled()
    assert [message.text[:7] for message in member.sees] == [f"Part {n:02}" for n in range(3)]


async def test_a_restored_request_says_that_it_may_have_run(bot, model, member, mails, tmp_path):
    await member.says("/timezone UTC")
    hour = (time.gmtime().tm_hour + 12) % 24  # It does not come while the test runs.
    await member.gets(call("schedule_task", text="Report", cron=f"0 {hour} * * *"))
    model.script(mail())
    card = await member.says("Mail Kim")
    old_button = card.button("Approve")
    (home := tmp_path / "restored").mkdir()
    await bot.command("backup", str(tmp_path / "copy.db"))
    await member.taps(card, "Approve")
    for later in (0, 86400):
        await bot.kill()
        shutil.rmtree(home)
        home.mkdir()
        shutil.copy(tmp_path / "copy.db", home / "sayso.db")
        bot.later, asked = later, len(model.requests)
        await bot.start(SAYSO_HOME=str(home), SAYSO_DATABASE_URL="")
        assert await member.taps(card, data=old_button) == "That button no longer works."
        assert len(model.requests) == asked
    assert "It may have been decided and run since then." in member.cards[0].text
    assert "This task may have run" in member.reads
    assert "✅ Done" in card.text
    assert len(mails) == 1
