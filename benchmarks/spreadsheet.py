"""Sums a large CSV while another chat talks."""

import asyncio
import random
import statistics
from decimal import Decimal

from benchmarks import common
from tests.doubles.model import call, say
from tests.world import MEMBER, SECOND_MEMBER, Person


def sample(rows):
    chance = random.Random(rows)
    amounts = [Decimal(chance.randrange(1_000_000)) / 100 for _ in range(rows)]
    lines = (
        f"{n};Kunde {n % 5000};{n % 28 + 1:02}.03.2026;" + f"{amount:.2f}".replace(".", ",")
        for n, amount in enumerate(amounts)
    )
    return "id;customer;day;amount\n" + "\n".join(lines), sum(amounts)


def script(request):
    if "Sum it" not in request.asked:
        return say("OK.")
    if request.results:
        return say(request.results[-1].splitlines()[1].strip("[]"))
    return call("query_files", sql="select sum(amount) from sales")


async def measure(rows):
    content, total = sample(rows)
    async with common.world() as world:
        world.model.otherwise = script
        await common.started(world)
        sender, other = Person(world, MEMBER, "A"), Person(world, SECOND_MEMBER, "B")
        file = sender.file(content, file_name="sales.csv")
        summing = asyncio.create_task(
            common.seconds_to_reply(sender, document=file, caption="Sum it")
        )
        waits = []
        while not summing.done():
            waits.append(await common.seconds_to_reply(other, "Hello"))
            await asyncio.sleep(0.1)
        assert Decimal(sender.reads) == total, sender.reads
        return summing.result(), statistics.median(waits), max(waits)


async def main():
    for rows in (2_000, 20_000, 200_000):
        seconds, median, longest = map(
            statistics.median, zip(*[await measure(rows) for _ in range(3)], strict=True)
        )
        print(
            f"{rows:>7} rows: exact sum in {seconds:.2f} s; the other chat waited {1000 * median:.0f} ms, at most {1000 * longest:.0f} ms"
        )


if __name__ == "__main__":
    asyncio.run(main())
