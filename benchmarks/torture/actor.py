"""What the actors have in common."""

import datetime
import re
from collections import Counter, defaultdict
from string import ascii_lowercase

from benchmarks.torture.ledger import kind_of
from storage import people
from storage.ids import External
from tests.doubles.model import call, mail, say
from tests.world import Person

FIRST_ID = 100
ANSWER = re.compile(r"(?:Answer |Subject: |UTC\n)([a-z]+\d+)")  # Or a card, or a new reminder.
CARD = re.compile(r"Subject: ([a-z]+\d+)")
OUTCOMES = ("Done", "unknown", "Failed", "Denied", "Withdrawn")


class Actor:
    """A member with a private chat on Telegram. The trial calls these methods from the top down."""

    pause = 1.0  # Mean seconds between two acts.

    def __init__(self, trial, number):
        self.trial, self.world, self.random = trial, trial.world, trial.random
        self.ledger, self.figures = trial.ledger, trial.figures
        self.person = Person(self.world, FIRST_ID + number, f"{type(self).__name__} {number}")
        self.mail_user = trial.mail_host.users[number]
        self.sent_mail = self.world.mailbox.mails  # What the server of their account has taken.

    def __str__(self):
        return self.person.name

    def issue(self, kind):
        return self.ledger.issue(self, kind)

    def mail(self, subject, **more):
        """Each has words of its own, since a yes withdraws the requests that are much like it."""
        words = ("".join(self.random.choices(ascii_lowercase, k=8)) for _ in range(12))
        return mail(subject=subject, body=" ".join(words), **more)

    def stored_person(self, db):
        return people.find(db, External("telegram", str(self.person.id)))

    async def prepare(self):
        """Start servers and change settings, before Sayso first runs."""

    async def set_up(self):
        """Do what is needed once, while Sayso runs undisturbed."""

    async def act(self):
        """Do one thing. Sayso may be dead, or die meanwhile."""

    def obey(self, order):
        """Return the model's reply to one of this actor's orders."""
        raise NotImplementedError

    def report(self, order, result):
        """Return what the model says once it has the result of its call."""
        return say("Noted.")

    def receive(self, message):
        """Take note of a new message on Telegram."""

    async def finish(self):
        """Wait for what is still on its way, now that the kills are over."""

    async def look_back(self):
        """Fetch what `check` needs, now that Sayso is at rest."""

    def check(self, records):
        """Yield a sentence for each broken promise, and add to the figures."""
        raise NotImplementedError


class Asker(Actor):
    """Gives orders one after another, and decides their cards. Subclasses say by what means."""

    pause = 0.3
    means = ""  # For the figures.
    kinds = ("answer", "mail")  # A kind that is listed twice is ordered twice as often.
    decisions = (*["Approve"] * 8, "Deny", None)  # None leaves the card waiting.
    may_repeat = False  # Whether the platform cannot tell that a message is sent a second time.
    most_unanswered = 2  # Lives are short. Without a limit, Sayso would only work off a backlog.

    def __init__(self, trial, number):
        super().__init__(trial, number)
        self.orders, self.unanswered = [], set()
        self.cards, self.undecided = defaultdict(list), []

    async def send(self, order):
        raise NotImplementedError

    async def press(self, card, word):
        raise NotImplementedError

    async def look(self):
        """Fetch what is new, and pass it to `hear`."""

    def transcript(self):
        """Return the text of each of Sayso's messages, as it stands in the end."""
        raise NotImplementedError

    def hear(self, text, card=None):
        self.unanswered -= set(ANSWER.findall(text))
        if card and (found := CARD.search(text)):
            if found[1] not in self.cards:
                self.undecided.append(found[1])
            self.cards[found[1]].append(card)

    async def act(self):
        await self.look()
        if self.undecided:
            await self.decide(self.undecided.pop(self.random.randrange(len(self.undecided))))
        if len(self.unanswered) < self.most_unanswered:
            await self.order(self.random.choice(self.kinds))

    async def order(self, kind):
        self.orders.append(order := self.issue(kind))
        self.unanswered.add(order)
        await self.send(order)

    async def decide(self, order):
        if word := self.random.choice(self.decisions):
            self.ledger.decisions[order] = word
            card = self.random.choice(self.cards[order])
            for _ in range(self.random.choice([1, 1, 2])):
                await self.press(card, word)

    def obey(self, order):
        wait = datetime.timedelta(seconds=self.random.uniform(0, 3))
        soon = (datetime.datetime.now(datetime.UTC) + wait).isoformat()
        match kind_of(order):
            case "mail":
                return self.mail(order)
            case "later":
                return self.mail(order, send_at=soon)
            case "reminder":
                return call("set_reminder", text=order, at=soon)
        return say(f"Answer {order}")

    async def finish(self):
        """The answer to a last order shows that the chat still works, and has had all the rest."""

        async def is_answered():
            await self.look()
            return self.orders[-1] not in self.unanswered

        await self.order("answer")
        await self.trial.eventually(is_answered)

    def check(self, records):
        transcript = self.transcript()
        yield from self._check_answers("\n".join(transcript), records)
        yield from self._check_reminders("\n".join(transcript))
        yield from self._check_cards(transcript, records)

    def _check_answers(self, text, records):
        self.figures[f"Orders: {self.means}"] += len(self.orders)
        for order in self.orders:
            if records.turns[order] != 1:
                yield f"{order} had {records.turns[order]} turns"
        answers = Counter(ANSWER.findall(text))
        if lost := [order for order in self.orders if order not in answers]:
            yield f"no answer came to {lost}"
        elif list(answers) != self.orders:
            yield "the answers came out of order"
        repeated = list((answers - Counter(set(answers))).elements())
        self.figures[f"Repeated messages: {self.means}"] += len(repeated)
        if repeated and not self.may_repeat:
            yield f"these were answered twice: {repeated}"

    def _check_reminders(self, text):
        came = Counter(re.findall(r"⏰ (reminder\d+)", text))
        numbered = set(re.findall(r"Reminder (\d+): .*\n(reminder\d+)", text))
        times_set = Counter(order for _number, order in numbered)
        for order in self.orders:
            if kind_of(order) == "reminder":
                self.figures["Reminders"] += 1
                self.figures[f"Repeated messages: {self.means}"] += came[order] > 1
                if times_set[order] != 1 or not came[order]:
                    yield f"{order} was set {times_set[order]} times, and came {came[order]} times"

    def _check_cards(self, transcript, records):
        """The ledger holds the store against the mail servers. This holds the cards against it."""
        shown = defaultdict(str)
        for text in transcript:
            if found := CARD.search(text):
                shown[found[1]] += text
        for order, text in shown.items():
            told = next((word.lower() for word in OUTCOMES if word in text), "pending")
            if told != (state := records.mails[order][0][0]):
                yield f"the card of {order} reads {told}, but it is {state}"
