"""One process among many: it takes jobs, and if it may, stands by to be the active one."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from bot.chat.events import Address
from bot.model import Progress
from bot.runtime import app as wiring
from bot.runtime.previews import Previews
from storage import Lane, Store, cluster, postgres
from storage.conversations import Conversation
from storage.ids import External, Place
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

Lead = Callable[[Callable[[Previews], None]], Coroutine[Any, Any, None]]

# A worker announces its progress this often if there is any, and at least that often. Work that has
# not been announced for longer counts as ended. All in seconds.
EVERY, AT_LEAST_EVERY, FORGOTTEN_AFTER = 0.1, 3.0, 10.0
LONGEST = 1200  # Characters of a preview. A notification holds 8,000 bytes.


def _stop_seconds() -> float:
    return wiring.STOP_SECONDS + wiring.IN_FLIGHT_SECONDS


async def serve(app: wiring.App, lead: Lead | None) -> None:
    async with asyncio.TaskGroup() as tasks:
        jobs = app.jobs(Announcer(app.store))

        async def run(lane: Lane, key: int) -> None:
            try:
                await jobs[lane](key)
            except Exception:
                log.exception("The job %s %d failed, and will be tried again.", lane, key)

        url, at_once = app.settings.store_url, app.settings.worker_jobs
        outage = cluster.Outage()
        tasks.create_task(cluster.take_jobs(url, run, at_once, _stop_seconds(), outage))
        while True:
            try:
                async with cluster.Line.open(url) as line:
                    outage.end()
                    await _attend(app, line, jobs[Lane.INTERRUPT], lead)
            except cluster.Lost as error:
                outage.begin(error)
                await asyncio.sleep(1)


async def _attend(
    app: wiring.App,
    line: cluster.Line,
    interrupt: Callable[[int], Awaitable[None]],
    lead: Lead | None,
) -> None:
    relay, leading = Relay(), None
    try:
        while not (leading and leading.done()):
            if await line.check(wants_lock=lead is not None and not leading) and lead:
                leading = asyncio.create_task(_lead(app, lead, relay))
            async for message in line.hear(1):
                if "work" in message:
                    relay.take(message)
                for lane, key in message.get("wakes", ()):
                    if lane == Lane.INTERRUPT:
                        await interrupt(key)
                    elif message["origin"] != postgres.PROCESS:
                        app.store.on_wake(Lane(lane), key)
            relay.forget_before(time.monotonic() - FORGOTTEN_AFTER)
        leading.result()
    finally:
        stopping = (task := asyncio.current_task()) and task.cancelling()
        while leading and not leading.done():  # With the lock gone, nothing more may be sent.
            leading.cancel()
            await asyncio.wait([leading], timeout=_stop_seconds() + 0.2 if stopping else 0.01)


async def _lead(app: wiring.App, lead: Lead, relay: "Relay") -> None:
    async def announce() -> None:
        """Not before a platform has let us in, since until then the start may still fail."""
        while not any(link.connected.is_set() for link in app.links.values()):
            await asyncio.sleep(0.1)
        log.info("This process is now the active one.")

    async def requeue() -> None:
        while True:
            if await app.store.read(cluster.missing_jobs):
                await app.store.write(cluster.requeue)
            await asyncio.sleep(1)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(announce())
        tasks.create_task(requeue())
        await lead(relay.show_on)


class Announcer:
    """A worker's `Presence`: it tells the active process, which alone talks to the chats."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @contextlib.contextmanager
    def working(self, conversation: Conversation, status: str = "") -> Iterator[Progress]:
        news = {
            "work": uuid.uuid4().hex,
            "place": conversation.place,
            "chat": conversation.chat.external,
            "is_group": conversation.chat.is_group,
            "status": status,
        }
        latest = ""

        def progress(text: str) -> None:
            nonlocal latest
            latest = text

        async def announce() -> None:
            sent, sent_at = None, 0.0
            while True:
                if latest != sent or time.monotonic() > sent_at + AT_LEAST_EVERY:
                    sent, sent_at = latest, time.monotonic()
                    await self._store.read(postgres.notify, text=scrub(sent)[-LONGEST:], **news)
                await asyncio.sleep(EVERY)

        task = asyncio.create_task(announce())
        try:
            yield progress
        finally:
            task.cancel()
            self._store.post(postgres.notify, ended=True, **news)


class Relay:
    """Acts out, in the active process's `Previews`, what the workers announce."""

    def __init__(self) -> None:
        self._previews: Previews | None = None
        self._works: dict[str, tuple[contextlib.ExitStack, Progress]] = {}
        self._heard: dict[str, float] = {}

    def show_on(self, previews: Previews) -> None:
        self._previews = previews

    def take(self, news: dict[str, Any]) -> None:
        work = news["work"]
        if news.get("ended"):
            self._end(work)
        elif self._previews:
            if work not in self._works:
                stack, place = contextlib.ExitStack(), Place(*news["place"])
                address = Address(External(*news["chat"]), news["is_group"], place.topic)
                showing = self._previews.at(place, address, news["status"])
                self._works[work] = stack, stack.enter_context(showing)
            self._heard[work] = time.monotonic()
            if news["text"]:
                self._works[work][1](news["text"])

    def forget_before(self, moment: float) -> None:
        for work in [work for work, at in self._heard.items() if at < moment]:
            self._end(work)

    def _end(self, work: str) -> None:
        if self._heard.pop(work, None) is not None:
            self._works.pop(work)[0].close()
