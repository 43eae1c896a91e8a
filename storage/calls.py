"""Tool calls and the states that they move through."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, Unpack

from sqlalchemy import bindparam, insert, select, update

from storage import planned_files
from storage.engine.db import Db, Lane, columns
from storage.engine.prepared import Prepared, one_of
from storage.ids import CallId, ConnectionId, ConversationId, PersonId, RequestId, StepId, TurnId
from storage.tables import calls
from storage.values import CallState

UNDER_WAY = (CallState.APPROVED, CallState.STARTED, CallState.RUNNING)
WAITING = (CallState.PENDING, CallState.SCHEDULED)  # It waits for a yes, or for its time.
RECALL = "recall"  # The built-in tool that repeats the result of the call with a given id.
LONG_ARGUMENTS = 150  # Characters, of all of a call's arguments together.


@dataclass(slots=True)  # It is not frozen, because that would make loading a history much slower.
class Call:
    id: CallId
    conversation_id: ConversationId
    turn_id: TurnId
    step_id: StepId
    requester: PersonId
    wire_id: str  # As the model's server gave it.
    tool: str
    plugin: str
    arguments: dict[str, Any]
    fingerprint: str  # A hash of the settings that a yes to it depends on.
    state: CallState
    result: str
    sources: list[list[str]] | None
    links: list[str] | None
    runs: int
    request_id: RequestId | None
    shown_length: int | None  # How much of the result the model's server takes, if not all.
    has_pictures: bool
    untrusted: bool  # Its arguments were made of untrusted words.
    brings_untrusted: bool  # Its result holds other people's words.
    is_public: bool  # Anybody could learn its result, as with the weather.
    resources: list[str] | None  # Only somebody who has all of these may see its result.
    undo: Any  # What its tool needs to take it back, until that is done.
    planned: Any  # What its tool looked up for the card, and runs with.
    not_before: float | None
    unasked: bool  # It has a card, though a rule or a standing yes allows it.
    item: str  # The one mail or file that its result holds.
    is_listing: bool  # Its result only lists search hits.
    connection_id: ConnectionId | None  # The person's connection that it uses, if any.
    # It uses such a connection, or may quote what was read from one. Being an admin gives no right
    # to see it, and the audit holds only where it goes.
    is_confidential: bool
    trace: str  # What its tool needs to find out whether the effect happened.
    subject: str  # See `Plan.subject`.
    recalled: "Call | None" = None  # The call whose result it repeats. Only `of_steps` finds it.

    @property
    def has_long_arguments(self) -> bool:
        """Whether they are too long to be named in full when the call is folded."""
        return len(str(self.arguments)) > LONG_ARGUMENTS

    @property
    def was_asked(self) -> bool:
        """Whether it was put to a person."""
        return self.request_id is not None and not self.unasked


class Position(TypedDict):
    """Where a call stands in the history."""

    conversation_id: ConversationId
    turn_id: TurnId
    step_id: StepId
    requester: PersonId
    wire_id: str


class NewCall(Position):
    tool: str
    plugin: str
    arguments: dict[str, Any]
    state: CallState
    untrusted: bool
    result: NotRequired[str]
    fingerprint: NotRequired[str]
    connection_id: NotRequired[ConnectionId | None]
    is_confidential: NotRequired[bool]
    planned: NotRequired[Any]
    not_before: NotRequired[float | None]
    request_id: NotRequired[RequestId | None]
    subject: NotRequired[str]
    ruling: NotRequired[Sequence[Any]]


class Changes(TypedDict, total=False):
    result: str
    sources: Collection[tuple[str, str]] | None
    links: Collection[str] | None
    runs: int
    has_pictures: bool
    brings_untrusted: bool
    is_public: bool
    resources: list[str] | None
    undo: Any
    unasked: bool
    item: str
    is_listing: bool
    trace: str


COLUMNS = columns(calls, Call)
_ALL = select(*COLUMNS).order_by(calls.c.id)
_BY_ID = Prepared(_ALL.where(calls.c.id == bindparam("id")))
_OF_STEP = Prepared(_ALL.where(calls.c.step_id == bindparam("step")))
_OF_STEPS = _ALL.where(calls.c.step_id.in_(bindparam("steps", expanding=True)))
_ALIKE = Prepared(
    _ALL.where(
        calls.c.conversation_id == bindparam("conversation"),
        calls.c.requester == bindparam("requester"),
        calls.c.tool == bindparam("tool"),
        one_of(calls.c.state, [*WAITING, CallState.UNKNOWN, *UNDER_WAY]),
    )
)
_ADD = Prepared(insert(calls).returning(*COLUMNS))
_MOVE = Prepared(
    update(calls)
    .where(calls.c.id == bindparam("call"))
    .where(calls.c.state == bindparam("seen_state"), calls.c.runs == bindparam("seen_runs"))
    .returning(*COLUMNS)
)
_MOVE_JOINED = Prepared(
    update(calls).where(
        calls.c.request_id == bindparam("request"), calls.c.state == CallState.JOINED
    )
)


def add(db: Db, **values: Unpack[NewCall]) -> Call:
    call = db.one(Call, _ADD, **values)
    if call.state == CallState.APPROVED:
        db.wake(Lane.CALL, call.id)
    return call


def get(db: Db, call_id: CallId) -> Call | None:
    return db.first(Call, _BY_ID, id=call_id)


def of_step(db: Db, step_id: StepId) -> list[Call]:
    return db.all(Call, _OF_STEP, step=step_id)


def of_steps(db: Db, step_ids: Sequence[StepId]) -> list[Call]:
    found = db.all(Call, _OF_STEPS, steps=step_ids) if step_ids[1:] else of_step(db, step_ids[0])
    for call in found:
        if call.tool == RECALL:
            call.recalled = _recalled(db, call)
    return found


def _recalled(db: Db, call: Call) -> Call | None:
    """The call that first brought the result, even if a recall was itself recalled."""
    first = None
    while call.tool == RECALL and not call.plugin and call.state == CallState.DONE:
        earlier = get(db, call.arguments["call"])
        if earlier is None or earlier.id >= call.id:
            break
        first = call = earlier
    return first


def of_turn(db: Db, turn_id: TurnId) -> list[Call]:
    return db.all(Call, _ALL.where(calls.c.turn_id == turn_id))


def twins(
    db: Db, conversation_id: ConversationId, requester: PersonId, tool: str, arguments: Any
) -> list[Call]:
    """One person's identical calls in a conversation that are unsettled, or ended `unknown`."""
    alike = db.all(Call, _ALIKE, conversation=conversation_id, requester=requester, tool=tool)
    return [call for call in alike if call.arguments == arguments]


def latest_undoable(db: Db, conversation_id: ConversationId, requester: PersonId) -> CallId | None:
    theirs = calls.c.conversation_id == conversation_id, calls.c.requester == requester
    found = select(calls.c.id).where(*theirs, calls.c.undo.is_not(None))
    latest: CallId | None = db.value(found.order_by(calls.c.id.desc()).limit(1))
    return latest


def under_way(db: Db) -> list[Call]:
    return db.all(Call, _ALL.where(calls.c.state.in_(UNDER_WAY)))


def any_under_way(db: Db, conversation_id: ConversationId) -> bool:
    theirs = calls.c.conversation_id == conversation_id, calls.c.state.in_(UNDER_WAY)
    return db.first(Call, _ALL.where(*theirs)) is not None


def shorten(db: Db, call_ids: Collection[CallId], length: int) -> None:
    """Prompts hold no more than this of their results from now on."""
    db.run(update(calls).where(calls.c.id.in_(call_ids)).values(shown_length=length))


def move(db: Db, call: Call, state: CallState, **changes: Unpack[Changes]) -> Call | None:
    """Move a call to another state by compare-and-set. None if it has changed since it was read."""
    seen = {"call": call.id, "seen_state": call.state, "seen_runs": call.runs}
    times = {"started_at": db.now} if "runs" in changes else {}
    if call.runs and state not in (*WAITING, *UNDER_WAY):
        times["ended_at"] = db.now
    moved = db.first(Call, _MOVE, **seen, **times, state=state, **changes)
    if moved and state == CallState.APPROVED:
        db.wake(Lane.CALL, call.id)
    if moved and state not in (*WAITING, *UNDER_WAY):
        planned_files.drop(db, call.id)
        if moved.request_id is not None:
            db.run(_MOVE_JOINED, request=moved.request_id, state=state, result=moved.result)
    return moved
