"""How long other chats wait for an answer while the bot does heavy work for somebody else.

The last column is the most CPU time that the bot used during one wait. Unlike the wait itself, it
changes little when the machine has other work.
"""

import argparse
import asyncio
import contextlib
import gc
import io
import itertools
import json
import random
import sqlite3
import statistics
import time
from collections import Counter
from functools import partial

from PIL import Image
from sqlalchemy import func, insert, select, update

from benchmarks import common, history, spreadsheet
from storage import tables
from tests import databases
from tests.doubles.model import Raw, call, chunk, mail, say, together
from tests.world import ADMIN, Person, until

OTHERS = range(101, 151)  # They take turns to talk, so that no chat's own send rate holds them up.
CROWD = range(1001, 2001)
MEGABYTES = 20
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
WATCHED = 5  # Seconds for which a load that would go on for minutes is measured.
LOADS = {}
SILENT_PLUGIN = """
import asyncio
from tools import tool

@tool(read_only=True, inside=True)
async def ask_silent_server(number: int) -> str:
    'Ask a server that does not answer.'
    await asyncio.sleep(30)
    return "Nothing."
"""


class Bench:
    """A running bot, its busy chat, and the other chats that talk to it meanwhile."""

    def __init__(self, world):
        self.world, self.busy = world, Person(world, ADMIN, "Ada")
        self.waits, self.replies = [], {"Hello": say("Hello.")}
        self.texts, self.files = Counter(), 0  # Of what was sent to all but the other chats.
        self._answered = asyncio.Event()
        world.model.otherwise, world.telegram.on_sent = self._reply, self._note

    def _reply(self, request):
        self.world.model.requests.clear()
        if request.messages[-1]["role"] == "tool":
            return say("Done.")
        return next((r for key, r in self.replies.items() if key in request.asked), say("Done."))

    def _note(self, message):
        if message.chat in OTHERS:
            self._answered.set()
        self.texts[message.text] += 1
        self.files += bool(message.file)

    async def sees(self, words, times=1):
        def count():
            return sum(n for text, n in self.texts.items() if words in text)

        await eventually(lambda: count() >= times)

    def person(self, number):
        return Person(self.world, number, "P")

    def rows(self):
        return history.connected(self.world)

    def count(self, table):
        with self.rows() as db:
            return db.scalar(select(func.count()).select_from(table))

    async def greet(self, numbers):
        """Each of these chats has one turn, and so a conversation."""
        before = self.texts["Done."]
        for number in numbers:
            self.person(number).sends("Good day")
        await self.sees("Done.", before + len(numbers))
        self.texts.clear()

    async def _wait(self, number, text):
        self._answered.clear()
        bot = self.world.processes[-1]
        began, cpu = time.monotonic(), common.cpu_seconds(bot)
        self.person(number).sends(text)
        await self._answered.wait()
        return time.monotonic() - began, common.cpu_seconds(bot) - cpu

    @contextlib.asynccontextmanager
    async def measuring(self, text="Hello"):
        # With real send rates, the other chats stay within their own share of them.
        pause = 0.25 if self.world.env["SAYSO_SEND_LIMITS"] == "true" else 0.02
        done = asyncio.Event()

        async def talk():
            for number in itertools.cycle(OTHERS):
                self.waits.append(await self._wait(number, text))
                if done.is_set():
                    return
                await asyncio.sleep(pause)

        await self._wait(OTHERS[-1], text)  # The first turn loads code.
        self.texts.clear()
        gc.disable()  # A pause of this process's would count as the bot's.
        talking = asyncio.create_task(talk())
        try:
            yield
        finally:
            done.set()
            await talking
            gc.enable()


async def eventually(found):
    """It looks seldom, since looking takes CPU from the bot that is being timed."""
    await until(found, patience=300, pause=0.1)


def load(name, /, *, rates=False, **arguments):
    def register(function):
        LOADS[name] = partial(function, **arguments), rates
        return function

    return register


@load("nothing")
async def nothing(bench):
    async with bench.measuring():
        await asyncio.sleep(2)


@load("queries-6-chats-and-a-query", chats=6, text="Look it up")
@load("queries-6-chats", chats=6, text="Hello")
@load("queries-1-chat-and-a-query", chats=1, text="Look it up")
async def queries(bench, chats, text):
    """Chats make eight endless queries each. The others say hello, or make a quick query."""
    bench.replies["Look it up"] = call("query_database", sql="select 1")
    bench.replies["Count"] = together(
        *(call("query_database", sql=f"{ENDLESS} where i > {n}") for n in range(8))
    )
    async with bench.measuring(text):
        for number in CROWD[:chats]:
            bench.person(number).sends("Count")
        await asyncio.sleep(WATCHED)


@load("waiting-calls")
async def waiting_calls(bench, chats=8):
    """Chats make 32 calls each, which wait as if for a silent server."""
    bench.replies["Ask"] = together(*(call("ask_silent_server", number=n) for n in range(32)))
    async with bench.measuring():
        for number in CROWD[:chats]:
            bench.person(number).sends("Ask them all")
        await asyncio.sleep(WATCHED)


@load("tasks-real-rates", chats=1000, is_task=True, rates=True)
@load("tasks", chats=1000, is_task=True)
@load("reminders-1-chat-real-rates", chats=1, rates=True)
@load("reminders-1-chat", chats=1)
@load("reminders-real-rates", chats=1000, rates=True)
@load("reminders", chats=1000)
async def reminders(bench, chats, is_task=False):
    """A thousand fall due at once."""
    private = {"platform": "telegram", "is_group": False, "reachable": True}
    with bench.rows() as db:
        due = []
        for n in CROWD[:chats]:
            ids = {"id": n, "person_id": n, "external_id": str(n), "handle": str(n)}
            db.execute(insert(tables.chats), private | ids)
            home = db.execute(insert(tables.conversations), {"chat": n, "topic": ""})
            due += [{"conversation_id": home.inserted_primary_key[0], "author": n}] * (
                1000 // chats
            )
        same = {"text": "Tea", "is_task": is_task, "trusted": True, "cron": "", "zone": "UTC"}
        due = [one | same | {"due_at": time.time() + 1} for one in due]
        db.execute(insert(tables.reminders), due)
    async with bench.measuring():
        words = "Done." if is_task else "Tea"
        if bench.world.env["SAYSO_SEND_LIMITS"] == "true":
            await bench.sees(words)
            await asyncio.sleep(WATCHED)
        else:
            await bench.sees(words, 1000)


async def _request_mails(bench, chats, each, **more):
    bench.replies["Write"] = together(*(mail(subject=f"No. {n}", **more) for n in range(each)))
    for number in CROWD[:chats]:
        bench.person(number).sends("Write to kim@example.org")
    sent = bench.world.telegram.sent
    await eventually(lambda: len({message.chat for message in sent if message.buttons}) == chats)
    await eventually(lambda: not bench.count(tables.outbox))
    return [message for message in sent if message.buttons]


@load("expiries")
async def expiries(bench):
    """A thousand requests, in 200 chats."""
    await _request_mails(bench, 200, 5)
    async with bench.measuring():
        with bench.rows() as db:
            db.execute(update(tables.requests).values(expires_at=time.time()))
        await bench.sees("1000 has expired")


@load("calls-for-later")
async def calls_for_later(bench, chats=200):
    for card in await _request_mails(bench, chats, 1, send_at="in 2 hours"):
        bench.person(card.chat).presses(card, "Approve")
    await bench.sees("Done.", chats)
    async with bench.measuring():
        with bench.rows() as db:
            db.execute(update(tables.calls).values(not_before=time.time()))
        await bench.sees("✅ Done.", chats)


@load("long-answer", line="Some **bold** words, a `name` and *emphasis*, as number {0} has.\n\n")
@load("long-table", line="| {0} | Customer {0} | **{0}.50** | paid |\n")
async def long_answer(bench, line):
    """About 120,000 characters, which come in three seconds."""
    lines = [line.format(n) for n in range(120_000 // len(line))]
    head = "| No. | Name | Sum | State |\n|---|---|---|---|\n" * line.startswith("|")
    events = [chunk(content=head)]
    for number, text in enumerate(lines):
        events += [chunk(content=text), *[partial(asyncio.sleep, 0.01)] * (number % 10 == 0)]
    bench.replies["Go on"] = Raw([*events, chunk("stop", content="\n\nThe end.")])
    async with bench.measuring():
        bench.busy.sends("Go on")
        await bench.sees("The end.")


async def _long_history(bench):
    await bench.greet([ADMIN])
    history.fill(bench.world, 100_000)


async def _upload(bench, name, content, kind=""):
    before = bench.texts["Done."]
    file = bench.busy.file(content, file_name=name, mime_type=kind)
    bench.busy.sends(document=file, caption="Keep this")
    await bench.sees("Done.", before + 1)
    assert not any("cannot read" in text for text in bench.texts), bench.texts


async def _long_history_and_files(bench):
    await _long_history(bench)
    for number in range(3):
        await _upload(bench, f"notes{number}.txt", _text())


def _text():
    line = "Größere Bestellungen gehen nach Zürich — immer montags.\n".encode()
    return line * ((MEGABYTES * 10**6) // len(line))


def _csv():
    return spreadsheet.sample(MEGABYTES * 28_000)[0]


def _picture():
    side = int((MEGABYTES * 10**6 / 3) ** 0.5)
    noise = Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side**2))
    noise.save(content := io.BytesIO(), "PNG", compress_level=0)
    return content.getvalue()


@load("forget")
async def forget(bench):
    """100,000 messages, and three large files."""
    await _long_history_and_files(bench)
    bench.busy.sends("/forget")
    card = (await until(lambda: bench.busy.cards))[0]
    async with bench.measuring():
        bench.busy.presses(card, "Approve")
        await _emptied(bench)


async def _emptied(bench):
    """Until the long history and its files are gone."""
    await eventually(lambda: bench.count(tables.turns) < 5000)
    await eventually(lambda: not bench.count(tables.blobs))


@load("retention")
async def retention(bench):
    """The same history, when all of it has grown too old."""
    await _long_history_and_files(bench)
    await bench.world.kill()
    with bench.rows() as db:
        for table in (tables.turns, tables.files):
            db.execute(update(table).values(at=0))
    bench.world.env["SAYSO_RETENTION_DAYS"] = "30"
    await common.started(bench.world)
    async with bench.measuring():
        await _emptied(bench)


@load("searches")
async def searches(bench):
    """32 searches of 100,000 messages, which find nothing."""
    await _long_history(bench)
    bench.replies["Find"] = together(*(call("search_history", query=f"x{n}") for n in range(32)))
    async with bench.measuring():
        bench.busy.sends("Find these")
        await bench.sees("Done.")


@load("export")
async def export(bench):
    await _long_history(bench)
    with bench.rows() as db:
        db.execute(update(tables.steps).values(text="An answer of a usual length. " * 14))
    async with bench.measuring():
        bench.busy.sends("/export")
        await eventually(lambda: bench.files)


@load("attachment-picture", name="noise.png", make=_picture, kind="image/png")
@load("attachment-csv", name="sales.csv", make=_csv, kind="text/csv")
@load("attachment-text", name="notes.txt", make=_text, kind="text/plain")
async def attachment(bench, name, make, kind):
    """20 MB are taken in, and then used by a tool."""
    content = make()
    query = call("query_files", sql="select count(*) from sales")
    bench.replies["Use it"] = query if kind == "text/csv" else call("read_file", name=name)
    async with bench.measuring():
        await _upload(bench, name, content, kind)
        bench.busy.sends("Use it")
        await bench.sees("Done.", 2)


@load("mail-attachment")
async def mail_attachment(bench):
    """20 MB are opened from the card, and then mailed."""
    await _upload(bench, "notes.txt", _text())
    bench.replies["Write"] = mail(attachments=["notes.txt"])
    async with bench.measuring():
        bench.busy.sends("Write to kim@example.org")
        card = (await until(lambda: bench.busy.cards))[0]
        bench.busy.presses(card, "Open")
        await eventually(lambda: bench.files)
        bench.busy.presses(card, "Approve")
        await bench.sees("Done.")
    assert "done" in card.text.lower(), card.text


@load("audit")
async def audit(bench, requests=10_000):
    """A month with 10,000 requests, as a spreadsheet."""
    await bench.greet([ADMIN])
    same = {"at": time.time(), "chat": ADMIN, "tool": "send_email", "requester": ADMIN}
    same |= {"arguments": json.loads(mail().calls[0]["arguments"]), "requester_name": "Ada"}
    with bench.rows() as db:
        db.execute(
            insert(tables.audit),
            [
                same | {"event": event, "request": number, "call_id": number}
                for number in range(1, requests + 1)
                for event in ("requested", "approved", "done")
            ],
        )
    async with bench.measuring():
        bench.busy.sends("/audit this month")
        await eventually(lambda: bench.files)


class MailSink(asyncio.Protocol):
    """Takes any mail unread. A real server's parsing would hold up this process's other doubles."""

    def connection_made(self, transport):
        self.transport, self.tail = transport, None
        transport.write(b"220 sink\r\n")

    def data_received(self, data):
        if self.tail is not None:
            self.tail = (self.tail + data[-5:])[-5:]
            if self.tail != b"\r\n.\r\n":
                return
        self.tail = b"" if data == b"DATA\r\n" else None
        self.transport.write(b"250 OK\r\n" if self.tail is None else b"354 Go on\r\n")


async def measure(name, store_url):
    run, rates = LOADS[name]
    async with common.world() as world:
        with contextlib.closing(sqlite3.connect(world.home / "shop.db")) as shop:
            shop.execute("create table orders (id)")
        if run.func is waiting_calls:
            (world.home / "plugins").mkdir(exist_ok=True)
            (world.home / "plugins/silent.py").write_text(SILENT_PLUGIN)
        world.env |= {
            "SAYSO_MEMBERS": ",".join(map(str, [*OTHERS, *CROWD])),
            "SAYSO_SEND_LIMITS": str(rates).lower(),
            "SAYSO_SMTP_URL": f"smtp://127.0.0.1:{await world.listen(MailSink)}",
            "SAYSO_SQL_URL": f"sqlite:///{world.home / 'shop.db'}",
            "SAYSO_DATABASE_URL": store_url,
        }
        bench = Bench(world)
        await common.started(world)
        await run(bench)
    assert "Traceback" not in str(world.logs), world.logs
    return bench.waits


async def main(names, store):
    print(f"{'Load':<30}{'Turns':>6}{'Median, ms':>12}{'Longest, ms':>13}{'Most CPU, ms':>14}")
    for name in names:
        with contextlib.nullcontext("") if store == "sqlite" else databases.fresh(store) as url:
            waits, cpu = zip(*await measure(name, url), strict=True)
        median, longest = 1000 * statistics.median(waits), 1000 * max(waits)
        figures = f"{len(waits):>6}{median:>12.0f}{longest:>13.0f}{1000 * max(cpu):>14.0f}"
        print(f"{name:<30}{figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="load", help=f"of: {', '.join(LOADS)}")
    parser.add_argument("--store", choices=["sqlite", "postgresql"], default="sqlite")
    given = parser.parse_args()
    if unknown := set(given.loads) - set(LOADS):
        parser.error(f"no such load: {', '.join(unknown)}")
    asyncio.run(main(given.loads or LOADS, given.store))
