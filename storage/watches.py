"""Watches on the mailbox. Each is a reminder that is never due, and shares reminders' numbers."""

from sqlalchemy import bindparam, select, update

from storage.conversations import IN_ITS_CHAT
from storage.db import Db, columns
from storage.reminders import Reminder
from storage.tables import chats, conversations, reminders
from storage.values import Watch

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


def note_restore(db: Db) -> None:
    for reminder in db.all(Reminder, _ALL):
        assert reminder.watch
        save(db, reminder.id, reminder.watch._replace(restored=db.now))
