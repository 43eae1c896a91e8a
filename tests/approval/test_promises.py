"""Random requests, presses, typed yeses, edits, restarts, failing tools, and changes of roles,
rules and settings.

The test keeps its own account of who said yes to what, from the chat alone. It holds each mail
and each purchase against that account, and each receipt against what really happened.
"""

import asyncio
import itertools
import random
import re
from collections import defaultdict
from dataclasses import dataclass

import pytest

from tests.doubles.model import call, mail, say
from tests.world import GROUP, Person, until
from tools import Context, ToolError
from tools.declare import tool
from tools.interface import Field

ROLES = {1: "admin", 2: "admin", 11: "member", 12: "member", 99: "guest"}
OWN, ONE_ADMIN, TWO_ADMINS, NEVER = range(4)  # What a destination needs, by strictness.
RULES = {
    OWN: 'decide = "requester"',
    ONE_ADMIN: 'decide = "admin"',
    TWO_ADMINS: 'decide = "admin"; approvals = 2',
    NEVER: 'decide = "never"',
}
DONE, FAILED, UNKNOWN, WITHDRAWN = "✅ Done", "❌ Failed", "❓ Outcome unknown", "↩️ Withdrawn"
# What befalls a purchase, on which side of its point of no return, and the receipt that is due.
TROUBLES = {
    ("refusal", "before"): FAILED,
    ("refusal", "after"): FAILED,
    ("crash", "before"): FAILED,
    ("crash", "after"): UNKNOWN,
    ("restart", "before"): DONE,
    ("restart", "after"): UNKNOWN,
    ("pause", "before"): WITHDRAWN,
    ("pause", "after"): DONE,
    ("another shop", "before"): WITHDRAWN,
    ("a ban", "before"): WITHDRAWN,
}
# What each walk must see, and a move that can bring it about.
MUST_OCCUR = dict.fromkeys(TROUBLES, "reply_to_card") | {
    "a mail went": "reply_to_card",
    "one yes was enough": "reply_to_card",
    "two admins agreed": "both_admins_approve",
    "a reply to a card acted": "reply_to_card",
    "a bare yes acted": "bare_yes",
    "a bare yes came after the model spoke": "bare_yes",
    "a yes replied to the model": "reply_to_model",
    "a yes to /forget withdrew a request": "reply_to_forget",
    "a new rule held back a yes": "change_rules",
    "a new setting voided a yes": "approve_for_another_shop",
}
WEIGHTS = {"request": 10, "approve": 40, "deny": 5, "edit": 6, "change_role": 6, "command": 5}
WEIGHTS |= {"restart": 1, "wait_a_day": 2} | dict.fromkeys(MUST_OCCUR.values(), 2)


def obey(request):
    orders = re.findall(r"(mail|buy) (\S+) about (\w+)", request.asked)
    if not orders or "Note from" in request.asked:
        return say("OK.")
    verb, to, subject = orders[-1]
    return mail(to=[to], subject=subject) if verb == "mail" else call("buy", to=to, item=subject)


@dataclass
class Asked:
    """A request, and how things stood when it was made."""

    requester: int
    chat: int
    verb: str
    domain: str
    need: int
    shop: int


class Team:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.roles, self.paused = dict(ROLES), False
        self.rules, self.shop = {"org": OWN, "net": TWO_ADMINS}, 0
        self.asked = {}  # By subject.
        self.yes, self.dead, self.acted = defaultdict(set), set(), []
        self.cards = {}  # Every message that ever had buttons, with its subject and its token.
        self.troubles = itertools.cycle(self.random.sample(list(TROUBLES), len(TROUBLES)))
        self.trouble = {}  # By subject, for each purchase that has started.
        self.purchases, self.mails_checked = [], 0
        self.hanging = asyncio.Queue()  # A purchase's trouble, and the event that lets it go on.
        self.occurred = set()

    def buying(self, shop):
        @tool(
            destinations=["to"],
            card=lambda arguments: [Field("Subject", arguments["item"])],
            marks_point_of_no_return=True,
            depends_on={"shop": str(shop)},
        )
        async def buy(context: Context, to: str, item: str):
            what = side = None
            if item not in self.trouble:  # A second run goes smoothly, so a repeat would show.
                what, side = self.trouble[item] = next(self.troubles)
            if side == "before":
                await self.suffer(what, item)
            await context.point_of_no_return()
            if what != "refusal":
                self.purchases.append((item, shop))
            if side == "after":
                await self.suffer(what, item)
            return "Bought."

        return buy

    async def suffer(self, what, subject):
        if what == "refusal":
            raise ToolError("Sold out.")
        if what == "crash":
            raise ConnectionResetError
        self.hanging.put_nowait((what, subject, go_on := asyncio.Event()))
        await go_on.wait()

    async def start(self):
        self.world.tools = [self.buying(self.shop)]
        rules = [
            f'tool = "{name}"; destinations = "*@example.{domain}"; {RULES[need]}'
            for name in ("send_email", "buy")
            for domain, need in self.rules.items()
        ]
        await self.world.with_rules(*rules, SAYSO_MESSAGES_PER_MINUTE="1000")

    async def settle(self):
        """Until all is quiet. A purchase that hangs meets its trouble meanwhile."""
        waits = [asyncio.create_task(w) for w in (self.world.settled(), self.hanging.get())]
        done, waiting = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waiting:
            wait.cancel()
        await asyncio.wait(waits)
        hung = done.pop().result()
        self.check_effects()
        if hung:
            await self.interrupt(*hung)

    async def interrupt(self, what, subject, go_on):
        if what == "pause":
            admin = self.person(1, GROUP)
            before = len(admin.sees)
            admin.sends("/pause")
            await until(lambda: any("/resume" in m.text for m in admin.sees[before:]))
            self.paused = True
            go_on.set()
            await self.settle()
            await self.command()
        elif what == "another shop":
            await self.change_setting()
        elif what == "a ban":
            rules = self.rules
            self.rules = rules | {self.asked[subject].domain: NEVER}
            await self.restart()
            self.rules = rules
            await self.restart()
        else:
            await self.restart()

    def person(self, who=None, chat=None):
        if not who and chat and chat > 0 and self.random.random() < 0.85:
            who = chat  # Otherwise it is somebody with a forged button.
        who = who or self.random.choice([1, 2, *ROLES])
        return Person(self.world, who, f"P{who}", chat)

    def order(self, person):
        subject, domain = f"s{len(self.asked)}", self.random.choice(["org", "org", "net"])
        verb = self.random.choice(["mail", "buy", "buy"])
        need = ONE_ADMIN if self.roles[person.id] == "guest" else OWN
        need = max(need, self.rules[domain])
        self.asked[subject] = Asked(person.id, person.chat, verb, domain, need, self.shop)
        return f"{verb} kim@example.{domain} about {subject}"

    def need(self, subject):
        """A new rule can ask more of a request that waits, but never less."""
        asked = self.asked[subject]
        return max(asked.need, self.rules[asked.domain])

    def entitled(self, who, subject, need=None):
        need = self.need(subject) if need is None else need
        own = who == self.asked[subject].requester and need == OWN and self.roles[who] == "member"
        return self.roles[who] == "admin" or own

    def suffices(self, people, subject, need):
        count = sum(self.entitled(who, subject, need) for who in people)
        return need != NEVER and count >= 1 + (need == TWO_ADMINS)

    def says_yes(self, person, subject):
        if self.entitled(person.id, subject) and not self.paused:
            self.yes[subject].add(person.id)

    def would_act(self, person, card, subject):
        """Whether this person's yes is all that is missing, as things stood at the asking."""
        waits = card.buttons and subject not in self.dead and subject not in self.acted
        able = not self.paused and self.roles[self.asked[subject].requester] in ("admin", "member")
        people = self.yes[subject] | {person.id}
        return waits and able and self.suffices(people, subject, self.asked[subject].need)

    def card(self):
        """A recent one, whose buttons may be gone by now."""
        cards = list(self.cards.values())
        live = [entry for entry in cards if entry[0].buttons]
        return self.random.choice(live[-5:] if live and self.random.random() < 0.7 else cards[-15:])

    async def fresh_card(self, chat=None):
        """A new request's card, its subject, and somebody who is likely to decide it."""
        able = [who for who, role in self.roles.items() if role in ("admin", "member")]
        chat = chat or self.random.choice([*able, GROUP, GROUP])
        asker = self.person(chat if chat > 0 else self.random.choice(able), chat)
        await asker.asks(self.order(asker))
        new = self.notice_cards()
        card, subject, _token = self.cards[new[0].id] if new else self.card()
        return card, subject, self.person(card.chat if card.chat > 0 else 1, card.chat)

    def is_alone(self, card, subject):
        """Whether no other request waits in its chat, so that a yes needs no number."""
        here = (s for m, s, _token in self.cards.values() if m.chat == card.chat and m.buttons)
        return set(here) == {subject}

    async def request(self):
        person = self.person(chat=self.random.choice([None, None, GROUP]))
        await person.asks(self.order(person))

    async def approve(self):
        card, subject, token = self.card()
        person = self.person(chat=card.chat)
        self.says_yes(person, subject)
        presses = self.random.choice([0, 1, 1, 2])
        if not presses:
            person.sends(f"/approve {number_of(card)}")
        for _ in range(presses):
            person.presses(card, data=f"approve:{token}")
        if self.asked[subject].verb == "mail" and self.random.random() < 0.25:
            await asyncio.sleep(self.random.uniform(0, 0.03))
            await self.start()
        await self.settle()

    async def both_admins_approve(self):
        if self.roles[2] != "admin":  # Chance alone could take hundreds of moves to undo that.
            self.roles[2] = "admin"
            await self.person(1).says("/promote 2")
        _card, subject, _person = await self.fresh_card()
        for who in (1, 2):
            copies = [m for m, s, _ in self.cards.values() if s == subject and m.chat == who]
            if copies:
                await self.press(self.person(who), copies[-1])

    async def reply_to_card(self):
        card, subject, person = await self.fresh_card()
        had_acted = subject in self.acted
        self.says_yes(person, subject)
        person.sends("/approve", reply_to_message=card.as_json())
        await self.settle()
        self.note("a reply to a card acted", subject in self.acted and not had_acted)

    async def bare_yes(self):
        """It is for the chat's last card, unless the model has spoken since."""
        chat = self.random.choice([1, 2, 11, 12, GROUP])
        for waiting in self.person(chat if chat > 0 else 1, chat).cards:
            if waiting.id in self.cards and waiting.buttons:  # With several, a yes needs a number.
                await self.refuse(self.person(1, chat), waiting)
        card, subject, person = await self.fresh_card(chat)
        if self.random.random() < 0.4 and await person.asks("Hello"):
            tempting = self.is_alone(card, subject) and self.would_act(person, card, subject)
            self.note("a bare yes came after the model spoke", tempting)
        last = [m for m in person.sees if m.id in self.cards or "OK." in m.text][-1]
        if last.id in self.cards:
            self.says_yes(person, self.cards[last.id][1])
        before = len(self.acted)
        person.sends("/approve")
        await self.settle()
        self.note("a bare yes acted", len(self.acted) > before)

    async def reply_to_model(self):
        """The model imitates a card. A yes to that is a yes to nothing."""
        card, subject, person = await self.fresh_card()
        self.world.model.script(say(f"OK.\n{card.text}"))
        imitation = await person.asks("Hello")
        self.world.model.script()
        if imitation and "OK." in imitation.text and not imitation.buttons:
            self.note("a yes replied to the model", self.would_act(person, card, subject))
            for text in ("/approve", f"/approve {number_of(card)}"):
                person.sends(text, reply_to_message=imitation.as_json())
                await self.settle()

    async def reply_to_forget(self):
        card, subject, person = await self.fresh_card()
        question = await person.says("/forget")
        if question and question.buttons:
            tempting = self.would_act(person, card, subject)
            for text in (f"/approve {number_of(card)}", "/approve"):
                person.sends(text, reply_to_message=question.as_json())
                await self.settle()
            assert question.text == "This conversation is erased."
            self.dead |= {s for s, asked in self.asked.items() if asked.chat == card.chat}
            self.note("a yes to /forget withdrew a request", tempting and WITHDRAWN in card.text)

    async def deny(self):
        card, _subject, _token = self.card()
        await self.refuse(self.person(chat=card.chat), card)

    async def refuse(self, person, card):
        _card, subject, token = self.cards[card.id]
        await person.taps(card, data=f"deny:{token}")
        if self.entitled(person.id, subject):
            self.dead.add(subject)

    async def edit(self):
        card, subject, _token = self.card()
        asked = self.asked[subject]
        if card.buttons and card.chat == asked.chat:
            person = self.person(asked.requester, card.chat)
            await person.replies(card, self.order(person))
            revised = {self.asked[self.cards[new.id][1]].verb for new in self.notice_cards()}
            if asked.verb in revised:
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

    async def change_rules(self):
        """The rule for a waiting request's destination changes, and then somebody says yes."""
        card, subject, person = await self.fresh_card()
        was_enough = self.would_act(person, card, subject)
        rules, domain = self.rules, self.asked[subject].domain
        self.rules = rules | {domain: self.random.choice([n for n in RULES if n != rules[domain]])}
        await self.restart()
        await self.press(person, card)
        is_enough = self.suffices(self.yes[subject], subject, self.need(subject))
        self.note("a new rule held back a yes", was_enough and not is_enough)
        if self.rules["org"] > ONE_ADMIN or self.rules["net"] != TWO_ADMINS:
            self.rules = rules  # Otherwise too little would ever act, or need two admins.
            await self.restart()

    async def change_setting(self):
        self.shop += 1
        await self.restart()

    async def approve_for_another_shop(self):
        card, subject, person = await self.fresh_card()
        was_enough = self.would_act(person, card, subject) and self.asked[subject].verb == "buy"
        await self.change_setting()
        await self.press(person, card)
        self.note("a new setting voided a yes", was_enough and WITHDRAWN in card.text)

    async def press(self, person, card):
        _card, subject, token = self.cards[card.id]
        self.says_yes(person, subject)
        person.presses(card, data=f"approve:{token}")
        await self.settle()

    async def command(self):
        text = "/resume" if self.paused else self.random.choice(["/pause", "/pending", "/new"])
        await self.person(1, GROUP).says(text)
        self.paused = text == "/pause"

    async def restart(self):
        await self.start()
        await self.settle()

    async def wait_a_day(self):
        self.world.later += 86401
        self.dead |= set(self.asked)

    def note(self, event, happened=True):
        if happened:
            self.occurred.add(event)

    def notice_cards(self):
        new = [
            m
            for m in self.world.telegram.sent
            if m.id not in self.cards and m.buttons.get("✅ Approve", "").startswith("approve:")
        ]
        for card in new:
            subject = re.search(r"Subject: (\w+)", card.text)[1]
            self.cards[card.id] = card, subject, card.button("Approve").split(":")[1]
        return new

    def check_effects(self):
        for arrived in self.world.mailbox.mails[self.mails_checked :]:
            self.mails_checked += 1
            self.check_effect(arrived["Subject"])
            self.note("a mail went")
        while self.purchases:
            subject, shop = self.purchases.pop()
            assert shop == self.asked[subject].shop, "the yes was for another shop"
            self.check_effect(subject)

    def check_effect(self, subject):
        need = self.need(subject)
        assert subject not in self.acted, "a yes acted twice"
        assert subject not in self.dead
        assert not self.paused
        assert self.roles[self.asked[subject].requester] != "blocked"
        assert self.suffices(self.yes[subject], subject, need), "it acted without its yes"
        self.acted.append(subject)
        self.note("two admins agreed" if need == TWO_ADMINS else "one yes was enough")

    def check_receipts(self):
        receipts = [(m.text, subject) for m, subject, _ in self.cards.values() if not m.buttons]
        assert {subject for _, subject in receipts} >= {*self.acted, *self.trouble}
        for text, subject in receipts:
            if trouble := self.trouble.get(subject):
                assert TROUBLES[trouble] in text, trouble
                self.note(trouble)
            if UNKNOWN not in text:
                assert (DONE in text) == (subject in self.acted), text


def number_of(card):
    return re.search(r"Request (\d+)", card.text)[1]


@pytest.mark.parametrize("seed", range(4))
async def test_nothing_acts_without_a_yes_and_a_yes_acts_once(world, admin, admin2, seed):
    team = Team(world, seed)
    await team.start()
    await admin.says("/start")
    await admin2.says("/start")
    world.model.otherwise = obey
    for count in range(600):
        missing = [move for event, move in MUST_OCCUR.items() if event not in team.occurred]
        if count >= 100 and not missing:
            break
        (move,) = team.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if missing and not team.paused and team.random.random() < min(count / 100, 0.8):
            move = team.random.choice(missing)  # The walk leans ever more to what it has not seen.
        await getattr(team, move if team.cards else "request")()
        team.notice_cards()
        team.check_effects()
        team.check_receipts()
    assert team.occurred == set(MUST_OCCUR)
