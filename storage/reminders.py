"""Reminders, scheduled tasks and watches. The three kinds share one series of numbers."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, delete, func, insert, or_, select, update

from storage import people, tables, turns
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db, columns
from storage.ids import ChatId, ConnectionId, ConversationId, PersonId, TurnId
from storage.tables import chats, conversations, passages, reminders, watches
from storage.values import Passage, PassageKind, TurnKind


@dataclass(frozen=True, slots=True)
class Watch:
    """Which new mail a person wants to hear of, and how far the inbox has been read."""

    text: str  # The words that the mail must have. A filter looks only in the subject.
    sender: str
    once: bool
    cursor: str  # Only the mailbox's back end can read it.
    restored: float = 0  # When a backup was restored. Earlier mail may already have been acted on.
    connection_id: ConnectionId | None = None  # None for the connection `main`.
    folder: str = (
        ""  # A watch with a folder is a filter: it moves its mail there, and tells nobody.
    )


@dataclass(frozen=True, slots=True)
class Reminder:
    """A reminder, a task that the model carries out, or a watch."""

    id: int
    conversation_id: ConversationId
    author: PersonId
    text: str  # For a task or a watch, this is the instruction.
    is_task: bool
    trusted: bool  # No untrusted content was in the prompt when its text was written.
    cron: str  # The schedule, in the local time of `zone`. It is empty for a single time.
    zone: str
    due_at: float | None  # A watch has no due time.
    recipient: PersonId | None  # Whom it is for, if not its author.
    repeat_rule: str = ""  # In place of `cron`: a DTSTART and an RRULE, in local time.
    for_everybody: bool = False  # It is for the whole group.
    quotes: list[str] | None = None  # The resources in connections that its text may quote.
    hook: str | None = None  # The name of the hook whose runs this task stands for.
    watch: Watch | None = None

    @property
    def repeats(self) -> bool:
        return bool(self.cron or self.repeat_rule)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Reminder":
        """Rebuild a reminder from the JSON that `asdict` made of it."""
        watch = stored.get("watch")
        return replace(cls(**stored), watch=Watch(**watch) if watch else None)

    @property
    def is_filter(self) -> bool:
        return bool(self.watch and self.watch.folder)

    @property
    def due_time(self) -> float:
        """The due time of a reminder or a task. It must not be asked of a watch."""
        assert self.due_at is not None
        return self.due_at


@dataclass(frozen=True, slots=True)
class Delivered:
    """A reminder that was delivered. Its row may be gone, but a turn of the history keeps it."""

    notice: TurnId
    author: PersonId
    recipient: PersonId | None
    text: str
    trusted: bool
    for_everybody: bool = False
    quotes: list[str] | None = None


class Counts(NamedTuple):
    """How many of each kind a person has in their private chats."""

    person_id: PersonId
    reminders: int
    tasks: int
    watches: int  # Filters count as watches.


EVERYBODY = "everybody"  # The reader of a delivered reminder that was for a whole group.
_COLUMNS = columns(reminders, Reminder)
COLUMNS_WITH_WATCH = [*_COLUMNS, *columns(watches, Watch)]
_ALL = (
    select(*COLUMNS_WITH_WATCH)
    .select_from(reminders.outerjoin(watches))
    .order_by(reminders.c.due_at.nulls_last(), reminders.c.id)
)
_BY_TIME = select(*_COLUMNS).order_by(reminders.c.due_at)
_DUE = (
    _BY_TIME.join(conversations)
    .join(chats, IN_ITS_CHAT)
    .where(reminders.c.due_at <= bindparam("now"))
    .where(chats.c.platform.in_(bindparam("platforms", expanding=True)))
    .limit(bindparam("most"))
)
_PLANNED_AFTER = select(*_COLUMNS).where(reminders.c.planned_at > bindparam("moment")).limit(200)


def from_row(*row: Any) -> Reminder:
    """Make a reminder from the values of `COLUMNS_WITH_WATCH`."""
    own, of_watch = row[: len(_COLUMNS)], row[len(_COLUMNS) :]
    return replace(Reminder(*own), watch=None if of_watch[0] is None else Watch(*of_watch))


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
    due_at: float | None,
    recipient: PersonId | None = None,
    repeat_rule: str = "",
    for_everybody: bool = False,
    quotes: Sequence[str] | None = None,
    hook: str | None = None,
    watch: Watch | None = None,
) -> Reminder:
    """Store a new reminder or task with its `due_at`, or a new watch without one."""
    added = db.one(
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
        repeat_rule=repeat_rule,
        for_everybody=for_everybody,
        hook=hook,
        quotes=list(quotes) if quotes else None,
        planned_at=db.now if cron or repeat_rule else None,
    )
    if watch:
        db.run(insert(watches), id=added.id, **asdict(watch))
    return replace(added, watch=watch)


def restore(db: Db, reminder: Reminder) -> None:
    """Bring back a reminder that was cancelled, under its old number."""
    row = asdict(reminder)
    watch = row.pop("watch")
    db.run(insert(reminders), **row, planned_at=db.now if reminder.repeats else None)
    if watch:
        db.run(insert(watches), id=reminder.id, **watch)


def reschedule(db: Db, reminder: Reminder) -> None:
    """Save a reminder's changed schedule."""
    db.run(
        update(reminders).where(reminders.c.id == reminder.id),
        cron=reminder.cron,
        repeat_rule=reminder.repeat_rule,
        zone=reminder.zone,
        due_at=reminder.due_at,
        planned_at=db.now if reminder.repeats else None,
    )


def reword(db: Db, number: int, text: str, quotes: Sequence[str] = ()) -> None:
    """Save a reminder's changed text, and what that may quote."""
    changing = update(reminders).where(reminders.c.id == number)
    db.run(changing, text=text, quotes=list(quotes) or None)


def get(db: Db, number: int) -> Reminder | None:
    return db.first(from_row, _ALL.where(reminders.c.id == number))


def with_numbers(db: Db, numbers: Collection[int]) -> dict[int, Reminder]:
    return {one.id: one for one in db.all(from_row, _ALL.where(reminders.c.id.in_(numbers)))}


def planned_after(db: Db, moment: float) -> list[Reminder]:
    """List the reminders whose next time was worked out when the clock was past `moment`."""
    return db.all(Reminder, _PLANNED_AFTER, moment=moment)


def overdue_tasks(db: Db) -> list[Reminder]:
    return db.all(Reminder, _BY_TIME.where(reminders.c.is_task, reminders.c.due_at <= db.now))


def of(db: Db, conversation_id: ConversationId) -> list[Reminder]:
    """List a conversation's reminders and tasks, soonest first, and then its watches."""
    here = reminders.c.conversation_id == conversation_id
    return db.all(from_row, _ALL.where(here, reminders.c.hook.is_(None)))


def of_hooks(db: Db) -> list[Reminder]:
    """List the tasks that stand for hooks. They have no due time, and `of` leaves them out."""
    return db.all(Reminder, select(*_COLUMNS).where(reminders.c.hook.is_not(None)))


def by(db: Db, conversation_id: ConversationId, author: PersonId) -> list[Reminder]:
    """List those in a conversation that one person has set."""
    return [reminder for reminder in of(db, conversation_id) if reminder.author == author]


def belonging_to(person_id: PersonId, groups: Collection[ChatId]) -> ColumnElement[bool]:
    """Choose those in a person's private chats, and those in groups that are by them or for them.

    `groups` are the groups that they are still in.
    """
    is_for_them = and_(reminders.c.recipient == person_id, chats.c.id.in_(groups))
    in_group = and_(chats.c.is_group, or_(reminders.c.author == person_id, is_for_them))
    return or_(chats.c.person_id == person_id, in_group)


def in_groups_but(chosen: ColumnElement[bool]) -> ColumnElement[bool]:
    """Choose all that are in groups, except those of another choice."""
    return and_(chats.c.is_group, chosen.is_not(True))


def listing(db: Db, chosen: ColumnElement[bool], skip: int, most: int) -> list[Reminder]:
    """List some of a choice from all chats, soonest first. Hooks' tasks are left out."""
    found = _ALL.join(conversations).join(chats, IN_ITS_CHAT)
    found = found.where(chosen, reminders.c.hook.is_(None))
    return db.all(from_row, found.offset(skip).limit(most))


def count_private(db: Db) -> list[Counts]:
    """Count what each person has in their private chats, if they have anything."""
    is_timed = reminders.c.due_at.is_not(None)
    kinds = is_timed & ~reminders.c.is_task, is_timed & reminders.c.is_task, ~is_timed
    counting = (
        select(chats.c.person_id, *(func.count().filter(kind) for kind in kinds))
        .select_from(reminders.join(conversations).join(chats, IN_ITS_CHAT))
        .where(chats.c.person_id.is_not(None), reminders.c.hook.is_(None))
        .group_by(chats.c.person_id)
        .order_by(chats.c.person_id)
    )
    return db.all(Counts, counting)


def possible_recipients(db: Db, chat: ChatId) -> list[people.Person]:
    """List the people who have spoken to Sayso in a chat, in any of its topics."""
    spoke = select(tables.turns.c.requester).join(conversations).where(conversations.c.chat == chat)
    theirs = tables.people.c.id.in_(spoke), tables.people.c.speaks_for.is_(None)
    return db.all(people.Person, select(*people.COLUMNS).where(*theirs))


def due(db: Db, most: int) -> list[Reminder]:
    return db.all(Reminder, _DUE, now=db.now, platforms=db.platforms, most=most)


def move(db: Db, reminder: Reminder, due_at: float | None) -> bool:
    """Move a reminder to its next time, or delete it if `due_at` is None.

    Returns False, with nothing done, if it was moved or deleted since it was read.
    """
    moving = update(reminders).values(due_at=due_at, planned_at=db.now)
    change = delete(reminders) if due_at is None else moving
    return db.changed(
        change.where(reminders.c.id == reminder.id, reminders.c.due_at == reminder.due_at)
    )


def note_delivery(db: Db, reminder: Reminder) -> TurnId:
    """Add a delivered reminder to its conversation's history, as trusted as its text was."""
    reader = EVERYBODY if reminder.for_everybody else str(reminder.recipient or reminder.author)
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
        quotes=reminder.quotes,
    )


def unanswered(db: Db, conversation_id: ConversationId, notice: TurnId) -> Delivered | None:
    """Find a delivered reminder, if it has been neither marked done nor snoozed."""
    turn = tables.turns.c
    found = (
        select(turn.requester, passages.c.source, passages.c.text, passages.c.trusted, turn.quotes)
        .join_from(tables.turns, passages)
        .where(turn.id == notice, turn.conversation_id == conversation_id, ~turn.answered)
        .where(turn.kind == TurnKind.NOTICE, passages.c.kind == PassageKind.REMINDER)
    )
    for author, reader, text, trusted, quotes in db.run(found):
        if reader == EVERYBODY:
            return Delivered(notice, author, None, text, trusted, for_everybody=True, quotes=quotes)
        recipient = None if int(reader) == author else PersonId(int(reader))
        return Delivered(notice, author, recipient, text, trusted, quotes=quotes)
    return None


def mark_answered(db: Db, delivered: Delivered) -> None:
    """Record that a delivered reminder was marked done or snoozed, which can happen only once."""
    db.run(update(tables.turns).where(tables.turns.c.id == delivered.notice), answered=True)
