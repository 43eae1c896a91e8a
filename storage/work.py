"""Queries for unfinished work, with which the runtime starts jobs and reports metrics."""

from sqlalchemy import bindparam, func, literal, select, union

from storage.calls import UNDER_WAY
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db, Lane
from storage.erasure import BEING_ERASED
from storage.library import LIBRARY_HAS_WORK
from storage.tables import calls, chats, conversations, outbox, turns
from storage.values import CallState, TurnState

_OURS = chats.c.platform.in_(bindparam("platforms", expanding=True))
_UNFINISHED = union(
    select(literal(Lane.TURNS.value), turns.c.conversation_id)
    .join(conversations)
    .join(chats, IN_ITS_CHAT)
    .where(_OURS, turns.c.state == TurnState.OPEN),
    select(literal(Lane.CALL.value), calls.c.id)
    .join(conversations)
    .join(chats, IN_ITS_CHAT)
    .where(_OURS, calls.c.state.in_(UNDER_WAY)),
    select(literal(Lane.OUTBOX.value), outbox.c.chat)
    .join(chats, chats.c.id == outbox.c.chat)
    .where(_OURS),
    select(literal(Lane.SWEEP.value), literal(0)).where(BEING_ERASED),
    select(literal(Lane.LIBRARY.value), literal(0)).where(LIBRARY_HAS_WORK),
)


def unfinished(db: Db) -> list[tuple[Lane, int]]:
    """Return the lane and key of each unfinished job on this process's platforms."""
    return [(Lane(lane), key) for lane, key in db.run(_UNFINISHED, platforms=db.platforms)]


def depths(db: Db) -> dict[str, int]:
    """Return the length of each queue."""
    waiting = {
        "turns": select(func.count()).where(turns.c.state == TurnState.OPEN),
        "calls": select(func.count()).where(calls.c.state.in_(UNDER_WAY)),
        "requests": select(func.count()).where(calls.c.state == CallState.PENDING),
        "messages": select(func.count()).select_from(outbox),
    }
    return {name: db.value(count) for name, count in waiting.items()}


def turns_begun(db: Db) -> int:
    """Return how many turns were ever started, including those since deleted."""
    return db.value(select(func.max(turns.c.id))) or 0
