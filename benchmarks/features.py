"""What each feature costs a person: the median time, and the mean CPU with all children.

Features that need the same services share a bot. Each begins in new conversations, with one round
that is not measured. A round that goes wrong ends the run.
"""

import argparse
import asyncio
import collections
import contextlib
import fnmatch
import functools
import inspect
import io
import itertools
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import aiohttp
import docx
import pypdfium2
from sqlalchemy import func, select

from benchmarks import chats, common, data, interfaces
from storage import library, tables
from tests.doubles.model import call, mail, say, together

MANY, SOME, FEW = 40, 10, 3  # Rounds. CPU is counted in steps of 10 ms, so a cheap one needs many.
CHART = {"kind": "bar", "title": "Trips", "labels": [f"Week {n}" for n in range(12)]}
CHART["series"] = [{"name": "Ferries", "values": [*range(12)]}]


class Round:
    """Each method is a step, which checks its own outcome.

    A step of which only a part is waited for returns that part's seconds.
    """

    def __init__(self, world, chat, number):
        self.world, self.chat, self.number = world, chat, number
        self.model, self.mails = world.model, world.mailbox.mails

    async def ask(self, reply=None, expect="", saying="Please.", **fields):
        """The model gives this reply, must then be shown `expect`, and answers."""
        self.model.script(*[reply] if reply else [])
        await self._ends_with(self.chat.say(saying, **fields))
        shown = self.model.last.results[-1] if reply else self.model.last.asked
        assert expect in shown, shown[:1000]

    async def approve(self, reply, mails=1, label="Approve", card_shows=""):
        """The message, the card, the yes, the effect and the model's report."""
        before = len(self.mails)
        self.model.script(reply)
        await self.chat.say("Please, to kim@example.org.")
        press = await self.chat.card(label)
        assert not card_shows or card_shows in self.chat.person.reads, self.chat.person.reads

        async def pressing():
            if inspect.isawaitable(pressed := press()):
                await pressed

        await self._ends_with(pressing())
        assert len(self.mails) == before + mails, self.model.last.text[-1000:]

    async def _ends_with(self, beginning):
        self.model.otherwise = say(last_words := f"Over at {time.monotonic_ns()}")
        await beginning
        await self.chat.sees(last_words)

    async def upload(self, name, content, expect):
        file = self.chat.person.file(content, file_name=name)
        await self.ask(expect=expect, saying=None, document=file, caption="Look.")

    async def csv(self):
        await self.upload("orders.csv", data.CSV, "firm")

    async def pdf(self, content):
        await self.upload("plan.pdf", content(), data.SENTENCES[0])

    async def long_turn(self):
        """The message has 2,000 characters."""
        await self.ask(expect=data.SENTENCES[-1], saying=" ".join(data.SENTENCES)[-2000:])

    async def weather(self):
        await self.ask(call("get_current_weather", location="Boston, MA", unit="celsius"), "21.7")

    async def approval(self):
        await self.approve(mail())

    async def batch(self, count):
        """Up to three calls have a card each, and the last of them has Approve all."""
        mails = together(*(mail(subject=f"Lunch {number}") for number in range(count)))
        await self.approve(mails, count, f"Approve all {count}")

    async def query(self, tool):
        await self.ask(call(tool, sql="select sum(total) from orders"), data.SUM)

    async def read_page(self, paragraphs=200):
        url = f"{self.world.web_url}/ferries{paragraphs}"
        await self.ask(call("read_page", url=url), data.SENTENCES[0], f"Please read {url}")

    async def make_chart(self):
        await self.ask(call("make_chart", **CHART))
        assert any(message.method == "sendPhoto" for message in self.chat.person.sees)

    async def search_mail(self):
        await self.ask(call("search_mail", text="parcel0x"), "sender0@")

    async def find_newest(self):
        await self.ask(call("search_mail"))
        self.newest = re.search(r'"id": ?"(.+?)"', self.model.last.results[-1])[1]

    async def read_mail(self):
        await self.ask(call("read_mail", id=self.newest), "is on its way")

    async def read_thread(self):
        await self.ask(call("read_mail", id=self.newest, thread=True), "now this chat's file")
        assert "(Part 1 of " in self.model.last.results[-1]

    async def reply(self):
        await self.approve(mail(reply_to=self.newest))
        assert self.mails[-1]["In-Reply-To"]

    async def list_events(self):
        await self.ask(call("list_events", **data.WEEK), '"Meeting 0"')
        assert "Left out" not in self.model.last.results[-1]

    async def create_event(self):
        event = {"title": "Lunch", "start": f"2031-03-09T09:{self.number:02}Z"}
        creating = call("create_event", attendees=["kim@example.org"], **event)
        await self.approve(creating, card_shows="Clashes with: Meeting 0")

    async def find_contact(self):
        await self.ask(call("find_contact", name="jose nunez7x"), "jose7@example.org")

    async def connect(self):
        async with data.store_of(self.world) as store:
            await store.write(data.connect, self.world, self.chat.person.id)

    async def connect_and_find_newest(self):
        await self.connect()
        await self.find_newest()

    async def wait_for_library(self):
        async with data.store_of(self.world) as store, asyncio.timeout(chats.PATIENCE):
            while [one.state for one in await store.read(library.documents)] != ["ready"]:
                await asyncio.sleep(0.1)

    async def search_library(self):
        await self.ask(call("search_library", query="which ferry has key77x"), "The key is key77x")

    async def add_to_list(self, name, count):
        items = [f"rope {number}" for number in range(count)]
        saying = f"Put {', '.join(items)} on {name}"
        await self.ask(call("add_to_list", list=name, items=items), saying=saying)
        assert name in self.chat.person.reads and "☐ rope 0" in self.chat.person.reads

    async def show_list(self, name, count):
        await self.ask(call("show_list", list=name), f"rope {count - 1}")

    async def make_document(self, name, sections):
        began = time.monotonic()
        await self.ask(call("make_document", file_name=name, markdown=data.quote(sections)))
        seconds = time.monotonic() - began
        _name, content = [message.file for message in self.chat.person.sees if message.file][-1]
        if name.endswith(".pdf"):
            parts = [
                page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(content)
            ]
        else:
            parts = [paragraph.text for paragraph in docx.Document(io.BytesIO(content)).paragraphs]
        assert f"Route {sections}" in "".join(parts), self.model.last.results[-1]
        return seconds

    async def read_to_recall(self, paragraphs):
        await self.read_page(paragraphs)
        async with data.store_of(self.world) as store:
            self.call = await store.read(lambda db: db.value(select(func.max(tables.calls.c.id))))
        await self.ask()

    async def recall(self):
        await self.ask(call("recall", call=self.call), data.SENTENCES[0])

    async def calculate(self, count):
        await self.ask(together(*(call("calculate", expression=f"{n}+1") for n in range(count))))

    async def why(self, count):
        before = self.chat.person.reads.count("it only reads")
        await self.chat.say("/why")
        await chats.soon(lambda: self.chat.person.reads.count("it only reads") == before + count)

    async def hook(self, orders, until_accepted):
        """The CPU includes the hook's turn, even if the time ends with the answer 202."""
        body = [{"firm": firm, "total": total} for firm, total in data.ORDERS[:orders]]
        url = f"{self.world.console_url}/hooks/shop{self.chat.person.id}"
        headers = {"Authorization": f"Bearer {data.HOOK_SECRET}"}
        headers["Idempotency-Key"] = str(time.monotonic_ns())
        began, accepted = time.monotonic(), None

        async def deliver():
            nonlocal accepted
            async with aiohttp.request("POST", url, json=body, headers=headers) as response:
                accepted = time.monotonic()
                assert response.status == 202, await response.text()

        await self._ends_with(deliver())
        assert body[-1]["firm"] in self.model.last.asked
        return accepted - began if until_accepted else None

    async def page(self, path, words):
        began = time.monotonic()
        page = await self.chat.client.get(path)
        seconds = time.monotonic() - began
        assert page.status == 200 and words in page.text, (page.status, page.text[:1000])
        return seconds


class Feature(NamedTuple):
    step: Callable
    rounds: int
    service: Callable = data.basics
    before: Callable | None = None  # A step that is not measured.
    chat: Callable = chats.Telegram


def given(step, *arguments):
    return lambda round: step(round, *arguments)


def pdf(pages):
    return given(Round.pdf, functools.cache(lambda: data.pdf(pages)))


@functools.cache
def shared(function, *arguments):
    """Equal arguments give the same object, so that the features that have it share a bot."""
    return functools.partial(function, *arguments)


def inbox(count, mails=data.orders):
    return shared(data.mailbox, mails, count)


def dav(count):
    return shared(data.dav, count, count)


RELEASED = {  # What version 0.1.0 can do too.
    "turn": Feature(Round.ask, MANY),
    "weather": Feature(Round.weather, MANY),
    "approval": Feature(Round.approval, MANY),
    "query_database": Feature(given(Round.query, "query_database"), SOME),
    "read_page": Feature(Round.read_page, SOME),
    "csv_2000": Feature(Round.csv, SOME),
    "query_files": Feature(given(Round.query, "query_files"), SOME, before=Round.csv),
    "make_chart": Feature(Round.make_chart, SOME),
    "pdf_2": Feature(pdf(2), SOME),
    "pdf_200": Feature(pdf(200), FEW),
}
FEATURES = RELEASED | {
    "long_turn": Feature(Round.long_turn, MANY),
    "pdf_20": Feature(pdf(20), FEW),
    "batch_3": Feature(given(Round.batch, 3), SOME),
    "batch_25": Feature(given(Round.batch, 25), FEW),
    "search_mail_10": Feature(Round.search_mail, MANY, inbox(10)),
    "search_mail_2000": Feature(Round.search_mail, SOME, inbox(2000)),
    "read_mail": Feature(Round.read_mail, MANY, inbox(10), Round.find_newest),
    "read_thread_30": Feature(Round.read_thread, FEW, inbox(30, data.thread), Round.find_newest),
    "reply": Feature(Round.reply, SOME, inbox(10), Round.find_newest),
    "list_events_10": Feature(Round.list_events, SOME, dav(10)),
    "list_events_2000": Feature(Round.list_events, FEW, dav(2000)),
    "create_event": Feature(Round.create_event, SOME, dav(10)),
    "find_contact_10": Feature(Round.find_contact, MANY, dav(10)),
    "find_contact_2000": Feature(Round.find_contact, FEW, dav(2000)),
}
for chat in (chats.Matrix, chats.Slack, chats.Discord):
    FEATURES[f"{chat.__name__.lower()}_turn"] = Feature(Round.ask, 2 * SOME, chat=chat)
    FEATURES[f"{chat.__name__.lower()}_approval"] = Feature(Round.approval, SOME, chat=chat)
for count in (10, 2000):
    own = shared(data.own_mailbox, count)
    FEATURES[f"own_search_mail_{count}"] = Feature(Round.search_mail, SOME, own, Round.connect)
    for name, step in (("read_mail", Round.read_mail), ("reply", Round.reply)):
        FEATURES[f"own_{name}_{count}"] = Feature(step, SOME, own, Round.connect_and_find_newest)
for count in (20, 200):
    graph = shared(data.graph, count)
    FEATURES[f"graph_search_{count}"] = Feature(Round.search_mail, SOME, graph)
    FEATURES[f"graph_read_{count}"] = Feature(Round.read_mail, SOME, graph, Round.find_newest)
    FEATURES[f"graph_send_{count}"] = Feature(Round.approval, SOME, graph)
for count in (200, 2000):
    FEATURES[f"search_library_{count}"] = Feature(
        Round.search_library, SOME, shared(data.library, count), Round.wait_for_library
    )
for kind, sections in itertools.product(("pdf", "docx"), (4, 40)):
    step = given(Round.make_document, f"quote.{kind}", sections)
    FEATURES[f"make_{kind}_{sections}"] = Feature(step, FEW)
for count in (20, 200):
    before = given(Round.read_to_recall, count)
    FEATURES[f"recall_{count}"] = Feature(Round.recall, SOME, before=before)
for count in (2, 20):
    before = given(Round.calculate, count)
    FEATURES[f"why_{count}"] = Feature(given(Round.why, count), 2 * SOME, before=before)
for count in (5, 50):  # A longer message counts as pasted, and needs a yes.
    FEATURES[f"add_to_list_{count}"] = Feature(given(Round.add_to_list, f"new{count}", count), SOME)
    show, add = (given(step, f"old{count}", count) for step in (Round.show_list, Round.add_to_list))
    FEATURES[f"show_list_{count}"] = Feature(show, SOME, before=add)
for count, (name, until_accepted) in itertools.product(
    (20, 200), [("202", True), ("message", False)]
):
    step = given(Round.hook, count, until_accepted)
    FEATURES[f"hook_{name}_{count}"] = Feature(step, SOME, data.console)
for chat, rounds in ((interfaces.Api, 2 * SOME), (interfaces.Ask, 2), (interfaces.Web, SOME)):
    steps = {"turn": Round.ask, "long_turn": Round.long_turn, "weather": Round.weather}
    if chat is interfaces.Web:  # The others cannot decide a request.
        steps["approval"] = Round.approval
    for name, step in steps.items():
        FEATURES[f"{chat.__name__.lower()}_{name}"] = Feature(step, rounds, data.console, chat=chat)
PAGES = {  # Each page of the console, and words that it must show.
    "/chat": "kim@example.org",
    "/waiting": "Supper",
    "/connections": "Connections",
    "/schedules": "Schedules",
    "/library": "Library",
    "/people": "Pat",
    "/audit": "send_email",
    "/usage": "scripted",
    "/usage/everyone": "Pat",
    "/settings": "Settings",
    "/settings/system": "Settings",
}
for turns, (path, words) in itertools.product((10_000, 100_000), PAGES.items()):
    FEATURES[f"page{path.replace('/', '_')}_{turns}"] = Feature(
        given(Round.page, path, words), 5, data.console, chat=shared(interfaces.AgedWeb, turns)
    )


async def cpu_at_rest(process):
    """Menus are set after the start, and commits follow the last message.

    The children of this process that have ended count too, since each `sayso ask` is one.
    """
    earlier = None
    while (now := common.cpu_seconds(process)) != earlier:
        earlier = await asyncio.sleep(0.15, now)
    return now + os.times().children_user + os.times().children_system


async def measure(feature, world, chat, process):
    """Milliseconds of CPU, and of waiting."""

    async def play(step, round):
        chat.turn_to(round.number)
        began = time.monotonic()
        return await step(round) or time.monotonic() - began

    first, *rounds = (Round(world, chat, number) for number in range(feature.rounds + 1))
    for round in [first, *rounds]:
        chat.turn_to(round.number)
        await chat.begin_anew()
        if feature.before:
            await play(feature.before, round)
    await play(feature.step, first)
    before = await cpu_at_rest(process)
    waits = [await play(feature.step, round) for round in rounds]
    cpu = await cpu_at_rest(process) - before
    return 1000 * cpu / len(rounds), 1000 * statistics.median(waits)


async def measure_on_one_bot(names, command, env):
    """Yields the names and figures of features that have the same service and the same chat."""
    features = {name: FEATURES[name] for name in names}
    first = FEATURES[names[0]]
    async with common.world() as world, contextlib.AsyncExitStack() as stack:
        chat = first.chat()
        await chat.set_up(world, max(one.rounds for one in features.values()) + 1)
        await stack.enter_async_context(first.service(world))
        process = stack.enter_context(common.running(command, env | world.env, world.home))
        stack.push_async_callback(chat.close)
        await chat.open()
        for name, feature in features.items():
            try:
                yield name, await measure(feature, world, chat, process)
            except Exception as error:
                error.add_note(f"The feature was {name}.")
                raise


async def main(chosen, other):
    compared = ["The other's CPU", "Its time", "Times less CPU"] if other else []
    common.print_head("Feature", "CPU, ms", "Time, ms", *compared)
    bots = collections.defaultdict(list)
    for name in chosen or FEATURES:
        bots[FEATURES[name].service, FEATURES[name].chat].append(name)
    for names in bots.values():
        others = {}
        if other and (both := [name for name in names if name in (chosen or RELEASED)]):
            measured = measure_on_one_bot(both, [other.absolute(), "run"], {})
            others = {name: figures async for name, figures in measured}
        async for name, ours in measure_on_one_bot(names, *common.SAYSO):
            theirs = (*others[name], others[name][0] / ours[0]) if name in others else ()
            cells = [f"{figure:.1f}" for figure in (*ours, *theirs)]
            common.print_row(f"`{name}`", *cells, *[""] * (2 + len(compared) - len(cells)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"names, or patterns such as 'graph_*', of {', '.join(FEATURES)}",
    )
    parser.add_argument(
        "--against",
        type=Path,
        help="another version's `sayso`, for the features that you name or that 0.1.0 has",
    )
    options = parser.parse_args()
    chosen = {}
    for pattern in options.only:
        if not (found := fnmatch.filter(FEATURES, pattern)):
            parser.error(f"there is no feature {pattern}")
        chosen |= dict.fromkeys(found)
    asyncio.run(main(list(chosen), options.against))
