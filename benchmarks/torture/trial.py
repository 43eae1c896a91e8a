"""The rounds: start Sayso, let the actors use it for a moment, and kill it."""

import asyncio
import contextlib
import random
import sys
import time
from collections import Counter

import psutil
from sqlalchemy import func, select

import tests.world
from benchmarks import common
from benchmarks.torture import faults, process
from benchmarks.torture.ledger import ORDER, Ledger, Records
from storage import hook_deliveries, tables
from storage.values import CallState
from tests.console.visitors import Console
from tests.doubles.model import say
from tests.servers.mail_host import hosting
from tests.world import until

MEAN_LIFE = 0.7  # Seconds of Sayso's CPU time in a usual life. Its start takes about half of that.


async def torture(cast, kills, seed, life=MEAN_LIFE):
    """Return the figures, and a sentence for each time that a promise was broken."""
    budgets = {"SAYSO_DAILY_TOKENS": "1000000000"}
    async with common.world(**budgets) as world, contextlib.AsyncExitStack() as stack:
        trial = Trial(world, stack, cast, seed)
        stack.push_async_callback(world.kill)  # Sayso stops before its servers do.
        await trial.run(kills, life)
        return trial.figures, await trial.check()


class Trial:
    def __init__(self, world, stack, cast, seed):
        self.world, self.random = world, random.Random(seed)
        self.ledger, self.figures, self.faults = Ledger(), Counter(), faults.Faults(self.random)
        self.console = Console(world, stack)
        self.mail_host = stack.enter_context(hosting([f"user-{n}" for n in range(len(cast))]))
        self.actors = [kind(self, number) for number, kind in enumerate(cast)]
        self._by_chat = {actor.person.chat: actor for actor in self.actors}
        self._is_over = asyncio.Event()
        world.env["SAYSO_MEMBERS"] = ",".join(map(str, self._by_chat))
        world.model.otherwise = self._answer
        world.telegram.around, world.telegram.on_sent = self.faults.telegram, self._deliver
        self.faults.spoil(world.mailbox)

    async def _answer(self, request):
        """The model leaves each order to the actor who gave it."""
        self.world.model.requests.clear()
        self.ledger.note_prompt(str(request.messages))
        if failure := await self.faults.model():
            return failure
        if request.is_summary or not (orders := ORDER.findall(request.asked)):
            return say("Noted.")
        actor = self.ledger.owners[order := orders[-1]]
        if request.messages[-1]["role"] == "tool":
            return actor.report(order, request.results[-1])
        return actor.obey(order)

    def _deliver(self, message):
        if actor := self._by_chat.get(message.chat):
            actor.receive(message)

    async def run(self, kills, life):
        for actor in self.actors:
            await actor.prepare()
        await self.console.start()
        for actor in self.actors:
            await actor.set_up()
        await self.world.kill()

        self.faults.rate, began = faults.RATE, time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for actor in self.actors:
                tasks.create_task(self._keep_acting(actor))
            for done in range(1, kills + 1):
                await self._live_and_die(life)
                if done % 50 == 0:
                    print(f"{done} kills in {time.monotonic() - began:.0f} s", file=sys.stderr)
            self.figures["Seconds of killing"] = time.monotonic() - began
            self.faults.rate = 0
            self._is_over.set()
            await self.console.start()  # Those who are still retrying need it to finish.
        for actor in self.actors:
            await actor.finish()
        await self.come_to_rest()

    async def _keep_acting(self, actor):
        while not self._is_over.is_set():
            await actor.act()
            with contextlib.suppress(TimeoutError):
                pause = self.random.expovariate(1 / actor.pause)
                await asyncio.wait_for(self._is_over.wait(), pause)

    async def _live_and_die(self, life):
        """A life is counted in Sayso's CPU time, so a busy machine gets as much work done in it."""
        telegram = self.world.telegram
        telegram.calls.clear()
        # One life in twenty is long enough for the slowest work, such as starting a worker.
        seconds = self.random.triangular(0, 2 * life) * (4 if self.random.random() < 0.05 else 1)
        sayso = process.start(self.world.env)
        clock = psutil.Process(sayso.pid).cpu_times
        try:
            await until(lambda: not sayso.is_alive() or sum(clock()[:2]) > seconds, 600, 0.02)
            await asyncio.sleep(self.random.uniform(0, 0.03))  # It may also die while it waits.
            assert sayso.is_alive(), "Sayso ended by itself."
        finally:
            sayso.kill()
        self.figures["Kills"] += 1
        self.figures.update(f"Kills during a request to {name}" for name in +self.faults.in_flight)
        await until(lambda: not sayso.is_alive() and not telegram.polls)
        sayso.close()

    async def eventually(self, has_happened):
        """Wait for a state. If it never comes, the checks will say what is missing."""
        deadline = time.monotonic() + tests.world.PATIENCE
        while not await has_happened() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    async def come_to_rest(self):
        async def is_at_rest():
            await self.world.settled()
            return not await self.world.app.store.read(_has_work_for_later)

        await self.eventually(is_at_rest)
        await self.world.settled()

    async def check(self):
        records = await self.world.app.store.read(Records.read)
        servers = {id(actor.sent_mail): actor.sent_mail for actor in self.actors}.values()
        broken = [*self.ledger.check_mails(servers, records, self.figures)]
        for actor in self.actors:
            await actor.look_back()
            broken += [f"{actor}: {words}" for words in actor.check(records)]
        for message in self.world.telegram.sent:
            every_version = "\n".join([*message.versions, message.text, *message.buttons])
            self.ledger.note_shown(self._by_chat.get(message.chat), every_version, "the chat")
        return [*broken, *sorted(self.ledger.leaks), *self.world.model.refused]


def _has_work_for_later(db):
    calls, reminders = tables.calls.c, tables.reminders.c
    return (
        hook_deliveries.counts(db)
        or db.value(select(func.count()).where(calls.state == CallState.SCHEDULED))
        or db.value(select(func.count()).where(reminders.due_at < db.now + 60))
    )
