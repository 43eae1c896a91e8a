"""Reminders and scheduled tasks: the local schedule, its zone, and the next instant."""

from dataclasses import dataclass

from sqlalchemy import bindparam, delete, insert, select, update

from storage.conversations import IN_ITS_CHAT
from storage.db import Db, columns
from storage.ids import ConversationId, PersonId
from storage.tables import chats, conversations, reminders


@dataclass(frozen=True, slots=True)
class Reminder:
    id: int
    conversation_id: ConversationId
    author: PersonId
    text: str
    is_task: bool
    trusted: bool  # Its text was not made of untrusted words.
    cron: str
    zone: str
    due_at: float


_COLUMNS = columns(reminders, Reminder)
_ALL = select(*_COLUMNS).order_by(reminders.c.due_at)
_DUE = (
    _ALL.join(conversations)
    .join(chats, IN_ITS_CHAT)
    .where(reminders.c.due_at <= bindparam("now"))
    .where(chats.c.platform.in_(bindparam("platforms", expanding=True)))
    .limit(200)
)
_PLANNED_AFTER = select(*_COLUMNS).where(reminders.c.planned_at > bindparam("moment")).limit(200)


def add(
    db: Db,
    conversation_id: ConversationId,
    author: PersonId,
    *,
    text: str,
    is_task: bool,
    trusted: bool,
    cron: str,
    zone: str,
    due_at: float,
) -> Reminder:
    return db.one(
        Reminder,
        insert(reminders).returning(*_COLUMNS),
        conversation_id=conversation_id,
        author=author,
        text=text,
        is_task=is_task,
        trusted=trusted,
        cron=cron,
        zone=zone,
        due_at=due_at,
        planned_at=db.now if cron else None,
    )


def get(db: Db, number: int) -> Reminder | None:
    return db.first(Reminder, _ALL.where(reminders.c.id == number))


def planned_after(db: Db, moment: float) -> list[Reminder]:
    """The repeating ones whose next time was worked out when the clock showed later than this."""
    return db.all(Reminder, _PLANNED_AFTER, moment=moment)


def overdue_tasks(db: Db) -> list[Reminder]:
    return db.all(Reminder, _ALL.where(reminders.c.is_task, reminders.c.due_at <= db.now))


def of(db: Db, conversation_id: ConversationId) -> list[Reminder]:
    return db.all(Reminder, _ALL.where(reminders.c.conversation_id == conversation_id))


def due(db: Db) -> list[Reminder]:
    return db.all(Reminder, _DUE, now=db.now, platforms=db.platforms)


def move(db: Db, reminder: Reminder, due_at: float | None) -> bool:
    """To its next time, or with None away. False if it is no longer as it was read."""
    moving = update(reminders).values(due_at=due_at, planned_at=db.now)
    change = delete(reminders) if due_at is None else moving
    return db.changed(
        change.where(reminders.c.id == reminder.id, reminders.c.due_at == reminder.due_at)
    )
