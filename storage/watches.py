"""Watches on the mailbox. Each is a reminder that is never due, and shares reminders' numbers."""

from typing import Any

from sqlalchemy import bindparam, or_, select, update

from storage.calls import UNDER_WAY
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db, columns
from storage.reminders import Reminder
from storage.tables import calls, chats, conversations, reminders, turns
from storage.values import CallState, Watch

NEVER = 1e12  # As a `due_at`, by whose index watches are found.

_ALL = (
    select(*columns(reminders, Reminder))
    .where(reminders.c.due_at == NEVER)
    .order_by(reminders.c.id)
)
_OURS = (
    _ALL.join(conversations)
    .join(chats, IN_ITS_CHAT)
    .where(chats.c.platform.in_(bindparam("platforms", expanding=True)))
)
_NUMBERS = _OURS.with_only_columns(reminders.c.id)


def ours(db: Db) -> list[Reminder]:
    """Those on this process's platforms."""
    return db.all(Reminder, _OURS, platforms=db.platforms)


def numbers(db: Db) -> list[int]:
    return db.column(_NUMBERS, platforms=db.platforms)


def save(db: Db, number: int, watch: Watch) -> None:
    db.run(update(reminders).where(reminders.c.id == number), watch=watch)


def unasked_calls(
    db: Db, watch: Reminder, tool: str, since: float
) -> list[tuple[float, dict[str, Any]]]:
    """The time and arguments of each call that a rule or a standing yes let the watch make."""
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
    for reminder in db.all(Reminder, _ALL):
        assert reminder.watch
        save(db, reminder.id, reminder.watch._replace(restored=db.now))
