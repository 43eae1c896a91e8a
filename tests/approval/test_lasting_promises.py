"""Random calls for later, batches and runs of a task, among restarts, pauses, demotions and rules.

The test keeps its own account of which yeses still hold, and holds each parcel against it.
"""

import asyncio
import random
import re
from dataclasses import dataclass, field

import pytest

from tests.doubles.model import together
from tests.doubles.post import DAY, HOUR, KIM, LEE, Post, parcel

WEIGHTS = {"for_later": 3, "for_many": 3, "run_task": 4, "press": 8, "wait": 3, "restart": 1}
WEIGHTS |= {"revoke": 0.5, "pause": 1, "demote": 1, "tighten": 1}
# What each walk must see, and a move that can bring it about.
MUST_OCCUR = {
    "it went later, after a restart": "for_later",
    "it was cancelled": "for_later",
    "it was missed": "for_later",
    "pause stopped it": "pause",
    "demote stopped it": "demote",
    "tighten stopped it": "tighten",
    "a batch went": "for_many",
    "a failure held back the rest": "for_many",
    "a standing yes acted, after a restart": "run_task",
    "a standing yes did not cover it": "outgrow",
    "a standing yes had no room for one more": "outgrow",
    "a standing yes was revoked": "revoke",
}


@dataclass
class Item:
    name: str
    to: str
    at: int | None
    answer: list  # The items of the same answer, itself among them.
    needs_admin: bool
    starts: int  # How often the bot had started when its yes was given.
    yes: set = field(default_factory=set)
    by_standing: bool = False
    is_over: bool = False


class Walk:
    def __init__(self, world, member, admin, seed):
        self.world, self.member, self.admin = world, member, admin
        self.post, self.random = Post(world), random.Random(seed)
        self.paused = self.demoted = self.strict = False
        self.items, self.starts, self.occurred = {}, 0, set()
        self.standing = {}  # By destination: its giver, its calls a run, and the starts till then.

    async def restart(self):
        self.starts += 1
        await self.world.with_rules(*['tool = "post"; decide = "admin"'] * self.strict)
        await self.world.settled()

    def answer(self, count, to=KIM, at=None, bad=None):
        made = []
        for place in range(count):
            name = f"box{len(self.items)}{'bad' if place == bad else 'ok'}"
            made.append(Item(name, to, at, made, self.strict, self.starts))
            self.items[name] = made[-1]
        return made, [parcel(item.name, to, at) for item in made]

    async def ask(self, *shape, **more):
        _made, replies = self.answer(*shape, **more)
        self.world.model.script(together(*replies))
        await self.member.says(f"Post to {KIM}")
        self.world.model.script()

    async def for_later(self):
        await self.ask(self.random.choice([1, 1, 4]), at=self.post.now + HOUR)
        await self.press("Approve")
        for move in self.random.sample([self.restart, self.press, self.wait], 2):
            await move()

    async def for_many(self):
        await self.ask(self.random.randint(4, 5), bad=self.random.choice([None, 0, 1, 2]))
        await self.press("Approve")

    async def run_task(self, to=None, count=None):
        if self.demoted:  # That would end the task.
            return
        to = to or self.random.choice([KIM, KIM, LEE])
        made, replies = self.answer(count or self.random.choice([1, 1, 2, 3]), to)
        giver, most, starts = self.standing.get(to, (None, 0, 0))
        covered = [item for item in made[:most] if self.entitled(giver, item)]
        for item in covered:
            item.yes, item.by_standing, item.starts = {giver}, True, starts
        await self.post.run_task(*replies)
        self.check()
        assert self.paused or all(item.is_over for item in covered), "a standing yes did not act"
        self.note("a standing yes did not cover it", self.standing and not covered)
        self.note("a standing yes had no room for one more", 0 < len(covered) < len(made))
        if not covered and self.random.random() < 0.7:
            await self.press("Always")

    def entitled(self, person, item):
        return person is self.admin or not (self.demoted or self.strict or item.needs_admin)

    async def press(self, word=None):
        """The latest button with this word, or else any recent one."""
        live = [
            (card, label)
            for card in self.member.sees
            for label in card.buttons
            if re.search(word or "Approve|Always|Deny|Cancel", label)
        ]
        if not live:
            return
        card, label = live[-1] if word else self.random.choice(live[-6:])
        person = self.random.choice([self.member, self.member, self.admin])
        shown = [self.items[name] for name in re.findall(r"box\w+", card.text)]
        shown = [i for i in (shown[0].answer if " all" in label else shown) if not i.is_over]
        if "Cancel" in label or "Deny" in label:
            await person.taps(card, label)
            if person is self.admin or not self.demoted:
                for item in shown:
                    item.is_over = "Cancel" in label or not item.yes
                self.note("it was cancelled", "Cancel" in label)
            return
        for item in shown:
            if self.entitled(person, item) and not self.paused:
                item.yes, item.starts = item.yes | {person}, self.starts
        if "Always" in label:
            if "standing yes" in await person.taps(card, label):
                self.standing[shown[0].to] = person, len(shown[0].answer), self.starts
        else:
            data = card.button(label)
            for _ in range(self.random.choice([1, 2])):
                person.presses(card, data=data)
            if self.random.random() < 0.15:
                await asyncio.sleep(self.random.uniform(0, 0.03))
                await self.restart()
            await self.world.settled()
        self.check()

    def due_within(self, seconds):
        waiting = (i for i in self.items.values() if i.at and i.yes and not i.is_over)
        return [item for item in waiting if 0 < item.at - self.post.now < seconds]

    async def wait(self, seconds=None):
        seconds = seconds or self.random.choice([2 * HOUR, 2 * HOUR, 2 * DAY])
        for item in self.due_within(seconds - DAY):
            item.yes = set()
            self.occurred.add("it was missed")
        await self.post.wait(seconds)
        self.check()

    async def revoke(self, to=None, count=None):
        listed = (await self.admin.says("/standing")).text
        for number in re.findall(r"^(\d+)\. Task", listed, re.MULTILINE):
            await self.admin.says(f"/standing revoke {number}")
        self.note("a standing yes was revoked", self.standing)
        self.standing = {}
        await self.run_task(to, count)

    async def outgrow(self):
        """By chance alone, the standing yeses may be so wide that they cover every run."""
        await self.revoke(KIM, 1)
        await self.run_task(KIM, 2)
        await self.run_task(LEE)

    async def while_stopped(self, name, switch):
        await self.ask(1, at=self.post.now + HOUR)
        await self.press("Approve")
        due = self.due_within(2 * HOUR)
        await switch(True)
        await self.wait(2 * HOUR)
        self.note(f"{name} stopped it", any(not item.is_over for item in due))
        await self.random.choice([self.run_task, self.press, self.restart])()
        self.check()
        await switch(False)

    async def pause(self):
        async def switch(on):
            await self.admin.says("/pause" if on else "/resume")
            self.paused = on

        await self.while_stopped("pause", switch)

    async def demote(self):
        async def switch(on):
            await self.admin.says("/demote 11" if on else "/allow 11")
            self.demoted = on

        await self.while_stopped("demote", switch)

    async def tighten(self):
        async def switch(on):
            self.strict = on
            await self.restart()

        await self.while_stopped("tighten", switch)

    def note(self, event, happened):
        if happened:
            self.occurred.add(event)

    def check(self):
        while self.post.refused:
            failed = self.items[self.post.refused.pop()]
            failed.is_over = True
            for item in failed.answer[failed.answer.index(failed) + 1 :]:
                self.note("a failure held back the rest", item.yes)
                item.yes = set()
        while self.post.sent:
            item = self.items[self.post.sent.pop(0)]
            assert not item.is_over, "it acted twice, or after a no"
            assert not self.paused
            assert not self.demoted
            assert any(self.entitled(person, item) for person in item.yes), "it had no yes"
            assert self.post.now >= (item.at or 0), "it was early"
            assert not {i.name for i in item.answer[: item.answer.index(item)]} & {*self.post.sent}
            item.is_over, restarted = True, item.starts < self.starts
            self.note("it went later, after a restart", item.at and restarted)
            self.note("a standing yes acted, after a restart", item.by_standing and restarted)
            self.note("a batch went", item.answer.index(item) >= 3)


@pytest.mark.parametrize("seed", range(2))
async def test_a_yes_that_lasts_covers_only_what_it_was_given_for(world, member, admin, seed):
    walk = Walk(world, member, admin, seed)
    await walk.restart()
    await walk.post.add_task(member)
    for count in range(200):
        missing = [move for event, move in MUST_OCCUR.items() if event not in walk.occurred]
        if count >= 30 and not missing:
            break
        (move,) = walk.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if missing and walk.random.random() < min(count / 30, 0.7):
            move = walk.random.choice(missing)  # The walk leans ever more to what it has not seen.
        await getattr(walk, move)()
        walk.check()
    assert walk.occurred == set(MUST_OCCUR)
