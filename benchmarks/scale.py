"""Many chats and many turns, with the send limits lifted; and with TEST_POSTGRES_URL, workers."""

import argparse
import asyncio
import time

from benchmarks import common
from tests import databases
from tests.doubles.model import say
from tests.world import Person

ANSWER = "The quick brown fox jumps over the lazy dog again. " * 6
SLOW = 5  # Seconds that the slow model takes.


def members(count):
    return ",".join(map(str, range(1, count + 1)))


async def wave(world, chats):
    """Every one of these chats writes at once, and gets its answer."""
    waiting, done = set(chats), asyncio.Event()

    def answered(message):
        assert message.text == ANSWER.strip(), message.text
        waiting.discard(message.chat)
        if not waiting:
            done.set()

    world.telegram.on_sent = answered
    for chat in chats:
        Person(world, chat, "P").sends("Tell me something about the weather, please.")
    await asyncio.wait_for(done.wait(), 300)
    for record in (world.telegram.sent, world.telegram.calls, world.model.requests):
        record.clear()


async def chats(at_once, stored, rounds=5):
    async with common.world(SAYSO_MEMBERS=members(stored)) as world:
        world.model.otherwise = say(ANSWER)
        process = await common.started(world)
        began, cpu, memory = time.monotonic(), common.cpu_seconds(process), []
        for _ in range(rounds):
            for first in range(1, stored + 1, at_once):
                await wave(world, range(first, first + at_once))
            memory.append(f"{common.megabytes(process):.0f}")
        turns, seconds = rounds * stored, time.monotonic() - began
        cost = 1000 * (common.cpu_seconds(process) - cpu) / turns
        print(
            f"{at_once} chats at once, {stored} stored, {turns} turns: {turns / seconds:.0f} a second, {cost:.1f} ms of CPU each; MB after each fifth: {', '.join(memory)}",
            flush=True,
        )


async def workers(count, turns=600):
    async def slowly(request):
        await asyncio.sleep(SLOW)
        return say(ANSWER)

    with databases.fresh("postgresql") as url:
        async with common.world(
            SAYSO_MEMBERS=members(turns), SAYSO_DATABASE_URL=url, SAYSO_WORKER_JOBS="50"
        ) as world:
            world.model.otherwise = slowly
            await common.started(world)
            for _ in range(count):
                await world.spawn("worker")
            while databases.run(url, "select count(*) from procrastinate_workers") != [
                (count + 1,)
            ]:
                await asyncio.sleep(0.2)
            began = time.monotonic()
            await wave(world, range(1, turns + 1))
            print(
                f"sayso run and {count} workers, 50 jobs each, a {SLOW} s model: {turns / (time.monotonic() - began):.1f} turns a second",
                flush=True,
            )


async def main(part):
    if part == "chats":
        await chats(100, 1_000)
        await chats(1_000, 10_000)
    else:
        for count in (0, 1, 2, 4):
            await workers(count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["chats", "workers"])
    asyncio.run(main(parser.parse_args().part))
