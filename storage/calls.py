"""Tool calls and the states that they move through."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import insert, select, update

from storage.db import Db, Lane, columns
from storage.tables import calls


class State(StrEnum):
    INVALID = "invalid"
    PENDING = "pending"
    JOINED = "joined"  # Identical to a pending call, whose state it shares from then on.
    APPROVED = "approved"  # By a person or by a rule, and not yet started.
    STARTED = "started"  # It has had no effect yet, so it can be started again.
    RUNNING = "running"  # Past its point of no return.
    DONE = "done"
    FAILED = "failed"
    UNKNOWN = "unknown"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


UNDER_WAY = (State.APPROVED, State.STARTED, State.RUNNING)


@dataclass(frozen=True, slots=True)
class Call:
    id: int
    conversation_id: int
    turn_id: int
    step_id: int
    requester: int
    wire_id: str
    tool: str
    plugin: str
    arguments: dict[str, Any]
    fingerprint: str  # Of what a yes to it depends on, when the call was made.
    state: str
    result: str
    sources: list[list[str]] | None
    links: list[str] | None
    runs: int
    request_id: int | None


COLUMNS = columns(calls, Call)
_ALL = select(*COLUMNS).order_by(calls.c.id)


def add(db: Db, **values: Any) -> Call:
    call = db.one(Call, insert(calls).returning(*COLUMNS), **values)
    if call.state == State.APPROVED:
        db.wake(Lane.CALL, call.id)
    return call


def get(db: Db, call_id: int) -> Call | None:
    return db.first(Call, _ALL.where(calls.c.id == call_id))


def of_steps(db: Db, step_ids: Collection[int]) -> list[Call]:
    return db.all(Call, _ALL.where(calls.c.step_id.in_(step_ids)))


def of_turn(db: Db, turn_id: int) -> list[Call]:
    return db.all(Call, _ALL.where(calls.c.turn_id == turn_id))


def twins(db: Db, conversation_id: int, requester: int, tool: str, arguments: Any) -> list[Call]:
    """One person's identical calls in a conversation that are unsettled, or ended `unknown`."""
    alike = _ALL.where(
        calls.c.conversation_id == conversation_id,
        calls.c.requester == requester,
        calls.c.tool == tool,
        calls.c.state.in_([State.PENDING, State.UNKNOWN, *UNDER_WAY]),
    )
    return [call for call in db.all(Call, alike) if call.arguments == arguments]


def under_way(db: Db) -> list[Call]:
    return db.all(Call, _ALL.where(calls.c.state.in_(UNDER_WAY)))


def any_under_way(db: Db, conversation_id: int) -> bool:
    theirs = calls.c.conversation_id == conversation_id, calls.c.state.in_(UNDER_WAY)
    return db.first(Call, _ALL.where(*theirs)) is not None


def move(db: Db, call: Call, state: State, **changes: Any) -> Call | None:
    """Compare and set. None if the call is no longer as it was read."""
    unchanged = calls.c.id == call.id, calls.c.state == call.state, calls.c.runs == call.runs
    moving = update(calls).where(*unchanged).values(state=state, **changes)
    moved = db.first(Call, moving.returning(*COLUMNS))
    if moved and state == State.APPROVED:
        db.wake(Lane.CALL, call.id)
    if moved and moved.request_id is not None:
        joined = calls.c.request_id == moved.request_id, calls.c.state == State.JOINED
        if state not in (State.PENDING, *UNDER_WAY):
            db.run(update(calls).where(*joined).values(state=state, result=moved.result))
    return moved
