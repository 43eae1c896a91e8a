"""A request is a call that needs a yes."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, select, update

from storage import calls, tables
from storage.calls import Call
from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared
from storage.ids import ConversationId, PersonId, Place, RequestId, StepId, TurnId
from storage.tables import approvals, cards, requests
from storage.values import CallState, CardContent, Decide

LATELY = 500  # So many of the latest requests are searched for those that were settled lately.


@dataclass(frozen=True, slots=True)
class Request:
    call: Call
    id: RequestId
    token: str  # What its buttons carry.
    decide: Decide
    needed: int  # How many people must say yes.
    content: CardContent
    expires_at: float
    decided_by: str | None  # Names, for the card.
    decided_at: float | None
    standing: int | None  # The standing yes that approved it, if one did.

    @property
    def asks_admins(self) -> bool:
        """Whether its asker's own yes is not enough."""
        return self.decide == Decide.ADMIN or self.needed > 1


class Changes(TypedDict, total=False):
    token: str
    decide: Decide
    needed: int
    content: CardContent
    expires_at: float
    decided_by: str | None
    decided_at: float
    standing: int | None


_ALL = select(*calls.COLUMNS, *columns(requests, Request)).select_from(requests.join(tables.calls))
_ALL = _ALL.join(tables.conversations).where(tables.conversations.c.chat.is_not(None))
_IS_PENDING = tables.calls.c.state == CallState.PENDING
_IS_WAITING = tables.calls.c.state.in_(calls.WAITING)
_DUE = (
    _ALL.where(
        tables.calls.c.state == CallState.SCHEDULED, tables.calls.c.not_before <= bindparam("now")
    )
    .order_by(requests.c.id)
    .limit(bindparam("most"))
)
_ANY_OVERDUE = (
    select(requests.c.id)
    .join(tables.calls)
    .where(_IS_PENDING, requests.c.expires_at <= bindparam("now"))
    .limit(1)
)
_BY_ID = Prepared(_ALL.where(requests.c.id == bindparam("id")))
_BY_TOKEN = Prepared(_ALL.where(requests.c.token == bindparam("token")))
_OF_STEP = Prepared(_ALL.where(tables.calls.c.step_id == bindparam("step")).order_by(requests.c.id))
_ADD = Prepared(insert(requests).returning(requests.c.id))
_CHANGE = Prepared(update(requests).where(requests.c.id == bindparam("number")))
_CHANGE_CALL = Prepared(update(tables.calls).where(tables.calls.c.id == bindparam("call")))
_APPROVERS = Prepared(
    select(approvals.c.person_id)
    .where(approvals.c.request_id == bindparam("number"))
    .order_by(approvals.c.id)
)
_ADD_APPROVER = Prepared(insert(approvals))


def _from_row(*row: Any) -> Request:
    return Request(Call(*row[: len(calls.COLUMNS)]), *row[len(calls.COLUMNS) :])


def _find(db: Db, *conditions: ColumnElement[bool]) -> list[Request]:
    return db.all(_from_row, _ALL.where(*conditions).order_by(requests.c.id))


def add(
    db: Db, call: Call, decide: Decide, needed: int, content: CardContent, expires_at: float
) -> Request:
    number = db.value(
        _ADD,
        call_id=call.id,
        token=secrets.token_urlsafe(16),
        decide=decide,
        needed=needed,
        content=content,
        expires_at=expires_at,
    )
    db.run(_CHANGE_CALL, call=call.id, request_id=number)
    return db.one(_from_row, _BY_ID, id=number)


def get(db: Db, number: RequestId) -> Request | None:
    return db.first(_from_row, _BY_ID, id=number)


def by_token(db: Db, token: str) -> Request | None:
    return db.first(_from_row, _BY_TOKEN, token=token)


def of_step(db: Db, step_id: StepId) -> list[Request]:
    return db.all(_from_row, _OF_STEP, step=step_id)


def of_run(db: Db, conversation_id: ConversationId, run: TurnId) -> list[Request]:
    """The requests that one run of a task has made, in any of its turns."""
    turns = tables.turns
    since = select(turns.c.id).where(turns.c.conversation_id == conversation_id, turns.c.id >= run)
    return _find(
        db, tables.calls.c.turn_id.in_(since.where((turns.c.id == run) | (turns.c.run == run)))
    )


def pending(db: Db, conversation_id: ConversationId | None = None) -> list[Request]:
    return [r for r in waiting(db, conversation_id) if r.call.state == CallState.PENDING]


def waiting(db: Db, conversation_id: ConversationId | None = None) -> list[Request]:
    """The requests that wait for a yes, or for their time."""
    here = [] if conversation_id is None else [tables.calls.c.conversation_id == conversation_id]
    return _find(db, _IS_WAITING, *here)


def waiting_at(db: Db, place: Place) -> list[Request]:
    """Those that have a card in this place."""
    here = cards.c.chat == place.chat, cards.c.topic == place.topic
    alone = requests.c.id.in_(select(cards.c.request_id).where(*here))
    return _find(
        db, _IS_WAITING, alone | tables.calls.c.step_id.in_(select(cards.c.step_id).where(*here))
    )


def settled_lately(db: Db, person_id: PersonId, most: int) -> list[Request]:
    """Those that a person asked for or acted on, and that no longer wait. The latest is first."""
    call, audit = tables.calls.c, tables.audit.c
    last = db.value(select(func.max(requests.c.id))) or 0
    acted = exists().where(audit.call_id == call.id, audit.actor == person_id)
    found = _ALL.where(requests.c.id > last - LATELY, (call.requester == person_id) | acted)
    latest = func.coalesce(requests.c.decided_at, 0).desc(), requests.c.id.desc()
    return db.all(_from_row, found.where(~_IS_WAITING).order_by(*latest).limit(most))


def due(db: Db, most: int) -> list[Request]:
    """The scheduled ones whose time has come."""
    return db.all(_from_row, _DUE, now=db.now, most=most)


def overdue(db: Db, most: int) -> list[Request]:
    late = _ALL.where(_IS_PENDING, requests.c.expires_at <= db.now)
    return db.all(_from_row, late.order_by(requests.c.id).limit(most))


def any_overdue(db: Db) -> bool:
    return db.value(_ANY_OVERDUE, now=db.now) is not None


def approvers(db: Db, number: RequestId) -> list[PersonId]:
    """Who has said yes, in that order."""
    return db.column(_APPROVERS, number=number)


def add_approver(db: Db, number: RequestId, person_id: PersonId) -> None:
    db.run(_ADD_APPROVER, request_id=number, person_id=person_id, at=db.now)


def keep_approvers(db: Db, number: RequestId, kept: Collection[PersonId]) -> None:
    """Drop every yes but those of these people."""
    if others := set(approvers(db, number)).difference(kept):
        theirs = approvals.c.request_id == number, approvals.c.person_id.in_(others)
        db.run(delete(approvals).where(*theirs))


def renew_token(db: Db, number: RequestId) -> None:
    """Make the buttons that were sent so far stop working."""
    change(db, number, token=secrets.token_urlsafe(16))


def change(db: Db, number: RequestId, /, **changes: Unpack[Changes]) -> None:
    db.run(_CHANGE, number=number, **changes)
