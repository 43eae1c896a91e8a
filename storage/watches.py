"""Watches on the mailbox. Each extends a reminder that has no due time, and has its number."""

from typing import Any

from sqlalchemy import bindparam, or_, select, update

from storage.calls import UNDER_WAY
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db
from storage.reminders import COLUMNS_WITH_WATCH, Reminder, from_row
from storage.tables import calls, chats, conversations, reminders, turns, watches
from storage.values import CallState

_OURS = (
    select(*COLUMNS_WITH_WATCH)
    .select_from(watches.join(reminders).join(conversations).join(chats, IN_ITS_CHAT))
    .where(reminders.c.due_at.is_(None))  # With this, the database can start from an index.
    .where(chats.c.platform.in_(bindparam("platforms", expanding=True)))
    .order_by(watches.c.id)
)
_NUMBERS = _OURS.with_only_columns(watches.c.id)


def ours(db: Db) -> list[Reminder]:
    """List the watches in the chats of this process's platforms."""
    return db.all(from_row, _OURS, platforms=db.platforms)


def numbers(db: Db) -> list[int]:
    """List only the numbers of the watches that `ours` lists."""
    return db.column(_NUMBERS, platforms=db.platforms)


def save_cursor(db: Db, number: int, cursor: str) -> None:
    db.run(update(watches).where(watches.c.id == number), cursor=cursor)


def unasked_calls(
    db: Db, watch: Reminder, tool: str, since: float
) -> list[tuple[float, dict[str, Any]]]:
    """List the time and arguments of each call that a watch made on a rule or a standing yes."""
    went_ahead = [*UNDER_WAY, CallState.SCHEDULED, CallState.DONE, CallState.UNKNOWN]
    query = (
        select(turns.c.at, calls.c.arguments)
        .join_from(turns, calls, calls.c.turn_id == turns.c.id)
        .where(turns.c.conversation_id == watch.conversation_id, turns.c.task == watch.id)
        .where(turns.c.at > since, calls.c.tool == tool, calls.c.state.in_(went_ahead))
        .where(or_(calls.c.request_id.is_(None), calls.c.unasked))
    )
    return [(at, arguments) for at, arguments in db.run(query)]


def note_restore(db: Db) -> None:
    """Record that a backup was restored, so that no watch acts on earlier mail a second time."""
    db.run(update(watches), restored=db.now)
