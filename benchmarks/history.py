"""What a turn costs in a chat of 100 messages, and in one of 100,000."""

import asyncio
import statistics

from sqlalchemy import NullPool, create_engine, insert, select

from benchmarks import common
from storage.tables import steps, turns
from tests.world import MEMBER, Person

TURNS = 300


def connected(world):
    """A transaction on the store of a world's bot."""
    url = world.env.get("SAYSO_DATABASE_URL") or f"sqlite:///{world.home / 'sayso.db'}"
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return create_engine(url, poolclass=NullPool).begin()


def fill(world, messages):
    """Copies the store's one turn, and its answer, until there are so many messages."""
    with connected(world) as db:
        turn, step = (db.execute(select(table)).one()._asdict() for table in (turns, steps))
        del turn["id"], step["id"]
        db.execute(insert(turns), [turn] * (messages // 2 - 1))
        copies = db.scalars(select(turns.c.id).where(turns.c.id != step["turn_id"]))
        db.execute(insert(steps), [step | {"turn_id": copy} for copy in copies.all()])


async def measure(messages):
    async with common.world() as world:
        person = Person(world, MEMBER, "A")
        process = await common.started(world)
        await common.seconds_to_reply(person, "Tell me something about the weather, please.")
        fill(world, messages)
        first = await common.seconds_to_reply(person, "And now?")
        cpu, waits = common.cpu_seconds(process), []
        for _ in range(TURNS):
            waits.append(
                await common.seconds_to_reply(
                    person, "Tell me something about the weather, please."
                )
            )
        return first, statistics.median(waits), (common.cpu_seconds(process) - cpu) / TURNS


async def main():
    for messages in (100, 100_000):
        runs = [await measure(messages) for _ in range(3)]
        first, median, cpu = (
            1000 * statistics.median(figures) for figures in zip(*runs, strict=True)
        )
        print(
            f"{messages:>7} messages: first turn {first:.0f} ms; then {median:.1f} ms and {cpu:.1f} ms of CPU a turn"
        )


if __name__ == "__main__":
    asyncio.run(main())
