import contextlib
import tempfile
import time
from pathlib import Path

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
