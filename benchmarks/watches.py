"""How long a watch takes to be made and to tell of a mail, in a small inbox and in a large one.

python -m benchmarks.watches
"""

import asyncio
import statistics
import time

from benchmarks.common import cpu_seconds, megabytes, seconds_to_reply, started, world
from benchmarks.data import fill
from tests.doubles.model import call
from tests.servers.dovecot import letter, running
from tests.world import ADMIN, Person, until

SIZES, NOTICES = (500, 50_000), 5


async def measure(count):
    with running() as server:
        fill(server, [letter("An old invoice", "Some words. " * 100)] * count)  # All would match.
        async with world(SAYSO_IMAP_URL=server.url()) as here:
            process, admin = await started(here), Person(here, ADMIN, "Ada")
            await seconds_to_reply(admin, "Hello")
            here.model.script(call("watch_mail", text="invoice"))
            making = await seconds_to_reply(admin, "Tell me of each invoice")
            waits, cpu = [], cpu_seconds(process)
            for number in range(NOTICES):
                await asyncio.sleep(3)
                subject = f"Invoice {number}"
                await asyncio.to_thread(server.deliver, letter(subject))
                began = time.monotonic()
                await until(lambda subject=subject: subject in admin.reads, 120)
                waits.append(admin.sees[-1].at - began)
            print(
                f"{count} mails: made in {making:.2f} s; a notice after "
                f"{statistics.median(waits):.2f} s (slowest {max(waits):.2f} s); "
                f"{cpu_seconds(process) - cpu:.2f} s of CPU; {megabytes(process):.0f} MB"
            )


if __name__ == "__main__":
    for size in SIZES:
        asyncio.run(measure(size))
