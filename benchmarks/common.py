import contextlib
import tempfile
import time
from pathlib import Path

import psutil

from bot.runtime import app
from tests.world import World, until


@contextlib.asynccontextmanager
async def world(**env):
    with tempfile.TemporaryDirectory() as home:
        async with World(Path(home)) as opened:
            opened.env |= {"SAYSO_MESSAGES_PER_MINUTE": "100000", "SAYSO_LOG_LEVEL": "error"} | env
            yield opened


async def started(world, *arguments):
    process = await world.spawn(*arguments)
    await until(lambda: world.telegram.polls, 120)
    return process


async def seconds_to_reply(person, text=None, **fields):
    before, began = len(person.sees), time.monotonic()
    person.sends(text, **fields)
    await until(lambda: len(person.sees) > before, 300)
    return person.sees[before].at - began


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def megabytes(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


async def with_empty_plugin(world, built_in=False):
    """Starts the bot in this process, with a plugin whose tools the caller then offers.

    Without `built_in` those tools are left out, since the data sets use some of their names.
    """
    if not built_in:
        app.built_in_tools = lambda settings, http: []
    (world.home / "plugins").mkdir()
    (world.home / "plugins" / "data.py").write_text(
        "from tools import tool\nnothing = tool(name='nothing')(lambda: None)"
    )
    await world.start()
    return world.app.policy.toolbox.plugins["data"]
