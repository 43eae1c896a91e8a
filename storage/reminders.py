"""Reminders and scheduled tasks: the local schedule, its zone, and the next instant."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from storage import people, tables, turns
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db, columns
from storage.ids import ChatId, ConversationId, PersonId, TurnId
from storage.tables import chats, conversations, passages, reminders
from storage.values import Passage, PassageKind, TurnKind, Watch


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
    recipient: PersonId | None  # Whom it is for, if not its author.
    watch: Watch | None = None  # Then `text` is its instruction, if it has one.

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Reminder":
        """From JSON that `asdict` made."""
        reminder = cls(**stored)
        return replace(reminder, watch=reminder.watch and Watch.load(reminder.watch))


@dataclass(frozen=True, slots=True)
class Delivered:
    """A reminder that has come. Its own row may be gone: a turn of the history keeps it."""

    notice: TurnId
    author: PersonId
    recipient: PersonId | None
    text: str
    trusted: bool


_COLUMNS = columns(reminders, Reminder)
_ALL = select(*_COLUMNS).order_by(reminders.c.due_at)
_DUE = (
    _ALL.join(conversations)
    .join(chats, IN_ITS_CHAT)
    .where(reminders.c.due_at <= bindparam("now"))
    .where(chats.c.platform.in_(bindparam("platforms", expanding=True)))
    .limit(bindparam("most"))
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
    recipient: PersonId | None = None,
    watch: Watch | None = None,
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
        recipient=recipient,
        watch=watch,
        planned_at=db.now if cron else None,
    )


def restore(db: Db, reminder: Reminder) -> None:
    """Bring back one that was cancelled, under its old number."""
    db.run(insert(reminders), **asdict(reminder), planned_at=db.now if reminder.cron else None)


def reschedule(db: Db, reminder: Reminder) -> None:
    """Give the row with this one's number this one's schedule."""
    db.run(
        update(reminders).where(reminders.c.id == reminder.id),
        cron=reminder.cron,
        zone=reminder.zone,
        due_at=reminder.due_at,
        planned_at=db.now if reminder.cron else None,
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


def by(db: Db, conversation_id: ConversationId, author: PersonId) -> list[Reminder]:
    return [reminder for reminder in of(db, conversation_id) if reminder.author == author]


def possible_recipients(db: Db, chat: ChatId) -> list[people.Person]:
    """Those who have spoken to Sayso in a chat, in any of its topics."""
    spoke = select(tables.turns.c.requester).join(conversations).where(conversations.c.chat == chat)
    theirs = tables.people.c.id.in_(spoke), tables.people.c.speaks_for.is_(None)
    return db.all(people.Person, select(*people.COLUMNS).where(*theirs))


def due(db: Db, most: int) -> list[Reminder]:
    return db.all(Reminder, _DUE, now=db.now, platforms=db.platforms, most=most)


def move(db: Db, reminder: Reminder, due_at: float | None) -> bool:
    """To its next time, or with None away. False if it is no longer as it was read."""
    moving = update(reminders).values(due_at=due_at, planned_at=db.now)
    change = delete(reminders) if due_at is None else moving
    return db.changed(
        change.where(reminders.c.id == reminder.id, reminders.c.due_at == reminder.due_at)
    )


def note_delivery(db: Db, reminder: Reminder) -> TurnId:
    """Put a reminder into its conversation's history, where it is trusted as far as it was."""
    reader = str(reminder.recipient or reminder.author)
    words = Passage(PassageKind.REMINDER, reminder.text, reader, reminder.trusted)
    return turns.add(
        db,
        reminder.conversation_id,
        TurnKind.NOTICE,
        reminder.author,
        "",
        [words],
        trusted=True,
        zone=reminder.zone,
    )


def unanswered(db: Db, conversation_id: ConversationId, notice: TurnId) -> Delivered | None:
    """A delivered reminder that has been neither marked done nor snoozed."""
    turn = tables.turns.c
    found = (
        select(turn.requester, passages.c.source, passages.c.text, passages.c.trusted)
        .join_from(tables.turns, passages)
        .where(turn.id == notice, turn.conversation_id == conversation_id, turn.rounds == 0)
        .where(turn.kind == TurnKind.NOTICE, passages.c.kind == PassageKind.REMINDER)
    )
    for author, reader, text, trusted in db.run(found):
        recipient = None if int(reader) == author else PersonId(int(reader))
        return Delivered(notice, author, recipient, text, trusted)
    return None


def mark_answered(db: Db, delivered: Delivered) -> None:
    """A notice gets no answer from the model, so its `rounds` is free to count this one."""
    db.run(update(tables.turns).where(tables.turns.c.id == delivered.notice), rounds=1)
