"""What a turn costs in a chat of 100 messages, and in one of 100,000."""

import asyncio
import sqlite3
import statistics

from benchmarks import common
from tests.world import MEMBER, Person

TURNS = 300


def fill(world, messages):
    """Copies the chat's one turn, and its answer, until there are so many messages."""
    db = sqlite3.connect(world.home / "sayso.db")
    columns = ", ".join(
        f'"{row[1]}"' for row in db.execute("pragma table_info(turns)") if row[1] != "id"
    )
    with db:
        for _ in range(messages // 2 - 1):
            turn = db.execute(
                f"insert into turns ({columns}) select {columns} from turns where id = 1"
            ).lastrowid
            db.execute("insert into steps (turn_id, text, has_calls) values (?, 'OK.', 0)", (turn,))
    db.close()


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
