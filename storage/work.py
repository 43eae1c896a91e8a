"""Finds the work that the rows call for."""

from sqlalchemy import bindparam, func, literal, select, union

from storage.calls import UNDER_WAY, State
from storage.db import Db, Lane
from storage.tables import calls, conversations, outbox, turns

_OURS = conversations.c.platform == bindparam("platform")
_UNFINISHED = union(
    select(literal(Lane.TURNS.value), turns.c.conversation_id)
    .join(conversations)
    .where(_OURS, turns.c.state == "open"),
    select(literal(Lane.CALL.value), calls.c.id)
    .join(conversations)
    .where(_OURS, calls.c.state.in_(UNDER_WAY)),
    select(literal(Lane.OUTBOX.value), outbox.c.chat).where(
        outbox.c.platform == bindparam("platform")
    ),
)


def unfinished(db: Db, platform: str) -> list[tuple[Lane, int]]:
    return [(Lane(lane), key) for lane, key in db.run(_UNFINISHED, platform=platform)]


def depths(db: Db) -> dict[str, int]:
    waiting = {
        "turns": select(func.count()).where(turns.c.state == "open"),
        "calls": select(func.count()).where(calls.c.state.in_(UNDER_WAY)),
        "requests": select(func.count()).where(calls.c.state == State.PENDING),
        "messages": select(func.count()).select_from(outbox),
    }
    return {name: db.value(count) for name, count in waiting.items()}


def turns_begun(db: Db) -> int:
    return db.value(select(func.max(turns.c.id))) or 0
