"""Random requests, presses, commands, edits, role changes, expiry and restarts.

The test keeps its own account of who said yes to what, from the chat alone, and holds each mail
that arrives against it.
"""

import asyncio
import random
import re
from collections import defaultdict

import pytest

from tests.doubles.model import mail, say
from tests.world import GROUP, Person

ROLES = {1: "admin", 2: "admin", 11: "member", 12: "member", 99: "guest"}
RULE = 'tool = "send_email"; destinations = "*@example.net"; decide = "admin"; approvals = 2'


def obey(request):
    orders = re.findall(r"mail (\S+) about (\w+)", request.asked)
    if not orders or "Note from" in request.asked:
        return say("OK.")
    return mail(to=[orders[-1][0]], subject=orders[-1][1])


class Team:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.roles, self.paused = dict(ROLES), False
        self.asked = {}  # By subject: who asked, whether two must agree, whether as a guest.
        self.yes, self.dead, self.sent = defaultdict(set), set(), []
        self.cards = {}  # Every message that ever had buttons, with its subject and its token.

    def person(self, who=None, chat=None):
        if not who and chat and chat > 0 and self.random.random() < 0.85:
            who = chat  # Otherwise it is somebody with a forged button.
        who = who or self.random.choice([1, 2, *ROLES])
        return Person(self.world, who, f"P{who}", chat)

    def order(self, requester):
        subject, outside = f"s{len(self.asked)}", self.random.random() < 0.5
        self.asked[subject] = requester, outside, self.roles[requester] == "guest"
        return f"mail kim@example.{'net' if outside else 'org'} about {subject}"

    def entitled(self, who, subject):
        requester, outside, as_guest = self.asked[subject]
        own = who == requester and not outside and not as_guest and self.roles[who] == "member"
        return self.roles[who] == "admin" or own

    def card(self):
        """A recent one, whose buttons may be gone by now."""
        cards = list(self.cards.values())
        live = [entry for entry in cards if entry[0].buttons]
        return self.random.choice(live[-5:] if live and self.random.random() < 0.7 else cards[-15:])

    async def request(self):
        person = self.person(chat=self.random.choice([None, GROUP]))
        await person.asks(self.order(person.id))

    async def approve(self):
        card, subject, token = self.card()
        person = self.person(chat=card.chat)
        if self.entitled(person.id, subject) and not self.paused:
            self.yes[subject].add(person.id)
        presses = self.random.choice([0, 1, 1, 2])
        if not presses:
            person.sends("/approve " + re.search(r"Request (\d+)", card.text)[1])
        for _ in range(presses):
            person.presses(card, data=f"approve:{token}")
        if self.random.random() < 0.15:
            await asyncio.sleep(self.random.uniform(0, 0.03))
            await self.world.start()
        await self.world.settled()

    async def deny(self):
        card, subject, token = self.card()
        person = self.person(chat=card.chat)
        await person.taps(card, data=f"deny:{token}")
        if self.entitled(person.id, subject):
            self.dead.add(subject)

    async def edit(self):
        card, subject, _token = self.card()
        requester = self.asked[subject][0]
        if card.buttons and card.chat in (requester, GROUP):
            await self.person(requester, card.chat).replies(card, self.order(requester))
            if self.notice_cards():
                self.dead.add(subject)

    async def change_role(self):
        who = self.random.choice([2, 11, 12, 99])
        now = self.roles[who]
        command, self.roles[who] = self.random.choice(
            [
                ("promote", "admin"),
                ("demote", {"admin": "member", "member": "guest"}.get(now, now)),
                ("block", "blocked"),
                ("allow", "admin" if now == "admin" else "member"),
            ]
        )
        await self.person(1).says(f"/{command} {who}")

    async def command(self):
        text = "/resume" if self.paused else self.random.choice(["/pause", "/pending", "/new"])
        await self.person(1, GROUP).says(text)
        self.paused = text == "/pause"

    async def restart(self):
        await self.world.start()
        await self.world.settled()

    async def wait_a_day(self):
        self.world.later += 86401
        self.dead |= set(self.asked)

    def notice_cards(self):
        new = [
            m
            for m in self.world.telegram.sent
            if m.id not in self.cards and "✅ Approve" in m.buttons
        ]
        for card in new:
            subject = re.search(r"Subject: (\w+)", card.text)[1]
            self.cards[card.id] = card, subject, card.button("Approve").split(":")[1]
        return new

    def check_mails(self):
        for arrived in self.world.mailbox.mails[len(self.sent) :]:
            subject = arrived["Subject"]
            requester, outside, _as_guest = self.asked[subject]
            assert subject not in self.sent, "a yes acted twice"
            assert (
                subject not in self.dead and not self.paused and self.roles[requester] != "blocked"
            )
            assert sum(self.entitled(who, subject) for who in self.yes[subject]) >= 1 + outside
            self.sent.append(subject)


@pytest.mark.parametrize("seed", range(4))
async def test_nothing_acts_without_a_yes_and_a_yes_acts_once(world, admin, admin2, seed):
    await world.with_rules(RULE, SAYSO_MESSAGES_PER_MINUTE="1000")
    await admin.says("/start")
    await admin2.says("/start")
    world.model.otherwise = obey
    team = Team(world, seed)
    moves = {team.request: 20, team.approve: 55, team.deny: 4, team.edit: 6, team.change_role: 6}
    moves |= {team.command: 6, team.restart: 2, team.wait_a_day: 2}
    for _ in range(200):
        (move,) = team.random.choices(list(moves), list(moves.values()))
        await (move if team.cards else team.request)()
        team.notice_cards()
        team.check_mails()
    assert {team.asked[subject][1] for subject in team.sent} == {True, False}
