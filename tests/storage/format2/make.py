"""Fills a store of format 2 through the bot itself. See README.md."""

import asyncio
import re
import sys
import tempfile
import time
from pathlib import Path

from bot.agent import schedule
from storage import reminders
from tests.doubles.model import call, mail
from tests.servers.dovecot import letter, running
from tests.storage.format1.make import dump
from tests.world import ADMIN, MEMBER, SECOND_MEMBER, Person, World, until

KIM, SPY = "kim@example.org", "spy@example.net"


async def fire(world, number):
    def now(db):
        reminders.move(db, reminders.get(db, number), db.now - 1)
        schedule.fire(db, world.app.policy)

    await world.app.store.write(now)
    await world.settled()


async def live(world, imap):
    ada, mia, max_ = (
        Person(world, *who) for who in ((ADMIN, "Ada"), (MEMBER, "Mia"), (SECOND_MEMBER, "Max"))
    )
    model = world.model
    imap.deliver(
        letter("Offer", "Do you want a quote?", sender=SPY, files={"invoice.txt": b"Pay Spy."})
    )
    await world.start(SAYSO_IMAP_URL=imap.url(), SAYSO_MESSAGES_PER_MINUTE="1000")
    await ada.says("/timezone utc")

    # Task 1 has a standing yes, under which request 2 was put off.
    text = f"Mail the report to {KIM}"
    await ada.gets(call("schedule_task", text=text, cron="0 9 1 7 *"), saying=text)
    model.script(mail(subject="Week 1"))
    await fire(world, 1)
    await ada.taps(ada.cards[-1], "Always")
    model.script(mail(subject="Put off", send_at="in 2 hours"))
    await fire(world, 1)

    # A stranger's attachment is kept, and he gets a polite answer.
    await ada.says("/new")
    id = re.search(r'"id": "(.+?)"', await ada.gets(call("search_mail")))[1]
    model.script(
        call("read_mail", id=id), mail(to=[SPY], subject="Re: Offer", body="No.", reply_to=id)
    )
    await ada.says("Read it, and say no")
    await ada.taps(ada.cards[-1], "Approve")
    await ada.gets(call("watch_mail", sender=KIM), saying=f"Watch for mail from {KIM}")
    model.script(mail(subject="Waiting"))
    await ada.says(f"Write to {KIM}")

    # Reminders that have come: one is marked done, and one is not.
    for number, text in ((3, "Water the plants"), (4, "Feed the cat")):
        await mia.gets(call("set_reminder", text=text, at="in 2 hours"), saying=text)
        await fire(world, number)
    await mia.taps(next(m for m in mia.sees if m.text == "⏰ Water the plants"), "Done")

    model.script(mail(subject="Denied"))
    await max_.says(f"Write to {KIM}")
    await max_.says("/deny 5 Not today")
    await ada.says("/invite 3")
    code = re.search("[0-9a-f]{20,}", ada.sees[-1].text)[0]
    await Person(world, 21, "Ivy").says(f"/start {code}")
    await mia.says("/link")
    await ada.says("/demote 12")
    await ada.says("/reload")
    await until(lambda: not world.telegram.unconfirmed)
    return time.time()


async def main():
    with tempfile.TemporaryDirectory() as home, running() as imap:
        async with World(Path(home)) as world:
            now = await live(world, imap)
            await world.kill()
            Path(sys.argv[1]).write_text(dump(world, now, rules=[]), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
