"""The kills of `benchmarks.torture`, with more going on: mails for later, batches, a task under a
standing yes, watches on a real Dovecot, and a person on a real Synapse.

It needs Dovecot and TEST_SYNAPSE_PYTHON, as .ci/servers sets them up.
"""

import asyncio
import re
import time
from collections import Counter

from sqlalchemy import select

from benchmarks.torture import PRELOADED, Torture, command, forks
from storage import seen_events, tables
from storage.values import CallState, PassageKind, TurnKind
from tests.doubles.model import call, mail, together
from tests.servers import dovecot, synapse
from tests.world import ADMIN, Person, until

BATCH, WORDS = 5, ("invoice", "order", "quote", "claim")
STRANGER = "spy@example.net"
SETTLED = (CallState.DONE, CallState.UNKNOWN, CallState.FAILED, CallState.DENIED, CallState.PENDING)


class WideTorture(Torture):
    longest_life = 1.5  # Matrix and the mailbox take a while to log in.

    def __init__(self, world, seed):
        super().__init__(world, seed)
        forks.set_forkserver_preload([*PRELOADED, "bot.platforms.matrix", "bot.runtime.watcher"])
        self.batcher, self.tasker = Person(world, 200, "B"), Person(world, 201, "T")
        self.admin = Person(world, ADMIN, "Ada")
        self.bot, self.ann = synapse.Account("sayso"), synapse.Account("ann")
        self.batches, self.pressed, self.runs = [], set(), 0
        self.letters, self.on_matrix, self.seen_on_matrix = [], [], {}
        self.is_over = False
        world.env["SAYSO_MEMBERS"] += f",200,201,matrix:{self.ann.id}"
        world.env |= {
            "MATRIX_HOMESERVER": synapse.url(),
            "MATRIX_USER": self.bot.id,
            "MATRIX_PASSWORD": synapse.PASSWORD,
        }

    def obey(self, order):
        if order == "schedule":
            later_this_week = (time.gmtime().tm_wday + 4) % 7  # It runs only when it is told to.
            return call("schedule_task", text="do task", cron=f"0 9 * * {later_this_week}")
        if order in WORDS:
            return call("watch_mail", text=order)
        if order == "task":
            self.count += 1
            if self.runs and self.random.random() < 0.2:
                return mail(subject=f"x{self.count}", to=[STRANGER])  # No yes covers this.
            self.decided[f"t{self.count}"] = "Approve"
            return mail(subject=f"t{self.count}")
        if order[0] == "b":
            return together(*(mail(subject=f"{order}x{n}") for n in range(BATCH)))
        if order[0] == "s" and int(order[1:]) % 3 == 0:
            return mail(subject=order, send_at=self.soon())
        return mail(subject=order) if order[0] == "m" else super().obey(order)

    async def run(self, kills):
        with dovecot.running() as self.imap:
            await self.set_up()
            others = asyncio.gather(self.keep_at(self.write_in, 1), self.keep_at(self.talk, 0.7))
            try:
                return await super().run(kills)
            finally:
                self.is_over = True
                await others

    async def set_up(self):
        faults, self.faults = self.faults, 0
        await self.world.start(SAYSO_IMAP_URL=self.imap.url())
        await self.tasker.says("/timezone UTC")
        await self.tasker.says("For kim@example.org:\ndo schedule")
        await self.tasker.says("/reminders run 1")
        await self.tasker.taps(self.tasker.cards[-1], "Always")
        for word in WORDS:
            await self.admin.says(f"do {word}")
        while not await self.world.app.store.read(seen_events.cursor, "matrix"):  # Its first sync.
            await asyncio.sleep(0.1)
        self.room = self.ann.make_room(self.bot, is_direct=True)
        await until(lambda: self.bot.id in self.ann.members(self.room))
        await self.world.kill()
        self.world.telegram.calls.clear()
        self.faults = faults

    async def keep_at(self, deed, seconds):
        while self.faults and not self.is_over:
            await asyncio.to_thread(deed)
            await asyncio.sleep(self.random.expovariate(1 / seconds))

    def write_in(self):
        self.letters.append(f"{self.random.choice(WORDS)} w{len(self.letters)}")
        self.imap.deliver(dovecot.letter(self.letters[-1]))

    def talk(self):
        """Ann approves the cards that have come, and says something if she has her answers."""
        latest = self.ann.call("GET", "rooms", self.room, "messages", dir="b", limit=40)["chunk"]
        for event in latest:
            found = re.search(r"(?:Answer |Subject: )([nm]\d+)", event["content"].get("body", ""))
            if found and "m.new_content" not in event["content"]:
                if found[1][0] == "m" and found[1] not in self.seen_on_matrix:
                    self.decided[found[1]] = "Approve"
                    self.ann.react(self.room, event["event_id"], "✅")
                self.seen_on_matrix[found[1]] = True
        if len(self.on_matrix) - len(self.seen_on_matrix) < 2:
            self.on_matrix.append(f"{self.random.choice('nm')}{1_000_000 + len(self.on_matrix)}")
            self.ann.say(self.room, f"do {self.on_matrix[-1]}")

    def act(self):
        luck = self.random.random()
        if luck < 0.01:
            self.batches.append(f"b{len(self.batches)}")
            self.batcher.sends(f"do {self.batches[-1]}")
        elif luck < 0.03:
            self.runs += 1
            self.tasker.sends("/reminders run 1")
        elif luck < 0.13:
            self.approve_batches()
        else:
            super().act()

    def approve_batches(self):
        """Again after a failure, which gives the card new buttons."""
        for card in self.batcher.cards:
            if (data := card.button("Approve all")) not in self.pressed:
                self.pressed.add(data)
                order = re.search(r"Subject: (b\d+)x", card.text)[1]
                self.decided |= {f"{order}x{n}": "Approve" for n in range(BATCH)}
                self.batcher.presses(card, data=data)

    async def wind_down(self):
        await self.world.start()
        await asyncio.sleep(8)  # For the last mails for later, and the last deeds.
        self.world.later = 400  # A watch that has told too often may tell again.
        await self.world.start()
        await asyncio.sleep(8)
        await self.world.settled()
        calls, turns, passages = tables.calls.c, tables.turns.c, tables.passages.c
        self.calls, self.task_turns, self.notices = await self.world.app.store.read(
            lambda db: (
                db.run(
                    select(calls.arguments, calls.state, calls.not_before).where(
                        calls.tool == "send_email"
                    )
                ),
                db.column(select(turns.id).where(turns.kind == TurnKind.TASK)),
                db.column(select(passages.text).where(passages.kind == PassageKind.WATCHED)),
            )
        )

    def judge(self):
        figures, broken = super().judge()
        for part in (self.judge_mails, self.judge_watches, self.judge_matrix):
            broken += part(figures)
        return figures, broken

    def judge_mails(self, figures):
        arrived = {sent["Subject"]: sent for sent in self.world.mailbox.mails}
        states = Counter(arguments["subject"] for arguments, _state, _due in self.calls)
        yield from (
            f"{subject} was proposed twice" for subject, times in states.items() if times > 1
        )
        for arguments, state, due in self.calls:
            sent = arrived.get(subject := arguments["subject"])
            if state not in SETTLED or (
                state != CallState.UNKNOWN and (state == CallState.DONE) != bool(sent)
            ):
                yield f"{subject} is {state}, and {'went' if sent else 'did not go'}"
            if sent and due and sent["Date"].datetime.timestamp() < int(due):
                yield f"{subject} went before its time"
            figures["sent later"] += bool(sent and due)
            figures["sent by the standing yes"] += bool(sent) and subject[0] == "t"
            figures["outside the standing yes, and held"] += not sent and subject[0] == "x"
        for order in self.batches:
            went = [subject for subject in arrived if subject.startswith(f"{order}x")]
            if went != sorted(went) or not all(f"{order}x{n}" in states for n in range(BATCH)):
                yield f"the batch {order} is not whole, or went out of order"
            figures.update({"batches": 1, "sent in batches": len(went)})
        made = sum(subject[0] in "tx" for subject in states)
        if len(self.task_turns) != self.runs + 1 or made != self.runs + 1:
            yield f"{self.runs + 1} runs of the task gave {len(self.task_turns)} turns and {made} mails"

    def judge_watches(self, figures):
        named = Counter(re.findall(r"Subject: \w+ (w\d+)", "\n".join(self.notices)))
        counted = sum(map(int, re.findall(r"And (\d+) more", "\n".join(self.notices))))
        shown = set(re.findall(r"\bw\d+", self.admin.reads))
        if named.total() + counted != len(self.letters) or any(
            times > 1 for times in named.values()
        ):
            yield f"{len(self.letters)} mails came, and watches told of {named.total() + counted}"
        yield from (f"the notice of {name} was lost" for name in named.keys() - shown)
        figures.update({"watched mails": len(self.letters), "notices": len(self.notices)})

    def judge_matrix(self, figures):
        events, page = [], {}
        while chunk := (
            page := self.ann.call(
                "GET",
                "rooms",
                self.room,
                "messages",
                dir="f",
                limit=1000,
                **({"from": page["end"]} if page else {}),
            )
        )["chunk"]:
            events += chunk
            if "end" not in page:
                break
        shown = synapse.as_edited(event for event in events if event["sender"] == self.bot.id)
        text = "\n".join(content["body"] for content in shown.values())
        answers = re.findall(r"(?:Answer |Subject: )([nm]\d+)", text)
        if answers != self.on_matrix:
            odd = (Counter(answers) - Counter(self.on_matrix)) + (
                Counter(self.on_matrix) - Counter(answers)
            )
            yield f"on Matrix, lost, repeated or out of order: {set(odd) or 'the order'}"
        pending = {
            arguments["subject"]
            for arguments, state, _due in self.calls
            if state == CallState.PENDING
        }
        yield from (
            f"the yes to {order} was lost"
            for order in self.on_matrix
            if order in pending and order in self.decided
        )
        figures["messages on Matrix"] = len(self.on_matrix)


if __name__ == "__main__":
    command(WideTorture, __doc__)
