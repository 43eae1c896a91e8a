"""People in chats, who talk, mail, keep a list, and run batches and a task."""

import asyncio
import contextlib
import re
import sqlite3
import time

from benchmarks.torture.actor import CARD, Actor, Asker
from benchmarks.torture.ledger import kind_of
from storage import lists, seen_events
from tests.doubles.model import call, say, together
from tests.servers import synapse
from tests.world import PATIENCE, until


class Talker(Asker):
    means, may_repeat = "Telegram", True
    kinds = ("answer", "answer", "answer", "mail", "mail", "later", "reminder")

    async def send(self, order):
        self.person.sends(f"do {order}")

    async def press(self, card, word):
        message, buttons = card
        self.person.presses(message, data=next(buttons[one] for one in buttons if word in one))

    def receive(self, message):
        self.hear(message.text, message.buttons and (message, message.buttons))

    def transcript(self):
        return [message.text for message in self.person.sees]


class MatrixTalker(Asker):
    """On a real Synapse, in a room without encryption."""

    means, decisions, pause = "Matrix", ("Approve",), 1.0

    async def prepare(self):
        self.bot, self.account = synapse.Account("sayso"), synapse.Account("ann")
        self.events, self.position = [], {}
        self.world.env["SAYSO_MEMBERS"] += f",matrix:{self.account.id}"
        self.world.env |= {
            "MATRIX_HOMESERVER": synapse.url(),
            "MATRIX_USER": self.bot.id,
            "MATRIX_PASSWORD": synapse.PASSWORD,
        }

    async def set_up(self):
        store = self.world.app.store
        await self.trial.eventually(lambda: store.read(seen_events.cursor, "matrix"))
        self.room = self.account.make_room(self.bot, is_direct=True)
        await until(lambda: self.bot.id in self.account.members(self.room), pause=0.1)

    async def send(self, order):
        await asyncio.to_thread(self.account.say, self.room, f"do {order}")

    async def decide(self, order):
        """Synapse takes a reaction only once."""
        self.ledger.decisions[order] = "Approve"
        await asyncio.to_thread(self.account.react, self.room, self.cards[order][0], "✅")

    async def look(self):
        """Return whether anything was new."""
        path, query = ("rooms", self.room, "messages"), {"dir": "f", "limit": 100, **self.position}
        page = await asyncio.to_thread(self.account.call, "GET", *path, **query)
        if "end" in page:
            self.position = {"from": page["end"]}
        for event in page["chunk"]:
            if event["sender"] == self.bot.id:
                self.events.append(event)
                text = event["content"].get("body", "")
                self.ledger.note_shown(self, text, "the room")
                self.hear(text, "m.new_content" not in event["content"] and event["event_id"])
        return bool(page["chunk"])

    async def look_back(self):
        while await self.look():
            pass

    def transcript(self):
        return [content["body"] for content in synapse.as_edited(self.events).values()]


class Lister(Talker):
    """Puts items on a list, and ticks them off by their buttons."""

    kinds = ("item",)
    MOST_OPEN = 8

    async def prepare(self):
        self.ticked, self.message = set(), None

    def obey(self, order):
        if kind_of(order) == "item":
            return call("add_to_list", list="shopping", items=[order])
        return super().obey(order)

    def report(self, order, result):
        return say(f"Answer {order}")

    def receive(self, message):
        super().receive(message)
        if "📋" in message.text:
            self.message = message

    async def act(self):
        if len(self._open_items()) < self.MOST_OPEN:
            await super().act()
        offered = self.ledger.names_in(" ".join(self.message.buttons)) if self.message else []
        if len(untouched := [item for item in offered if item not in self.ticked]) > 2:
            self.ticked.add(item := self.random.choice(untouched))
            self.person.presses(self.message, item)

    def _open_items(self):
        return [one for one in self.orders if kind_of(one) == "item" and one not in self.ticked]

    async def look_back(self):
        def stored(db):
            own = lists.owned_by(db, self.stored_person(db).id)
            return [item.text for one in own for item in lists.open_items(db, one.id)]

        self.stored = await self.world.app.store.read(stored)

    def check(self, records):
        yield from super().check(records)
        expected = self._open_items()
        shown = re.findall(r"☐ (\w+)", self.message.text) if self.message else []
        if self.stored != expected or shown != expected:
            yield f"the list should have {expected}, but has {self.stored} and shows {shown}"
        self.figures["List items added"] += len(expected) + len(self.ticked)
        self.figures["List items ticked off"] += len(self.ticked)


class Batcher(Actor):
    """Asks for several mails in one answer, and presses Approve all."""

    pause = 2.0
    SIZE = 5

    async def prepare(self):
        self.batches, self.pressed, self.messages = {}, set(), []
        self.is_waiting = False

    def receive(self, message):
        self.messages.append(message)

    async def act(self):
        if not self._approve() and not self.is_waiting:
            order, self.is_waiting = self.issue("batch"), True
            self.batches[order] = [self.issue("batched") for _ in range(self.SIZE)]
            self.person.sends(f"do {order}")

    def _approve(self):
        """Return whether there was anything to press. A failure gives the rest new buttons."""
        before = len(self.pressed)
        for card in self.messages:
            for label, data in card.buttons.items():
                if "Approve" in label and data not in self.pressed:
                    self.pressed.add(data)
                    self.ledger.decisions |= dict.fromkeys(CARD.findall(card.text), "Approve")
                    self.person.presses(card, data=data)
                    break
        return len(self.pressed) > before

    def obey(self, order):
        self.is_waiting = False
        return together(*(self.mail(subject) for subject in self.batches[order]))

    async def finish(self):
        await self.world.settled()
        while self._approve():
            await self.world.settled()

    def check(self, records):
        arrived = [str(sent["Subject"]) for sent in self.sent_mail]
        for order, subjects in self.batches.items():
            self.figures["Batches"] += 1
            went = [subject for subject in arrived if subject in subjects]
            if not all(subject in records.mails for subject in subjects):
                yield f"{order} is not whole"
            if went != sorted(went, key=subjects.index):
                yield f"{order} went out of order"


class Tasker(Actor):
    """Has a task with a standing yes. Some runs try a mail that the yes does not cover."""

    pause = 2.0
    # No schedule is quick enough, and a standing yes covers only a few runs by hand. So the task
    # is made due in the store, whenever its last run is over.
    MAKE_DUE = """
        UPDATE reminders SET due_at = :now WHERE text = :text AND due_at > :now + 60
        AND NOT EXISTS (SELECT 1 FROM turns WHERE task = reminders.id AND state = 'open')
    """

    async def set_up(self):
        self.schedule, self.task, self.runs = self.issue("schedule"), self.issue("task"), 0
        await self.person.says("/timezone UTC")
        await self.person.says(f"For kim@example.org:\ndo {self.schedule}")
        await self.act()
        await until(lambda: self.person.cards)
        await self.person.taps(self.person.cards[-1], "Always")

    async def act(self):
        self.runs += await asyncio.to_thread(self._make_due)

    def _make_due(self):
        values = {"now": time.time(), "text": f"do {self.task}"}
        file = self.world.home / "sayso.db"
        with contextlib.closing(sqlite3.connect(file, timeout=PATIENCE)) as db, db:
            return db.execute(self.MAKE_DUE, values).rowcount

    def obey(self, order):
        if order == self.schedule:
            later_this_week = (time.gmtime().tm_wday + 4) % 7
            return call("schedule_task", text=f"do {self.task}", cron=f"0 9 * * {later_this_week}")
        if self.runs > 1 and self.random.random() < 0.2:
            return self.mail(self.issue("uncovered"), to=["spy@example.net"])
        self.ledger.decisions[subject := self.issue("standing")] = "Approve"
        return self.mail(subject)

    def check(self, records):
        made = [subject for subject in records.mails if self.ledger.owners[subject] is self]
        turns = records.turns[self.task]
        if not self.runs == turns == len(made):
            yield f"{self.runs} runs of the task gave {turns} turns and {len(made)} mails"
        held = [subject for subject in made if kind_of(subject) == "uncovered"]
        self.figures["Mails that the standing yes did not cover"] += len(held)
