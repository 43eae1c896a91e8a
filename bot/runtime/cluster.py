"""One process among many: it takes jobs, and if it may, stands by to be the active one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from bot.runtime import app as wiring
from bot.runtime.previews import Previews
from bot.runtime.relay import Announcer, Relay
from storage import Lane
from storage.engine import cluster, postgres

log = logging.getLogger(__name__)

Lead = Callable[[Callable[[Previews], None]], Coroutine[Any, Any, None]]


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
            relay.forget_the_silent()
        leading.result()
    finally:
        stopping = (task := asyncio.current_task()) and task.cancelling()
        while leading and not leading.done():  # With the lock gone, nothing more may be sent.
            leading.cancel()
            await asyncio.wait([leading], timeout=_stop_seconds() + 0.2 if stopping else 0.01)


async def _lead(app: wiring.App, lead: Lead, relay: Relay) -> None:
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
