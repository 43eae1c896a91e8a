"""Starts scheduled work (reminders, tasks, expiries, delayed calls), and prunes old rows."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from bot.agent import tasks
from bot.approval import decisions, outcomes, standing
from bot.approval.policy import Policy
from bot.runtime.lanes import Lanes
from bot.services import script_questions, shared_lists
from storage import (
    Db,
    Lane,
    Store,
    connection_drafts,
    lists,
    outbox,
    overheard,
    people,
    quotas,
    reminders,
    requests,
    retention,
    seen_events,
    standings,
    work,
)
from storage.engine import safety_copies

log = logging.getLogger(__name__)

TICK, BETWEEN_PRUNINGS = 1.0, 3600.0  # Seconds.
# How many reminders, tasks or calls start in one transaction, which other chats must wait for.
AT_ONCE = 3


async def run(
    store: Store, lanes: Lanes, policy: Policy, retention_days: float | None, home: Path
) -> None:
    """Run the clock until it is cancelled."""
    await asyncio.gather(
        _repeat(TICK, partial(tick, store, lanes, policy)),
        _repeat(script_questions.HOLD / 3, partial(script_questions.take_over_abandoned, store)),
        _repeat(BETWEEN_PRUNINGS, partial(_prune, store, lanes, retention_days)),
        _repeat(BETWEEN_PRUNINGS, partial(safety_copies.expire, store, home)),
    )


async def _repeat(seconds: float, round: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await round()
        except Exception:
            log.exception("The clock's round failed.")
        await asyncio.sleep(seconds)


async def _prune(store: Store, lanes: Lanes, retention_days: float | None) -> None:
    for prune in (
        seen_events.prune,
        quotas.prune,
        connection_drafts.prune,
        standing.warn_of_lapses,
        standings.prune,
        overheard.prune,
        people.prune_strangers,
    ):
        await store.write(prune)
    lanes.wake(Lane.SWEEP, 0)
    if retention_days:
        await retention.prune(store, retention_days)


async def tick(store: Store, lanes: Lanes, policy: Policy) -> None:
    """Start all unfinished jobs and everything that is due. This also recovers from a crash."""
    for lane, key in await store.read(work.unfinished):
        lanes.start(lane, key)
    while await _run_due_batch(store, policy):
        await asyncio.sleep(0)  # Other chats get a turn between the batches.
    if await store.read(tasks.misplanned):
        await store.write(tasks.replan)


async def _run_due_batch(store: Store, policy: Policy) -> bool:
    """Run one batch of each kind of due work, so that none starves. False if nothing was due."""
    if reminding := await store.read(reminders.due, 1):
        await store.write(tasks.fire, policy, AT_ONCE)
    if expiring := await store.read(requests.any_overdue):
        await store.write(outcomes.expire)
    if starting := await store.read(requests.due, 1):
        await store.write(_start_due, policy)
    if overdue := await store.read(lists.newly_overdue):
        await store.write(shared_lists.report_overdue)
    return bool(reminding or expiring or starting or overdue)


def _start_due(db: Db, policy: Policy) -> None:
    with outbox.unhurried(db):
        decisions.start_due(db, policy, AT_ONCE)
