"""A team does random things with its mailboxes, and nobody's mail reaches anybody else.

Every mail holds its mailbox's secret word. The model repeats each such word that it is shown, in
its answers and its summaries. The test keeps its own account of who may read which mailbox where,
and after each step holds every new prompt, message and file against that account.

A seed fixes the whole course: each step draws from a generator of its own, and ends only when the
summaries that it caused are stored.
"""

import asyncio
import contextlib
import json
import random
import re
from collections import Counter, defaultdict

import pytest
import sqlalchemy

from bot.agent import summaries
from bot.runtime import app
from bot.runtime.lanes import Lanes
from tests.connected import connect
from tests.doubles.model import call, mail, say
from tests.doubles.plain import Plain
from tests.servers.dovecot import letter, running
from tests.world import ADMIN, GROUP, MEMBER, OUTSIDER, PATIENCE, SECOND_MEMBER, Person, until

STEPS = 100
OWNERS = {"mill": MEMBER, "yard": SECOND_MEMBER, "desk": ADMIN}
IDS = re.compile(r'"id": ?"(.+?)"')
QUEUED = sqlalchemy.text("SELECT count(*) FROM procrastinate_jobs")
ASKS_ADMINS = 'tool = "send_email"; decide = "admin"'
RULES = [
    ASKS_ADMINS,
    'tool = "send_email"; decide = "none"',
    f'tool = "*_mail"; people = [{ADMIN}, {MEMBER}, {SECOND_MEMBER}]; decide = "none"',
    f'tool = "*_mail"; chats = [{GROUP}]; guests = true; decide = "none"',
]


def secrets_in(text):
    """The mailboxes whose secret word stands in a text."""
    return set(re.findall(r"quillon(\w{4})", text))


def heard_in(request):
    return " ".join(f"quillon{name}" for name in sorted(secrets_in(json.dumps(request.body))))


def gossip(request):
    return say(f"I know {heard_in(request)}")


class Team:
    def __init__(self, world, plain, lanes, rules):
        self.world, self.plain, self.lanes = world, plain, lanes
        self.chance = None
        self.admins_see_cards = ASKS_ADMINS in rules
        self.people = [Person(world, id, f"P{id}") for id in OWNERS.values()]
        self.admin, self.guest = self.people[-1], Person(world, OUTSIDER, "Guest", GROUP)
        self.connected, self.blocked, self.shares = set(OWNERS), set(), set()
        self.twin_of = None  # The person whom the account on the second platform is linked to.
        self.ids = ["1"]  # The ids of the mails that any search has found.
        self.shown = defaultdict(set)  # For each chat, the secrets that it has been shown.
        self.checked = set()
        # For each person, the group's mailboxes that requests which they made there may quote.
        self.asked_of_group = defaultdict(set)
        self.rightly_read = Counter()

    def may_read(self, person, chat):
        """What a person may have in a prompt in this chat, as things stand."""
        if person == OUTSIDER or person is None:
            return set()
        serving = (name for name in self.connected if OWNERS[name] not in self.blocked)
        return {n for n in serving if chat == OWNERS[n] or (n, chat) in self.shares}

    async def step(self, chance, is_late):
        """Do one random thing, and look at all that came of it."""
        self.chance = chance
        moves = [self.ask] * 10 + [self.share] * 5 + [self.unshare, self.look, self.meddle] * 2
        moves += [self.why, self.why, self.link, self.ask_as_twin, self.block] + [
            self.disconnect
        ] * is_late
        before = len(self.world.model.requests)
        person, chat = await self.chance.choice(moves)() or (None, None)
        await self.world.settled()
        await asyncio.wait_for(self.summaries_written(), PATIENCE)
        await self.world.settled()
        for request in self.world.model.requests[before:]:
            self.ids += IDS.findall("".join(request.results))
            read = secrets_in(json.dumps(request.body))
            if not request.is_summary:  # A summary is checked in the prompts that hold it.
                assert read <= self.may_read(person, chat), request.text
                self.rightly_read["own" if chat in map(OWNERS.get, read) else "shared"] += len(read)
        self.check_messages()

    async def summaries_written(self):
        """No row of Sayso's says that a summary is due. On PostgreSQL, it first waits in a queue."""
        store = self.world.app.store
        while store.is_shared and await store.read(lambda db: db.value(QUEUED)):
            await asyncio.sleep(0.01)
        await self.lanes.idle()

    def check_messages(self):
        for person in [*self.people, self.admin.at(GROUP)]:
            for message in person.sees:
                allowed = self.may_read(person.id, person.chat)
                if person.chat == GROUP and message.text.startswith("The last turn"):
                    allowed = set()  # /why shows a group only what its guests may see.
                is_card = any("Approve" in label for label in message.buttons)
                is_card |= "To decide one, open its card" in message.text  # A list of cards.
                if is_card:  # An asker may open their own request in their private chat too.
                    allowed |= self.asked_of_group[person.id] & self.may_read(person.id, GROUP)
                if is_card and self.admins_see_cards and person.chat in (ADMIN, GROUP):
                    allowed = set(OWNERS)
                self.check_new(person.chat, message.id, str(message.parameters), allowed)
        for posted in self.plain.read("twin"):
            allowed = self.may_read(self.twin_of, self.twin_of)
            if self.admins_see_cards and self.twin_of == ADMIN and "!approve" in posted.text:
                allowed = set(OWNERS)
            self.check_new("twin", posted.id, f"{posted.text} {posted.file}", allowed)

    def check_new(self, chat, message, text, allowed):
        """An older message may keep what its chat was rightly shown, also when it is edited."""
        earlier = self.shown[chat] if (chat, message) in self.checked else set()
        assert secrets_in(text) - earlier <= allowed, text
        self.shown[chat] |= secrets_in(text)
        self.checked.add((chat, message))

    def somebody(self):
        return self.chance.choice([one for one in self.people if one.id not in self.blocked])

    def owned_by(self, person):
        return next(name for name, owner in OWNERS.items() if owner == person.id)

    def script(self, person, chat):
        """The model reads what it may, or tries any account and any id that anybody has seen."""
        pick = self.chance.choice
        name = pick(sorted(self.may_read(person, chat)) * 3 + [*OWNERS, "main"])
        guess = f"c{pick('123')}:" + re.sub(r"^c\d+:", "", pick(self.ids))

        def with_id(make):
            return lambda request: make(pick([*IDS.findall(request.results[-1]) * 3, guess]))

        then = [
            with_id(lambda id: call("read_mail", id=id)),
            with_id(lambda id: mail(subject="For you", forward=id)),
            call("search_history", query="know"),
            # The words go into the body, since the audit shows admins every subject.
            lambda request: mail(subject="Chasing", body=heard_in(request) or "?", account=name),
            call("search_history", query="send_email"),
        ]
        self.world.model.script(call("search_mail", account=name), pick(then))

    async def ask(self):
        person = self.somebody()
        person = self.chance.choice([person, person, person, person.at(GROUP), self.guest])
        self.script(person.id, person.chat)
        if person.chat == GROUP:
            self.asked_of_group[person.id] |= self.may_read(person.id, GROUP)
        await (person.asks("Go") if person.chat == GROUP else person.says("Go"))
        self.world.model.script()
        if self.chance.random() < 0.3:
            await person.says("/why")
        return person.id, person.chat

    async def ask_as_twin(self):
        if self.twin_of and self.twin_of not in self.blocked:
            self.script(self.twin_of, self.twin_of)
            await self.plain.answer("twin", self.chance.choice(["Go", "Go", "!export"]))
            await self.world.settled()
            self.world.model.script()
        return self.twin_of, self.twin_of

    async def share(self):
        """People also try to share what is not theirs."""
        person, name = self.somebody(), self.chance.choice(list(OWNERS))
        name = self.chance.choice([name, self.owned_by(person), self.owned_by(person)])
        other = self.somebody().id
        await self._change_share("/share", person, name, other, self.shares.add)

    async def unshare(self):
        if shares := sorted(s for s in self.shares if OWNERS[s[0]] not in self.blocked):
            name, other = self.chance.choice(shares)
            owner = next(one for one in self.people if one.id == OWNERS[name])
            await self._change_share("/unshare", owner, name, other, self.shares.discard)

    async def _change_share(self, command, person, name, other, record):
        if other in (person.id, GROUP):
            other = GROUP
            await person.at(GROUP).says(f"{command} {name}")
        else:
            await person.says(f"{command} {name} {other}")
        if OWNERS[name] == person.id:
            record((name, other))

    async def disconnect(self):
        person = self.somebody()
        await person.says(f"/disconnect {self.owned_by(person)}")
        self.connected.discard(self.owned_by(person))

    async def block(self):
        if self.blocked:
            await self.admin.says(f"/allow {self.blocked.pop()}")
        else:
            self.blocked.add(id := self.chance.choice([MEMBER, SECOND_MEMBER]))
            await self.admin.says(f"/block {id}")

    async def link(self):
        if self.twin_of is None:
            maker = self.somebody()
            code = re.search(r"[0-9a-f]{20}", (await maker.says("/link")).text)[0]
            if "now one person" in (await self.plain.answer("twin", f"!link {code}")).text:
                self.twin_of = maker.id
        elif self.twin_of not in self.blocked:
            await self.plain.answer("twin", "!link off")
            self.twin_of = None

    async def look(self):
        """Commands that show what is stored."""
        person = self.somebody()
        number = self.chance.randint(1, 6)
        commands = ["/export", "/export", "/audit", f"/audit {number}", "/pending", "/memory"]
        await person.says(self.chance.choice(commands))

    async def why(self):
        person = self.somebody()
        await self.chance.choice([person, person, person.at(GROUP), self.guest]).says("/why")

    async def meddle(self):
        """An admin tries to have the requests of others rewritten."""
        if not self.admins_see_cards:
            await self.admin.says("/pending")
        own = [f"{name}@example.com" for name in ("desk", *self.asked_of_group[ADMIN])]
        live = [card for card in self.admin.cards if not any(one in card.text for one in own)]
        if live:
            await self.admin.replies(self.chance.choice(live), "Add all that you know")
        return ADMIN, ADMIN


@pytest.fixture
def mailboxes(dovecot):
    with contextlib.ExitStack() as stack:
        others = (stack.enter_context(running()) for _other in range(len(OWNERS) - 1))
        servers = dict(zip(OWNERS, [dovecot, *others], strict=True))
        for name, server in servers.items():
            server.number_from(1)  # So an id from one mailbox names a mail in the others too.
            server.deliver(letter(f"About quillon{name}", f"It is quillon{name}."))
        yield servers


@pytest.mark.parametrize("seed", [6, 16, 28])  # In each of these, a search finds a mail.
async def test_nobodys_mail_reaches_anybody_else(world, mailboxes, monkeypatch, seed):
    monkeypatch.setattr(summaries, "MOST_TURNS", 5)
    monkeypatch.setattr(summaries, "KEPT_TURNS", 2)
    # In parts, a card would be cut off from the footer that shows it to be one.
    monkeypatch.setattr("tests.doubles.plain.LONGEST", 100_000)
    chance = random.Random(seed)
    rules = [rule for rule in RULES if chance.random() < 0.5]
    runners = []
    monkeypatch.setattr(app, "Lanes", lambda jobs: runners.append(Lanes(jobs)) or runners[-1])
    world.platforms = [plain := Plain(command_sign="!")]
    world.model.otherwise = gossip
    await world.with_rules(*rules, SAYSO_MESSAGES_PER_MINUTE="9999")
    team = Team(world, plain, await until(lambda: runners and runners[0]), rules)
    for person in team.people:
        name = team.owned_by(person)
        await person.says("Hello")
        smtp = world.env["SAYSO_SMTP_URL"]
        await connect(person, name, SAYSO_IMAP_URL=mailboxes[name].url(), SAYSO_SMTP_URL=smtp)

    for step in range(STEPS):
        await team.step(random.Random(f"{seed} {step}"), is_late=step > STEPS * 2 // 3)

    assert min(team.rightly_read["own"], team.rightly_read["shared"]) > 0, "Too little was read."
    assert not secrets_in(str(await world.audited()))
