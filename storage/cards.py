"""Where each copy of a card stands, so that all of them can change together."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, func, insert, select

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

    @property
    def address(self) -> Address:
        return Address(self.platform, self.chat, self.topic)


_COLUMNS = columns(cards, Card)


def _find(db: Db, *conditions: ColumnElement[bool]) -> list[Card]:
    return db.all(Card, select(*_COLUMNS).where(*conditions).order_by(cards.c.id))


def add(db: Db, address: Address, language: str, **more: Any) -> Card:
    return db.one(
        Card, insert(cards).returning(*_COLUMNS), language=language, **address.parts(), **more
    )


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
