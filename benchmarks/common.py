import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil

from bot.runtime import app
from tests.world import World, until

# A bot is a command and its environment. This is the Sayso in this clone.
SAYSO = [sys.executable, "-m", "bot", "run"], {"PYTHONPATH": str(Path(__file__).parents[1])}


@contextlib.asynccontextmanager
async def world(kind=World, **env):
    # A bot in this process puts its settings into the environment, where the next would find them.
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ):
        async with kind(Path(home)) as opened:
            opened.env |= {"SAYSO_MESSAGES_PER_MINUTE": "100000", "SAYSO_LOG_LEVEL": "error"} | env
            yield opened


async def started(world, *arguments):
    process = await world.spawn(*arguments)
    await until(lambda: world.telegram.polls, 120)
    return process


@contextlib.contextmanager
def running(command, env, home):
    """A bot that has none of the caller's settings. At the end it is killed, with its children."""
    bare = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    with (home / "bot.log").open("ab") as log:
        process = subprocess.Popen(
            command, env=bare | env, cwd=home, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield process
    except Exception as error:
        error.add_note((home / "bot.log").read_text(errors="replace")[-3000:])
        raise
    finally:
        for member in _family(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


async def seconds_to_reply(person, text=None, **fields):
    before, began = len(person.sees), time.monotonic()
    person.sends(text, **fields)
    await until(lambda: len(person.sees) > before, 300)
    return person.sees[before].at - began


def cpu_seconds(process):
    """With its children, ended ones too. The kernel counts in steps of 10 ms."""
    return _total(process, lambda member: sum(member.cpu_times()[:4]))


def megabytes(process):
    return _total(process, lambda member: member.memory_info().rss) / 2**20


def _total(process, figure):
    try:
        return sum(map(figure, _family(process)))
    except psutil.NoSuchProcess as ended:
        if ended.pid == process.pid:
            raise
        return _total(process, figure)


def _family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")


async def with_empty_plugin(world, built_in=False):
    """Starts the bot in this process, with a plugin whose tools the caller then offers.

    Without `built_in` those tools are left out, since the data sets use some of their names.
    """
    if not built_in:
        app.built_in_tools = lambda settings, http, pool: []
    (world.home / "plugins").mkdir()
    (world.home / "plugins" / "data.py").write_text(
        "from tools import tool\nnothing = tool(name='nothing')(lambda: None)"
    )
    await world.start()
    return world.app.policy.toolbox.plugins["data"]
