"""A start that fails says why and a stop says nothing, whatever is half done. An outage is told."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys

import pytest
import sqlalchemy
from yarl import URL

from storage.engine.postgres import LEADER_LOCK
from tests import databases
from tests.doubles.services import pump
from tests.doubles.telegram import TOKEN
from tests.world import KEY, until

pytestmark = pytest.mark.own_store
REFUSAL = "Telegram refuses TELEGRAM_BOT_TOKEN. Get the bot's token from @BotFather.\n"


class Gate:
    """Stands between Sayso and PostgreSQL."""

    def __init__(self, url):
        self.url, self.writers = url, []
        self.holds = self.is_shut = False
        self.held = self.turned_away = 0

    def has_rows(self, sql):
        with contextlib.suppress(sqlalchemy.exc.ProgrammingError):  # There are no tables yet.
            return bool(databases.run(self.url, sql))

    async def serve(self, reader, writer):
        """With `holds`, a connection that is made after the store's own gets no answer."""
        self.writers.append(writer)
        if self.is_shut:
            self.turned_away += 1
            writer.close()
        elif self.holds and self.has_rows("select from people"):
            self.held += 1
        else:
            far = URL(self.url)
            far_reader, far_writer = await asyncio.open_connection(far.host, far.port)
            pumps = pump(reader, far_writer), pump(far_reader, writer)
            await asyncio.gather(*pumps, return_exceptions=True)

    def shut(self):
        self.is_shut = True
        for writer in self.writers:
            writer.close()


@pytest.fixture
async def gate(world):
    with databases.fresh("postgresql") as url:
        gate = Gate(url)
        port = await world.listen(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), gate.serve)
        )
        world.env["SAYSO_DATABASE_URL"] = str(URL(url).with_host("127.0.0.1").with_port(port))
        yield gate
        await world.kill()
        gate.shut()


async def refused_once(world, condition):
    async def answer_late(method, serve):
        await until(condition)
        return await serve()

    world.telegram.around = answer_late
    return await world.command(TELEGRAM_BOT_TOKEN="1:refused")


async def test_a_refusal_while_the_job_queue_connects_is_all_that_is_said(world, gate):
    gate.holds = True
    assert await refused_once(world, lambda: gate.held >= 2) == (1, REFUSAL)


async def test_a_refusal_after_the_process_became_active_is_all_that_is_said(world, gate):
    lock = (
        "select from pg_locks join pg_database on database = oid where datname = current_database()"
        f" and (classid::int8 << 32 | objid::int8) = {LEADER_LOCK}"
    )
    assert await refused_once(world, lambda: gate.has_rows(lock)) == (1, REFUSAL)


async def test_a_stop_while_the_job_queue_connects_is_silent(world, gate):
    gate.holds = True
    process = await world.spawn(SAYSO_LOG_LEVEL="warning")
    await until(lambda: gate.held >= 2, 90)
    process.terminate()
    assert await process.communicate() == (b"", None)
    assert process.returncode == 0


async def test_an_outage_is_logged_once_and_in_our_words(world, gate, member):
    process = await world.spawn()
    member.sends("Hello")
    await until(lambda: member.sees, 90)
    gate.shut()
    await until(lambda: gate.turned_away >= 15, 60)
    gate.is_shut = False
    during = await asyncio.wait_for(process.stdout.readuntil(b"PostgreSQL is back.\n"), 60)
    process.terminate()
    after, _ = await process.communicate()
    assert during.count(b"PostgreSQL is unavailable") == 1
    lines = (during + after).decode().splitlines()
    assert [line for line in lines if " bot." not in line and " storage." not in line] == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_during_the_imports_is_heeded_where_no_exception_gets_out(number):
    """An import runs many callbacks whose exceptions Python only prints, as it does a finalizer's."""
    script = f"""
import signal, sys
from bot.cli.main import main
class Finalized:
    def __del__(self):
        signal.raise_signal({number:d})
class Finder:
    def find_spec(self, name, *more):
        if name == "bot.runtime.process":
            Finalized()
            sys.exit("It went on.")
sys.meta_path.insert(0, Finder())
main()
"""
    env = os.environ | {"TELEGRAM_BOT_TOKEN": TOKEN, "OPENAI_API_KEY": KEY}
    ended = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")
