"""Where each copy of a card stands, so that all of them can change together."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from storage.conversations import Address
from storage.db import Db, columns
from storage.tables import cards


@dataclass(frozen=True, slots=True)
class Card:
    id: int
    request_id: int | None
    stranger: int | None
    is_prompt: bool
    platform: str
    chat: int
    topic: int
    language: str
    message_id: int | None
    question_id: int | None
    is_latest: bool

    @property
    def address(self) -> Address:
        return Address(self.platform, self.chat, self.topic)


_COLUMNS = columns(cards, Card)
_BURY = (
    update(cards)
    .where(cards.c.chat == bindparam("in_chat"), cards.c.topic == bindparam("in_topic"))
    .where(cards.c.is_latest == True)  # noqa: E712 (SQLite uses the index only for a comparison.)
    .values(is_latest=False)
)


def _find(db: Db, *conditions: ColumnElement[bool]) -> list[Card]:
    return db.all(Card, select(*_COLUMNS).where(*conditions).order_by(cards.c.id))


def add(db: Db, address: Address, language: str, **more: Any) -> Card:
    bury(db, address)
    adding = insert(cards).values(language=language, is_latest=True).returning(*_COLUMNS)
    return db.one(Card, adding, **address.parts(), **more)


def add_copy(db: Db, card: Card, message_id: int) -> None:
    """Another message turns out to show the same request."""
    copy = {"request_id": card.request_id, "language": card.language, "message_id": message_id}
    db.run(insert(cards), **card.address.parts(), **copy)


def bury(db: Db, address: Address) -> None:
    """Words follow the cards here that a bare /approve might be an answer to."""
    db.run(_BURY, in_chat=address.chat, in_topic=address.topic)


def disown(db: Db, number: int) -> None:
    """Leave a request's cards as they stand in the chats, and send nothing more for them."""
    db.run(delete(cards).where(cards.c.request_id == number))


def of_request(db: Db, number: int) -> list[Card]:
    return _find(db, cards.c.request_id == number, ~cards.c.is_prompt)


def of_stranger(db: Db, person_id: int) -> list[Card]:
    return _find(db, cards.c.stranger == person_id)


def shown_as(db: Db, chat: int, message_id: int) -> Card | None:
    """The card that one of our messages is, or is a part of."""
    first = func.coalesce(cards.c.first_message_id, cards.c.message_id)
    found = _find(db, cards.c.chat == chat, cards.c.message_id >= message_id, first <= message_id)
    return found[0] if found else None


def drop_undelivered(db: Db, card_id: int) -> Card | None:
    undelivered = delete(cards).where(cards.c.id == card_id, cards.c.message_id.is_(None))
    return db.first(Card, undelivered.returning(*_COLUMNS))
