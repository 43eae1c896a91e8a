"""What is kept about how a turn went: its requests to the model, and its calls' verdicts.

It is written with the steps and calls themselves, and read only when somebody asks why.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import exists, select, update

from storage import calls, tables, turns
from storage.calls import Call
from storage.conversations import Conversation
from storage.engine.db import Db
from storage.ids import ConversationId, PersonId, TurnId
from storage.tables import steps
from storage.values import Decide, TurnKind, TurnState


class Ground(StrEnum):
    """Why a call got its verdict."""

    READS = "reads"
    LOCAL = "local"  # It changes only Sayso's own rows.
    RULE = "rule"
    ACTS = "acts"
    GUEST = "guest"
    NEEDS_ADMIN = "needs admin"
    LACKS_MAIN = "lacks main"  # It acts through `main` for somebody who was not given that.
    NOT_GIVEN = "not given"
    MADE_UP_URL = "made-up url"
    COULD_LEAK = "could leak"
    UNTRUSTED = "untrusted"
    SHARES_WORDS = "shares words"
    REVISION = "revision"
    MAY_REPEAT = "may repeat"
    JOINED = "joined"


class Ruling(NamedTuple):
    """A call's verdict, as it was when the model made the call."""

    ground: Ground
    decide: Decide
    approvals: int = 1
    rule: int = 0  # The deciding rule's number in sayso.toml, from 1.


class Exchange(NamedTuple):
    """One request to the model. The counts are tokens, and are 0 if it got no answer."""

    milliseconds: int
    model: str = ""
    input: int = 0
    cached: int = 0
    cache_written: int = 0
    output: int = 0
    is_answered: bool = False
    is_guards: bool = False  # The guard asked again, with some content left out.


class StepTrace(NamedTuple):
    """How one step came about."""

    at: float  # When it was stored.
    tools: str  # The names of those offered, with spaces between.
    exchanges: Sequence[Exchange]


class TracedCall(NamedTuple):
    call: Call
    ruling: Ruling | None  # None if it was invalid, or was stored by an earlier release.
    seconds: float | None  # For how long it ran.


class TracedStep(NamedTuple):
    resources: list[str] | None
    trace: StepTrace | None  # None if it was stored by an earlier release, or is summarised.
    calls: list[TracedCall]


def last_turn(db: Db, conversation: Conversation, requester: PersonId | None) -> turns.Turn | None:
    """The latest turn since /new that the model has had, of one person or of anybody."""
    c = tables.turns.c
    found = select(c.id).where(
        c.conversation_id == conversation.id,
        c.id > conversation.since,
        c.kind.not_in([TurnKind.COMMAND, TurnKind.NOTICE]),
        c.aside.is_(None),
        (c.state != TurnState.OPEN) | exists().where(steps.c.turn_id == c.id),
        *([] if requester is None else [c.requester == requester]),
    )
    latest = db.value(found.order_by(c.id.desc()).limit(1))
    return None if latest is None else turns.get(db, latest)


def reported_on(db: Db, conversation: Conversation, report: turns.Turn) -> turns.Turn | None:
    """The turn whose requests a report tells of, if that is still kept."""
    c = tables.turns.c
    kept = select(c.id).where(c.id == report.about, c.id > conversation.since)
    found = db.value(kept) if report.kind == TurnKind.REPORT else None
    return None if found is None else turns.get(db, found)


def steps_of(db: Db, turn_id: TurnId) -> list[TracedStep]:
    rows = select(steps.c.id, steps.c.resources, steps.c.trace).where(steps.c.turn_id == turn_id)
    found = {
        step_id: TracedStep(resources, trace and _step_trace(*trace), [])
        for step_id, resources, trace in db.run(rows.order_by(steps.c.id))
    }
    c = tables.calls.c
    made = select(c.ruling, c.ended_at - c.started_at, *calls.COLUMNS).where(c.turn_id == turn_id)
    for ruling, seconds, *row in db.run(made.order_by(c.id)):
        call = Call(*row)
        found[call.step_id].calls.append(TracedCall(call, ruling and _ruling(*ruling), seconds))
    return list(found.values())


def drop_between(db: Db, conversation_id: ConversationId, after: TurnId, upto: TurnId) -> None:
    """Free the room of old turns' traces, since only the last turn's is ever shown."""
    c = tables.turns.c
    old = select(c.id).where(c.conversation_id == conversation_id, c.id > after, c.id <= upto)
    db.run(update(steps).where(steps.c.turn_id.in_(old)).values(trace=None))


def _step_trace(at: float, tools: str, exchanges: list[list[Any]]) -> StepTrace:
    return StepTrace(at, tools, [Exchange(*one) for one in exchanges])


def _ruling(ground: str, decide: str, approvals: int, rule: int) -> Ruling:
    return Ruling(Ground(ground), Decide(decide), approvals, rule)
