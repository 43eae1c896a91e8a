"""Shortages, faults of our own and slow neighbours neither lose an answer nor hold up a chat."""

import asyncio
import contextlib
import errno
import sqlite3
import subprocess
import sys

import pytest

from bot.chat import markup
from bot.chat.messages import Message
from bot.platforms.telegram.platform import Telegram
from bot.runtime import backoff, delivery
from storage import Store, flags
from storage.engine import sqlite, store
from storage.flags import Flag
from tests import databases
from tests.doubles.model import call, say, together
from tests.world import Person, until
from tools.declare import tool
from tools.support import descriptors

on_unix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")


@pytest.fixture
def failures(monkeypatch):
    """The errors that the next sends raise."""
    errors, send = [], Telegram.send

    async def failing(*arguments):
        if errors:
            raise errors.pop()
        return await send(*arguments)

    monkeypatch.setattr(Telegram, "send", failing)
    monkeypatch.setattr(backoff, "FIRST", 0.001)
    monkeypatch.setattr(backoff, "LONGEST", 0.001)
    return errors


async def test_an_answer_outlasts_a_shortage_of_descriptors(bot, member, failures):
    failures += [OSError(errno.EMFILE, "Too many open files")] * 3 * delivery.MOST_FAULTS
    assert (await member.says("Hello")).text == "OK."


async def test_an_answer_outlasts_a_passing_fault(bot, member, failures):
    failures.append(ZeroDivisionError())
    assert (await member.says("Hello")).text == "(This may be a repeat.)\nOK."


async def test_a_lasting_fault_does_not_block_the_chat(bot, member, failures):
    failures += [ZeroDivisionError()] * delivery.MOST_FAULTS
    assert (await member.says("Hello")).text == "I could not deliver one of my messages here."
    assert (await member.says("Hello again")).text == "OK."


async def test_an_unreadable_message_does_not_block_the_chat(bot, member, failures, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Message, "from_json", lambda body: 1 / 0)
        assert await member.says("Hello") is None
    assert (await member.says("Hello again")).text == "OK."


@on_unix
def test_the_soft_limit_is_raised_to_the_hard_one():
    program = (
        "import resource as r; from tools.support import descriptors;"
        "r.setrlimit(r.RLIMIT_NOFILE, (64, 200)); descriptors.raise_limit();"
        "print(r.getrlimit(r.RLIMIT_NOFILE))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "(200, 200)\n"


@on_unix
async def test_a_backlog_larger_than_the_hard_limit_is_answered(world, model, monkeypatch):
    start = asyncio.create_subprocess_exec

    def limited(*command, **options):
        return start("sh", "-c", 'ulimit -n 256; exec "$@"', "sh", *command, **options)

    async def slowly(request):
        await asyncio.sleep(0.5)
        return say("Back.")

    monkeypatch.setattr(asyncio, "create_subprocess_exec", limited)
    model.otherwise = slowly
    crowd = [Person(world, number, "P") for number in range(1001, 1301)]
    for person in crowd:
        person.sends("Hello")
    members = ",".join(str(person.id) for person in crowd)
    await world.spawn("run", SAYSO_MEMBERS=members, SAYSO_SEND_LIMITS="false")
    await until(lambda: len(world.telegram.sent) >= len(crowd), patience=120, pause=0.1)
    assert {(m.chat, m.text) for m in world.telegram.sent} == {(p.id, "Back.") for p in crowd}


def test_a_shortage_is_seen_behind_a_library_s_own_error():
    error = RuntimeError()
    assert not descriptors.is_shortage(error)
    error.__context__ = OSError(errno.EMFILE, "Too many open files")
    assert descriptors.is_shortage(error)


@pytest.mark.parametrize("stuck_in", ["calls", "turns"])
async def test_waiting_jobs_leave_room_on_postgresql(world, model, member, member2, stuck_in):
    waiting, released = [], asyncio.Event()

    async def wait():
        waiting.append(True)
        await released.wait()

    @tool(read_only=True, inside=True, timeout=600)
    async def look_up(number: int) -> str:
        """Ask a silent server."""
        await wait()
        return "Found."

    async def reply(request):
        if "Look" not in request.asked or released.is_set():
            return say("Hello.")
        if stuck_in == "turns":
            await wait()
        return together(*(call("look_up", number=n) for n in range(4)))

    world.tools, model.otherwise = [look_up], reply
    with databases.fresh("postgresql") as url:
        try:
            await world.start(
                SAYSO_DATABASE_URL=url, SAYSO_SECRET_KEY="k" * 40, SAYSO_WORKER_JOBS="1"
            )
            member.sends("Look")
            await until(lambda: waiting)
            member2.sends("Hello")
            await until(lambda: any(seen.text == "Hello." for seen in member2.sees))
        finally:
            released.set()
            await world.kill()


def erase(db):
    flags.clear(db, Flag.PROBE)
    db.erased = True


def is_on_disk(folder):
    # Another process reads, since closing the file here would release SQLite's locks on it.
    program = "import sys; print(any(b'xyzzy' in open(f, 'rb').read() for f in sys.argv[1:]))"
    command = [sys.executable, "-c", program, *folder.glob("sayso.db*")]
    return subprocess.check_output(command, text=True) == "True\n"


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_wipe_that_a_reader_prevents_happens_later(tmp_path, monkeypatch, restarts):
    monkeypatch.setattr(sqlite, "BUSY_MILLISECONDS", 600_000)
    monkeypatch.setattr(store, "BETWEEN_WIPES", 600 if restarts else 0.01)
    url = f"sqlite:///{tmp_path}/sayso.db"
    async with contextlib.AsyncExitStack() as running:
        opened = await running.enter_async_context(Store.open(url))
        await opened.write(flags.put, Flag.PROBE, "xyzzy")
        with contextlib.closing(sqlite3.connect(tmp_path / "sayso.db")) as backup:
            backup.execute("begin")
            backup.execute("select count(*) from marks").fetchall()
            await asyncio.wait_for(opened.write(erase), 60)
            assert is_on_disk(tmp_path)
            if restarts:
                await running.aclose()
            backup.rollback()
            if restarts:
                assert is_on_disk(tmp_path)
                await running.enter_async_context(Store.open(url))
            await until(lambda: not is_on_disk(tmp_path))


def test_short_rows_under_a_very_wide_header_are_not_filled_up():
    source = "|a" * 200 + "|\n" + "|-" * 200 + "|\n" + "x\n" * 300
    assert markup.from_markdown(source) == markup.Styled(source)
