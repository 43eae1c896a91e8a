"""A request is a call that needs a yes."""

import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, insert, select, update

from storage import calls, tables
from storage.calls import Call, State
from storage.conversations import Address
from storage.db import Db, columns
from storage.tables import cards, requests


@dataclass(frozen=True, slots=True)
class Request:
    id: int  # The short number that people see.
    token: str  # What its buttons carry.
    decide: str
    needed: int
    layout: dict[str, Any]  # The arguments as the card shows them.
    approvers: list[int]
    expires_at: float
    decided_by: str | None
    decided_at: float | None
    call: Call


_REQUEST = columns(requests, Request)
_IS_PENDING = tables.calls.c.state == State.PENDING
_ANY_OVERDUE = (
    select(requests.c.id)
    .join(tables.calls)
    .where(_IS_PENDING, requests.c.expires_at <= bindparam("now"))
    .limit(1)
)


def _find(db: Db, *conditions: ColumnElement[bool]) -> list[Request]:
    found = select(*_REQUEST, *calls.COLUMNS).select_from(requests.join(tables.calls))
    rows = db.run(found.where(*conditions).order_by(requests.c.id)).all()
    return [Request(*row[: len(_REQUEST)], Call(*row[len(_REQUEST) :])) for row in rows]  # type: ignore[call-arg]


def add(db: Db, call: Call, **values: Any) -> Request:
    values |= {"call_id": call.id, "token": secrets.token_urlsafe(16), "approvers": []}
    number = db.value(insert(requests).returning(requests.c.id), **values)
    db.run(update(tables.calls).where(tables.calls.c.id == call.id).values(request_id=number))
    return _find(db, requests.c.id == number)[0]


def get(db: Db, number: int) -> Request | None:
    return next(iter(_find(db, requests.c.id == number)), None)


def by_token(db: Db, token: str) -> Request | None:
    return next(iter(_find(db, requests.c.token == token)), None)


def of_step(db: Db, step_id: int) -> list[Request]:
    return _find(db, tables.calls.c.step_id == step_id)


def pending(db: Db, conversation_id: int | None = None) -> list[Request]:
    if conversation_id is None:
        return _find(db, _IS_PENDING)
    return _find(db, _IS_PENDING, tables.calls.c.conversation_id == conversation_id)


def pending_at(db: Db, address: Address) -> list[Request]:
    """The pending requests that have a card at this address."""
    place = (cards.c[name] == value for name, value in address.parts().items())
    return _find(db, _IS_PENDING, requests.c.id.in_(select(cards.c.request_id).where(*place)))


def overdue(db: Db) -> list[Request]:
    return _find(db, _IS_PENDING, requests.c.expires_at <= db.now)


def any_overdue(db: Db) -> bool:
    return db.value(_ANY_OVERDUE, now=db.now) is not None


def renew_token(db: Db, number: int) -> None:
    """The buttons that were sent so far stop working."""
    change(db, number, token=secrets.token_urlsafe(16))


def change(db: Db, number: int, **changes: Any) -> None:
    db.run(update(requests).where(requests.c.id == number).values(changes))
