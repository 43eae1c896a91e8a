"""Kills release 0.2.0 with work of every kind waiting, and dumps its store. See README.md."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from tests.doubles.model import call, mail, never, say
from tests.storage.format1.make import dump
from tests.world import ADMIN, MEMBER, SECOND_ADMIN, SECOND_MEMBER, Person, World, until

PEOPLE = (ADMIN, "Ada"), (SECOND_ADMIN, "Abe"), (MEMBER, "Mia"), (SECOND_MEMBER, "Max")


async def live(world):
    ada, abe, mia, max_ = (Person(world, *who) for who in PEOPLE)
    model = world.model
    await world.start(SAYSO_MESSAGES_PER_MINUTE="1000")

    # Mia has a mail that is long enough to fold, and work for later.
    await mia.says("/timezone utc")
    for draft in (
        mail(subject="Long", body="Long words. " * 100),
        mail(subject="For later", send_at="in 2 hours"),
    ):
        model.script(draft)
        await mia.says("Write to kim@example.org")
        await mia.taps(mia.cards[-1], "Approve")
    await mia.gets(call("set_reminder", text="Pay the rent", at="in 2 hours"), "Pay the rent")
    model.script(mail(subject="Waiting", body="Is Thursday fine?"))
    await mia.says("Write to kim@example.org")

    # The kill cuts off a mail, a message and a turn.
    model.script(mail(subject="Running"))
    await ada.says("Write to kim@example.org")
    world.mailbox.answering.clear()
    ada.presses(ada.cards[-1], "Approve")
    await until(lambda: len(world.mailbox.mails) == 2)
    world.telegram.fail("sendMessage", never, 9, lambda sending: sending["chat_id"] == abe.id)
    model.script(say("An answer that was not sent."))
    abe.sends("Tell me something")
    await until(lambda: "not sent" in str(world.telegram.called("sendMessage")))
    model.script(never)
    max_.sends("A question that was not answered")
    await until(lambda: "not answered" in model.last.asked)
    return time.time()


async def main():
    with tempfile.TemporaryDirectory() as home:
        async with World(Path(home)) as world:
            now = await live(world)
            # It is dumped before it is stopped, since even a quick stop tidies up.
            Path(sys.argv[1]).write_text(dump(world, now, rules=[]), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
