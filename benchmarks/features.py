"""What each feature costs through the chat: the median time, and the mean CPU with all children.

Each gets a bot of its own, and one round that is not measured. A round that goes wrong ends the run.
"""

import argparse
import asyncio
import functools
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import chats, common, data
from tests.doubles.model import call, mail, say, together

MANY, SOME, FEW = 40, 10, 3  # Rounds. CPU is counted in steps of 10 ms, so a cheap one needs many.
CHART = {"kind": "bar", "title": "Trips", "labels": [f"Week {n}" for n in range(12)]}
CHART["series"] = [{"name": "Ferries", "values": [*range(12)]}]


class Round:
    """Each method is a step, which checks its own outcome."""

    def __init__(self, world, chat, number):
        self.world, self.chat, self.number = world, chat, number
        self.model, self.mails = world.model, world.mailbox.mails

    async def ask(self, reply=None, expect="", saying="Please.", **fields):
        """The model gives this reply, must then be shown `expect`, and answers."""
        self.model.script(*[reply] if reply else [])
        await self._ends_with(self.chat.say(saying, **fields))
        shown = self.model.last.results[-1] if reply else self.model.last.asked
        assert expect in shown, shown[:1000]

    async def approve(self, reply, mails=1, label="Approve"):
        """The message, the card, the yes, the effect and the model's report."""
        before = len(self.mails)
        self.model.script(reply)
        await self.chat.say("Please, to kim@example.org.")
        press = await self.chat.card(label)
        await self._ends_with(asyncio.sleep(0, press()))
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

    async def read_page(self):
        url = f"{self.world.web_url}/ferries"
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
        await self.approve(call("create_event", attendees=["kim@example.org"], **event))
        assert "Clashes with: Meeting 0" in self.chat.person.reads

    async def find_contact(self):
        await self.ask(call("find_contact", name="jose nunez7x"), "jose7@example.org")


class Feature(NamedTuple):
    step: Callable
    rounds: int
    service: Callable = data.basics
    before: Callable | None = None  # A step that is not measured.
    chat: type = chats.Telegram


def given(step, *arguments):
    return lambda round: step(round, *arguments)


def pdf(pages):
    return given(Round.pdf, functools.cache(lambda: data.pdf(pages)))


def inbox(count, mails=data.orders):
    return functools.partial(data.mailbox, mails, count)


def dav(events=0, contacts=0):
    return functools.partial(data.dav, events, contacts)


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
    "batch_3": Feature(given(Round.batch, 3), SOME),
    "batch_25": Feature(given(Round.batch, 25), FEW),
    "search_mail_10": Feature(Round.search_mail, MANY, inbox(10)),
    "search_mail_2000": Feature(Round.search_mail, SOME, inbox(2000)),
    "read_mail": Feature(Round.read_mail, MANY, inbox(10), Round.find_newest),
    "read_thread_30": Feature(Round.read_thread, FEW, inbox(30, data.thread), Round.find_newest),
    "reply": Feature(Round.reply, SOME, inbox(10), Round.find_newest),
    "list_events_10": Feature(Round.list_events, SOME, dav(events=10)),
    "list_events_2000": Feature(Round.list_events, FEW, dav(events=2000)),
    "create_event": Feature(Round.create_event, SOME, dav(events=10)),
    "find_contact_10": Feature(Round.find_contact, MANY, dav(contacts=10)),
    "find_contact_2000": Feature(Round.find_contact, FEW, dav(contacts=2000)),
}
for chat in (chats.Matrix, chats.Slack, chats.Discord):
    FEATURES[f"{chat.__name__.lower()}_turn"] = Feature(Round.ask, 2 * SOME, chat=chat)
    FEATURES[f"{chat.__name__.lower()}_approval"] = Feature(Round.approval, SOME, chat=chat)


async def measure(feature, command, env):
    """Milliseconds of CPU, and of waiting."""

    async def play(step, round):
        chat.turn_to(round.number)
        began = time.monotonic()
        await step(round)
        return time.monotonic() - began

    async def cpu_at_rest():
        """Menus are set after the start, and commits follow the last message."""
        earlier = None
        while (now := common.cpu_seconds(process)) != earlier:
            earlier = await asyncio.sleep(0.3, now)
        return now

    async with common.world() as world, feature.service(world):
        await (chat := feature.chat()).set_up(world, feature.rounds + 1)
        first, *rounds = (Round(world, chat, number) for number in range(feature.rounds + 1))
        with common.running(command, env | world.env, world.home) as process:
            await chat.open()
            for round in [first, *rounds] if feature.before else ():
                await play(feature.before, round)
            await play(feature.step, first)
            before = await cpu_at_rest()
            waits = [await play(feature.step, round) for round in rounds]
            cpu = await cpu_at_rest() - before
    return 1000 * cpu / len(rounds), 1000 * statistics.median(waits)


async def main(names, other):
    compared = ["The other's CPU", "Its time", "Times less CPU"] if other else []
    common.print_head("Feature", "CPU, ms", "Time, ms", *compared)
    for name in names or FEATURES:
        ours = await measure(FEATURES[name], *common.SAYSO)
        cells = [f"{figure:.1f}" for figure in ours]
        if other and name in (names or RELEASED):
            theirs = await measure(FEATURES[name], [other.absolute(), "run"], {})
            cells += [f"{figure:.1f}" for figure in (*theirs, theirs[0] / ours[0])]
        common.print_row(f"`{name}`", *cells, *[""] * (2 + len(compared) - len(cells)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(FEATURES)}; all by default")
    parser.add_argument(
        "--against",
        type=Path,
        help="another version's `sayso`, for the features that you name or that 0.1.0 has",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(FEATURES):
        parser.error(f"there is no feature {min(unknown)}")
    asyncio.run(main(options.names, options.against))
