"""Runs one of several processes that share a PostgreSQL store.

Every process takes jobs from a queue. The one that holds a lock is the active process, which alone
receives and sends messages. The others stand by to take over.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from bot.runtime import app as wiring
from bot.runtime import web_chat
from bot.runtime.previews import Previews
from bot.runtime.relay import Announcer, Relay
from storage import Lane
from storage.engine import cluster, postgres

log = logging.getLogger(__name__)

Lead = Callable[[Callable[[Previews], None]], Coroutine[Any, Any, None]]


def _stop_seconds() -> float:
    return wiring.STOP_SECONDS + wiring.IN_FLIGHT_SECONDS


async def serve(app: wiring.App, lead: Lead | None) -> None:
    """Take jobs until cancelled, and run `lead` while this process is the active one."""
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
                    await _listen(app, line, jobs[Lane.INTERRUPT], lead)
            except cluster.Lost as error:
                outage.begin(error)
                await asyncio.sleep(1)


async def _listen(
    app: wiring.App,
    line: cluster.Line,
    interrupt: Callable[[int], Awaitable[None]],
    lead: Lead | None,
) -> None:
    """Handle other processes' notifications and compete for the lock, until `line` is lost."""
    relay = Relay()
    leading = None
    try:
        while not (leading and leading.done()):
            if await line.check(wants_lock=lead is not None and not leading) and lead:
                leading = asyncio.create_task(_lead(app, lead, relay))
            async for message in line.hear(1):
                if "work" in message:
                    relay.take(message)
                if "board" in message and message["origin"] != postgres.PROCESS:
                    web_chat.hear(app, message["board"])
                for lane, key in message.get("wakes", ()):
                    if lane == Lane.INTERRUPT:
                        await interrupt(key)
                    elif message["origin"] != postgres.PROCESS:
                        app.store.on_wake(Lane(lane), key)
            relay.end_stale()
        leading.result()
    finally:
        stopping = (task := asyncio.current_task()) and task.cancelling()
        # Without the lock nothing more may be sent, so keep cancelling until the task has ended.
        while leading and not leading.done():
            leading.cancel()
            await asyncio.wait([leading], timeout=_stop_seconds() + 0.2 if stopping else 0.01)


async def _lead(app: wiring.App, lead: Lead, relay: Relay) -> None:
    async def announce() -> None:
        """Log the takeover once a platform is logged in. Until then the start may still fail."""
        remote = [channel for channel in app.channels.values() if channel.is_remote]
        while remote and not any(channel.connected.is_set() for channel in remote):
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
