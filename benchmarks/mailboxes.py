"""What it costs to watch 20 and 200 people's mailboxes, on one Dovecot with TLS.

python -m benchmarks.mailboxes [COUNT ...]
"""

import asyncio
import os
import statistics
import sys
import time

import psutil

from benchmarks.common import cpu_seconds, megabytes, print_head, print_row, started, world
from storage import conversations, reminders
from storage.ids import External
from storage.reminders import Watch
from tests.connected import connect
from tests.servers.dovecot import letter
from tests.servers.mail_host import hosting
from tests.world import Person, until

SIZES = (0, 20, 200)
FIRST_ID = 50_000
SETTLE_SECONDS, IDLE_SECONDS = 35, 30
NOTICES = 20


def add_watch(db, person_id, watch):
    _chat, conversation = conversations.locate(db, External("telegram", str(person_id)), "")
    fields = {"text": "", "is_task": False, "trusted": True, "cron": "", "zone": ""}
    reminders.add(db, conversation.id, person_id, **fields, due_at=None, watch=watch)


async def give_watches(here, host, people):
    """Fill the store through a bot in this process, which is stopped before the measuring."""
    await here.start()
    for person in people:
        person.sends("/new")
    await until(lambda: all(person.sees for person in people), 300)
    made = []
    for person in people:
        row = await connect(person, person.name, SAYSO_IMAP_URL=host.url_of(person.name, tls=True))
        mailbox = (await here.app.pool.open(here.app.store, row.id)).mailbox
        made.append((person.id, Watch("", "", False, await mailbox.cursor(), connection_id=row.id)))
        mailbox.close()
    await here.app.store.write(lambda db: [add_watch(db, *one) for one in made])
    await here.kill()


async def seconds_to_notice(host, person, turn):
    await asyncio.sleep(turn / 2)
    await asyncio.to_thread(host.deliver_to, person.name, letter("An invoice"))
    began = time.monotonic()
    await until(lambda: "An invoice" in person.reads, 120)
    return person.sees[-1].at - began


async def measure(count):
    names = [f"user{number}" for number in range(count)]
    members = ",".join(str(FIRST_ID + number) for number in range(count))
    with hosting(names) as host:
        os.environ["SSL_CERT_FILE"] = str(host.authority)
        async with world(SAYSO_MEMBERS=members, SSL_CERT_FILE=str(host.authority)) as here:
            people = [Person(here, FIRST_ID + number, name) for number, name in enumerate(names)]
            await give_watches(here, host, people)
            process = await started(here)
            await asyncio.sleep(SETTLE_SECONDS)
            bot, cpu = psutil.Process(process.pid), cpu_seconds(process)
            samples = []
            for _ in range(IDLE_SECONDS):
                await asyncio.sleep(1)
                samples.append((megabytes(process), bot.num_fds(), bot.num_threads()))
            share = 100 * (cpu_seconds(process) - cpu) / IDLE_SECONDS
            chosen = people[:: max(1, count // NOTICES)]
            waits = await asyncio.gather(
                *(seconds_to_notice(host, person, turn) for turn, person in enumerate(chosen))
            )
            delay = f"{statistics.median(waits):.1f} ({max(waits):.1f})" if waits else ""
            most = (f"{max(column):.0f}" for column in zip(*samples, strict=True))
            print_row(str(count), *most, f"{share:.1f}%", delay)


if __name__ == "__main__":
    print_head("Mailboxes", "MB", "Descriptors", "Threads", "Idle CPU", "Notice, s (slowest)")
    for size in map(int, sys.argv[1:]) if sys.argv[1:] else SIZES:
        asyncio.run(measure(size))
