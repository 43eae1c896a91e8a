"""Named lists and their items.

A list belongs to the conversation in which it was begun, so it moves and is erased with that. It
is a group's or one person's own, according to that conversation's chat.
"""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from storage import tables
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared
from storage.ids import ChatId, ConversationId, ItemId, ListId, PersonId
from storage.tables import chats, list_items, lists
from storage.values import Role

KEPT_DONE = 10  # A list remembers this many of the items that were ticked off.


@dataclass(frozen=True, slots=True)
class NamedList:
    id: ListId
    conversation_id: ConversationId
    name: str
    trusted: bool  # Its name was not made of untrusted words.
    chat: ChatId  # Where it was begun.
    owner: PersonId | None  # None for a group's list.


@dataclass(frozen=True, slots=True)
class Item:
    id: ItemId
    list_id: ListId
    text: str
    trusted: bool  # Its text was not made of untrusted words.
    author: PersonId
    recipient: PersonId | None
    due_at: float | None
    zone: str  # The time zone in which `due_at` is shown.
    done_at: float | None


_LISTS = (
    select(*columns(lists, NamedList), chats.c.id, chats.c.person_id)
    .select_from(lists.join(tables.conversations).join(chats, IN_ITS_CHAT))
    .order_by(lists.c.id)
)
_ITEM = columns(list_items, Item)
_ADD_ITEM = Prepared(insert(list_items).returning(*_ITEM))
_OVERDUE = Prepared(
    select(*_ITEM)
    .where(list_items.c.alert_at <= bindparam("now"))
    .order_by(list_items.c.alert_at)
    .limit(3)
)


def _find(db: Db, condition: ColumnElement[bool]) -> list[NamedList]:
    return db.all(NamedList, _LISTS.where(condition))


def get(db: Db, list_id: ListId) -> NamedList | None:
    return next(iter(_find(db, lists.c.id == list_id)), None)


def owned_by(db: Db, person_id: PersonId) -> list[NamedList]:
    return _find(db, chats.c.person_id == person_id)


def of_groups(db: Db, groups: Collection[ChatId]) -> list[NamedList]:
    return _find(db, chats.c.id.in_(groups))


def of_allowed_groups(db: Db) -> list[NamedList]:
    return _find(db, chats.c.is_group & (chats.c.role == Role.MEMBER))


def begun_in(db: Db, conversation_id: ConversationId) -> list[NamedList]:
    return _find(db, lists.c.conversation_id == conversation_id)


def add(db: Db, conversation_id: ConversationId, name: str, trusted: bool) -> NamedList:
    adding = insert(lists).values(conversation_id=conversation_id, name=name, trusted=trusted)
    (added,) = _find(db, lists.c.id == db.value(adding.returning(lists.c.id)))
    return added


def remove(db: Db, list_id: ListId) -> None:
    db.run(delete(lists).where(lists.c.id == list_id))


def items(db: Db, list_id: ListId) -> list[Item]:
    """Return a list's open and done items, in the order in which they were added."""
    found = select(*_ITEM).where(list_items.c.list_id == list_id)
    return db.all(Item, found.order_by(list_items.c.id))


def open_items(db: Db, list_id: ListId) -> list[Item]:
    return [one for one in items(db, list_id) if one.done_at is None]


def count_open(db: Db, list_ids: Collection[ListId]) -> dict[ListId, int]:
    """Count each list's open items. A list with none is left out."""
    row = list_items.c
    counting = select(row.list_id, func.count()).group_by(row.list_id)
    return db.mapping(counting.where(row.list_id.in_(list_ids), row.done_at.is_(None)))


def first_open(db: Db, list_ids: Collection[ListId], most: int) -> list[Item]:
    """Return up to `most` open items of each list, the oldest first."""
    row = list_items.c
    place = func.row_number().over(partition_by=row.list_id, order_by=row.id).label("place")
    ranked = (
        select(row.id, place).where(row.list_id.in_(list_ids), row.done_at.is_(None)).subquery()
    )
    wanted = row.id.in_(select(ranked.c.id).where(ranked.c.place <= most))
    return db.all(Item, select(*_ITEM).where(wanted).order_by(row.id))


def given_to(db: Db, person_id: PersonId, but_on: Collection[ListId], most: int) -> list[Item]:
    """Return the open items that are for a person, except those on some lists."""
    row = list_items.c
    theirs = row.recipient == person_id, row.done_at.is_(None), row.list_id.not_in(but_on)
    return db.all(Item, select(*_ITEM).where(*theirs).order_by(row.id).limit(most))


def item(db: Db, item_id: ItemId) -> Item | None:
    return db.first(Item, select(*_ITEM).where(list_items.c.id == item_id))


def add_item(
    db: Db, list_id: ListId, text: str, trusted: bool, author: PersonId, recipient: PersonId | None
) -> Item:
    people = {"author": author, "recipient": recipient}
    return db.one(Item, _ADD_ITEM, list_id=list_id, text=text, trusted=trusted, **people)


def set_due(db: Db, item_id: ItemId, due_at: float, zone: str) -> Item:
    this = update(list_items).where(list_items.c.id == item_id)
    return db.one(Item, this.values(due_at=due_at, alert_at=due_at, zone=zone).returning(*_ITEM))


def mark_done(db: Db, item_id: ItemId) -> Item:
    this = update(list_items).where(list_items.c.id == item_id)
    return db.one(Item, this.values(done_at=db.now, alert_at=None).returning(*_ITEM))


def drop_old_done(db: Db, list_id: ListId) -> None:
    """Delete all of a list's done items but the latest."""
    row = list_items.c
    done = select(row.id).where(row.list_id == list_id, row.done_at.is_not(None))
    old = db.column(done.order_by(row.done_at.desc(), row.id.desc()))[KEPT_DONE:]
    db.run(delete(list_items).where(row.id.in_(old)))


def newly_overdue(db: Db) -> list[Item]:
    """Return a few of the overdue items whose authors have not been told."""
    return db.all(Item, _OVERDUE, now=db.now)


def mark_alerted(db: Db, item_id: ItemId) -> None:
    db.run(update(list_items).where(list_items.c.id == item_id).values(alert_at=None))
