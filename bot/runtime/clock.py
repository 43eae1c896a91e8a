"""What happens by time alone. It calls no model."""

import asyncio
import itertools
import logging

from bot.agent import schedule
from bot.approval import decisions, outcomes, standing
from bot.approval.policy import Policy
from bot.runtime.lanes import Lanes
from storage import (
    Store,
    inbox,
    overheard,
    people,
    quotas,
    reminders,
    requests,
    retention,
    standings,
    work,
)

log = logging.getLogger(__name__)

TICK = 1.0
TICKS_BETWEEN_PRUNINGS = 3600
REMINDERS_AT_ONCE = 10  # In one transaction, which other chats wait for.


async def run(store: Store, lanes: Lanes, policy: Policy, retention_days: float | None) -> None:
    for count in itertools.count():
        try:
            await tick(store, lanes, policy)
            if count % TICKS_BETWEEN_PRUNINGS == 0:
                for prune in (
                    inbox.prune,
                    quotas.prune,
                    standing.warn_of_lapses,
                    standings.prune,
                    overheard.prune,
                    people.prune_strangers,
                ):
                    await store.write(prune)
                while retention_days and await store.write(retention.prune, retention_days):
                    await tick(store, lanes, policy)
        except Exception:
            log.exception("The clock's round failed.")
        await asyncio.sleep(TICK)


async def tick(store: Store, lanes: Lanes, policy: Policy) -> None:
    """Starting whatever the rows call for is also how a crash is recovered from."""
    for lane, key in await store.read(work.unfinished):
        lanes.start(lane, key)
    while await store.read(reminders.due, 1):
        await store.write(schedule.fire, policy, REMINDERS_AT_ONCE)
    if await store.read(schedule.misplanned):
        await store.write(schedule.replan)
    if await store.read(requests.any_overdue):
        while await store.write(outcomes.expire):
            pass
    if await store.read(requests.due):
        await store.write(decisions.start_due, policy)
