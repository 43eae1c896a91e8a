"""Fills a store through the release that wrote format 1, and dumps it. See README.md."""

import asyncio
import base64
import contextlib
import json
import shutil
import sqlite3
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import sqlalchemy

from bot.agent.runner import Runner
from storage import tables
from tests.doubles.model import Fail, Raw, call, chunk, mail, never, say
from tests.doubles.telegram import chat_json
from tests.world import GROUP, Person, World, until

RULES = (
    'tool = "send_email"; destinations = "*@example.com"; decide = "none"',
    'tool = "send_email"; destinations = "*@board.example"; decide = "admin"; approvals = 2',
    'tool = "send_email"; destinations = "*@rival.example"; decide = "never"',
    'tool = "remember"; decide = "requester"',
)
ANONYMOUS = {"from": {"id": 1087968824, "is_bot": True}, "sender_chat": chat_json(GROUP)}
CHANNEL = {"from": {"id": 136817688, "is_bot": True}, "sender_chat": {"id": -77, "title": "News"}}
FORWARD = {"forward_origin": {"type": "hidden_user", "sender_user_name": "Kim"}}
NAMES = {1: "Ada", 2: "Abe", 11: "Mia", 12: "Max", 13: "Eva", 14: "Lou", 15: "Ida", 16: "Tom"}
NAMES |= {17: "Uma", 18: "Gus", 19: "Sam", 20: "Zoe", 97: "Pat", 98: "Bob", 99: "Oz"}
MARKS = {}  # Every mark that was seen, since some cannot stand beside the work under way.


def note_marks(world):
    with contextlib.closing(sqlite3.connect(world.home / "sayso.db")) as db:
        MARKS.update(
            {name: json.loads(str(value)) for name, value in db.execute("SELECT * FROM marks")}
        )


async def live(world):
    """Returns the moment at which the bot is to be killed."""
    model, telegram, mailbox = world.model, world.telegram, world.mailbox
    ada, abe, mia, max_, eva, lou, ida, tom, uma, gus, sam, zoe, pat, bob, oz = (
        Person(world, id, name) for id, name in NAMES.items()
    )

    async def proposes(person, *replies):
        model.script(*replies)
        return await person.asks("Please") if person.chat < 0 else await person.says("Please")

    async def decides(person, reply, word="Approve"):
        await proposes(person, reply)
        await person.taps(person.cards[-1], word)

    await world.command("chat", typed="Hello from the terminal\n")
    admins = world.env["SAYSO_ADMINS"]
    await world.start(SAYSO_ADMINS="")
    await world.settled()
    note_marks(world)
    world.env["SAYSO_ADMINS"] = admins
    (world.home / "plugins").mkdir()
    shutil.copy("examples/dice.py", world.home / "plugins")
    telegram.privacy = True
    await world.with_rules(
        *RULES, SAYSO_MEMBERS=",".join(map(str, range(11, 21))), SAYSO_HISTORY_TOKENS="1000"
    )
    for number in range(7):
        await sam.says(f"Topic {number}. " + "Tea is good. " * 50)
    await asyncio.sleep(0.5)
    await world.start(SAYSO_HISTORY_TOKENS="20000")
    await world.app.policy.toolbox.tried(world.app.policy.toolbox.plugins.values(), 30)

    # People and groups.
    for person in (ada, abe, pat, bob, oz):
        await person.says("/start")
    for command in ("/allow 97", "/block 98", "/pause", "/resume"):
        await ada.says(command)
        note_marks(world)
    await mia.at(-9).asks("Hello, closed group")
    await ada.at(GROUP).says("/listen on")
    await oz.at(GROUP).says("The party moved to Friday")
    for sender in (ANONYMOUS, CHANNEL):
        await mia.at(GROUP).asks("Who am I?", **sender)
    await proposes(mia.at(GROUP, 7), mail(to=["x@rival.example"], body="Refused in a topic"))
    await ada.at(-5).says("/allow")
    await proposes(mia.at(-5), mail(to=["x@rival.example"], body="Refused before the move"))
    await proposes(mia.at(-5), mail(subject="Moved"))
    await mia.at(-5).says(migrate_to_chat_id=-100777)
    await mia.at(-100777).says(migrate_from_chat_id=-5)

    # Every end of a call.
    await decides(mia, mail(subject="Done", body="Words that went out"))
    await decides(mia, mail(subject="Denied", body="A denied draft"), "Deny")
    await decides(mia, call("remember", fact="Allergic to hazelnuts"))
    await proposes(mia, mail(to=["kim@example.com"], body="Allowed by a rule"))
    await proposes(mia, mail(to=["x@rival.example"], body="Refused by a rule"))
    await proposes(mia, call("send_email", to=5))
    mailbox.unknown = {"nobody@example.org", "nobody@example.com"}
    await decides(mia, mail(to=["nobody@example.org"], body="A failed draft"))
    await proposes(mia, mail(to=["nobody@example.com"], body="Allowed but failed"))
    mailbox.verdict = None
    await decides(mia, mail(subject="Unknown", body="Words that may have gone"))
    mailbox.verdict = "250 OK"
    await proposes(mia, call("remember", fact="A note that waits"))
    await mia.says("/forget")

    # What people send, and what they leave for later.
    model.transcript = "What time is it?"
    await max_.says(voice=max_.file(b"OggS sound"))
    answer = await max_.says(photo=[max_.file(b"pixels")], caption="What is this?")
    await max_.replies(answer, "¿Seguro? 你好 🙂")
    await max_.says("Forwarded words", **FORWARD)
    await max_.uploads("sales.csv", "item,price\ntea,3\ncake,4\n", caption="Sum it")
    await mia.at(GROUP).uploads("plan.txt", "The plan", caption="@sayso_bot Read it")
    await proposes(max_, call("set_timezone", zone="Europe/Madrid"))
    await proposes(max_, call("set_reminder", text="Water the ficus", cron="0 8 1 1 *"))
    in_a_month = time.strftime("%Y-%m-%dT08:00", time.gmtime(time.time() + 30 * 86400))
    await proposes(max_, call("set_reminder", text="Pay the rent", at=in_a_month))
    await proposes(max_, call("schedule_task", text="Sum up the year", cron="0 9 31 12 *"))
    if max_.cards:
        await max_.taps(max_.cards[-1], "Approve")
    await proposes(max_, Fail(401))

    # Cards that wait.
    await proposes(eva, mail(to=["chair@board.example"], subject="Two yeses"))
    await ada.taps(ada.cards[-1], "Approve")
    await proposes(lou, mail(subject="Long", body="Long words. " * 400))
    await decides(ida, mail(subject="To be edited"), "Edit")
    await proposes(tom, call("record_score", points=7))
    await proposes(pat, mail(subject="Twice"))
    await proposes(pat, mail(subject="Twice"))
    await proposes(uma, mail(subject="Running"))
    await proposes(gus, mail(subject="Unstarted"))

    # The newest rows are erased, so that sequences are ahead of their tables.
    await decides(zoe, mail(subject="Erased", body="A draft of an erased chat"), "Deny")
    await zoe.taps(await zoe.says("/forget"), "Approve")
    while not any(name.startswith("pace") for name in MARKS):
        await zoe.says("/whoami")
        note_marks(world)

    # Work that the kill cuts off.
    mailbox.answering.clear()
    taken = len(mailbox.mails)
    uma.presses(uma.cards[0], "Approve")
    await until(lambda: len(mailbox.mails) > taken)
    mock.patch.object(Runner, "_start", lambda *_: None).start()
    telegram.fail("editMessageText", never, 9, lambda sending: sending["chat_id"] == gus.id)
    gus.presses(gus.cards[0], "Approve")
    telegram.fail("sendMessage", never, 9, lambda sending: "Second half" in sending["text"])
    model.script(say("First half. " * 300 + "\n\n" + "Second half. " * 60))
    sam.sends("Tell me a lot")
    await until(lambda: "First half" in sam.reads)
    sam.sends("/export")
    sam.at(GROUP).sends("/pause")  # Refused, in private.
    telegram.fail("sendDocument", never)
    ada.at(GROUP).sends("/export")
    await asyncio.sleep(1)
    model.script(Raw([chunk(content="Half a thought " * 9), never]))
    mia.at(GROUP, 8).sends("@sayso_bot Think aloud")
    await until(lambda: "Half a thought" in mia.at(GROUP).reads)
    now = time.time()
    world.app.store.clock = lambda: now
    telegram.fail("getFile", never)
    max_.sends(document=max_.file("a,b\n1,2\n", file_name="late.csv"), caption="And this")
    abe.sends("The first of several forwards", **FORWARD)
    await asyncio.sleep(0.5)
    return now


def dump(world, now, rules=RULES):
    path = world.home / "sayso.db"
    with sqlalchemy.create_engine(f"sqlite:///{path}").connect() as db:
        (found := sqlalchemy.MetaData()).reflect(db, only=list(tables.metadata.tables))
        rows = {
            table.name: [row._asdict() for row in db.execute(table.select())]
            for table in found.sorted_tables
        }
    sequences = dict(sqlite3.connect(path).execute("SELECT * FROM sqlite_sequence"))
    telegram = world.telegram
    about = {"now": now, "rules": rules, "sequences": sequences, "files": telegram.files}
    about |= {"next_message": next(telegram.ids), "next_update": next(telegram.update_ids)}
    last = {mark["name"] for mark in rows["marks"]}
    about["earlier_marks"] = [{"name": n, "value": v} for n, v in MARKS.items() if n not in last]
    messages = [{"id": m.id, "method": m.method, "parameters": m.parameters} for m in telegram.sent]

    def line(value):
        return json.dumps(
            value,
            ensure_ascii=False,
            default=lambda raw: {"base64": base64.b64encode(raw).decode()},
        )

    def listed(name, values):
        return f'"{name}": [\n' + ",\n".join(map(line, values)) + "\n]"

    parts = [f'"{name}": {line(value)}' for name, value in about.items()]
    parts.append('"tables": {\n' + ",\n".join(listed(*table) for table in rows.items()) + "\n}")
    return "{\n" + ",\n".join([*parts, listed("messages", messages)]) + "\n}\n"


async def main():
    with tempfile.TemporaryDirectory() as home:
        async with World(Path(home)) as world:
            now = await live(world)
            await world.kill()
            Path(sys.argv[1]).write_text(dump(world, now), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
