"""Reminders and scheduled tasks: the local schedule, its zone, and the next instant."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from storage.db import Db, columns
from storage.tables import conversations, reminders


@dataclass(frozen=True, slots=True)
class Reminder:
    id: int
    conversation_id: int
    author: int
    text: str
    is_task: bool
    cron: str
    zone: str
    due_at: float


_COLUMNS = columns(reminders, Reminder)
_ALL = select(*_COLUMNS).order_by(reminders.c.due_at)
_DUE = (
    _ALL.join(conversations)
    .where(
        reminders.c.due_at <= bindparam("now"), conversations.c.platform == bindparam("platform")
    )
    .limit(200)
)


def add(db: Db, **values: Any) -> Reminder:
    return db.one(Reminder, insert(reminders).returning(*_COLUMNS), **values)


def of(db: Db, conversation_id: int) -> list[Reminder]:
    return db.all(Reminder, _ALL.where(reminders.c.conversation_id == conversation_id))


def due(db: Db, platform: str) -> list[Reminder]:
    return db.all(Reminder, _DUE, now=db.now, platform=platform)


def move(db: Db, reminder: Reminder, due_at: float | None) -> bool:
    """To its next time, or with None away. False if it is no longer as it was read."""
    change = delete(reminders) if due_at is None else update(reminders).values(due_at=due_at)
    return db.changed(
        change.where(reminders.c.id == reminder.id, reminders.c.due_at == reminder.due_at)
    )
