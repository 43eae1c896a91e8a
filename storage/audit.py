"""The record of every request, decision and outcome. Nothing deletes its rows.

A call's arguments stay on record only if the call had an effect outside Sayso, or may have had
one. Otherwise they are removed when the call is settled, and its other words (a reason, an error)
are removed with its conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Select,
    and_,
    bindparam,
    exists,
    func,
    insert,
    or_,
    select,
    union,
    update,
)

from storage import conversations, people
from storage.calls import UNDER_WAY, WAITING, Call
from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared
from storage.ids import ConversationId, PersonId
from storage.people import Person
from storage.tables import audit, calls
from storage.values import CallState, DetailKind

AT_ONCE = 200  # The rows that one statement reads.
IDS_AT_ONCE = 5000  # The ids that one statement reads.
_WORDLESS = update(audit).values(
    arguments=None,
    looked_up=None,
    detail="",
    detail_kind=None,
    detail_values=None,
    conversation_id=None,
)
_OF_CALL = audit.c.call_id == bindparam("call")
_WITH_ARGUMENTS = audit.c.arguments.is_not(None)
_ADD = Prepared(insert(audit))
_HOLDING = Prepared(select(audit.c.arguments).where(_OF_CALL, _WITH_ARGUMENTS))
_CHANGE_HOLDING = Prepared(update(audit).where(_OF_CALL, _WITH_ARGUMENTS))

# A call's last row is named after its state.
Event = CallState | Literal[
    "requested", "allowed", "refused", "approved", "reopened", "edited", "standing", "revoked",
    "admitted", "promoted", "demoted", "blocked", "linked", "unlinked",
    "invited", "uninvited", "reloaded", "settings changed",
    "connected", "disconnected", "shared", "shared to read", "unshared", "busy on", "busy off",
    "paused", "resumed", "listen on", "listen off", "erased", "restored", "filtered",
    "document added", "document replaced", "document removed", "key added", "key revoked",
]  # fmt: skip

ENGLISH = {
    DetailKind.BY_RULE: "by a rule",
    DetailKind.BY_FIRST_RUN_LINK: "by the first-run link",
    DetailKind.BY_STANDING_YES: "by standing yes {0}",
    DetailKind.STANDING_YES: "standing yes {0}",
    DetailKind.APPROVALS: "{0} of {1}",
    DetailKind.STANDING_YES_FOR_TASK: "{0}, for task {1}",
    DetailKind.STANDING_YES_FOR_HOOK: "{0}, for the hook {1}",
    DetailKind.FROM_BACKUP: "from a backup of {0}",
    DetailKind.INVITATION: "invitation {0}",
    DetailKind.INVITATION_FOR: "invitation {0}, for {1}",
    DetailKind.BY_INVITATION: "{0}, by invitation {1}",
    DetailKind.RULES_AND_PLUGINS: "rules: {0}, plugins: {1}",
    DetailKind.MOVED_BY_FILTER: "filter {0}, mails: {1}",
    DetailKind.REASON: "The reason: {0}",
    DetailKind.REVISED: "A revised request replaces it.",
    DetailKind.SIMILAR_APPROVED: "A request much like it was approved.",
    DetailKind.POSTPONED: "It was put off until later.",
    DetailKind.WITHDRAWN_BY_MODEL: "The assistant withdrew it.",
    DetailKind.CHAT_RESTARTED: "The chat began afresh.",
    DetailKind.CHAT_ERASED: "The chat was erased.",
    DetailKind.RIGHT_LOST: "The requester lost the right.",
    DetailKind.REQUESTER_BLOCKED: "The requester was blocked.",
    DetailKind.TOOL_CHANGED: "The tool was changed or removed.",
}


@dataclass(frozen=True, slots=True)
class Detail:
    """A remark of Sayso's own, stored as a kind and values so that it can be translated."""

    kind: DetailKind
    values: tuple[int | str, ...] = ()  # They fill the numbered gaps of the kind's wording.

    def __str__(self) -> str:
        return ENGLISH[self.kind].format(*self.values)


@dataclass(frozen=True, slots=True)
class Entry:
    """The columns that `sayso audit` prints."""

    id: int
    at: float
    event: str
    request: int | None
    chat: int | None
    requester: int | None
    requester_name: str | None
    tool: str | None
    arguments: dict[str, Any] | None
    actor: int | None
    actor_name: str | None
    detail: str


@dataclass(frozen=True, slots=True)
class Row(Entry):
    """An entry with the further columns that /audit needs to group and translate it."""

    call_id: int | None
    looked_up: list[list[str]] | None  # The card's labels and values that stand for opaque ids.
    detail_kind: DetailKind | None
    detail_values: list[int | str] | None


@dataclass(frozen=True)
class Selection:
    """Which requests are wanted. Each condition must hold for one of a request's rows."""

    period: tuple[float, float] | None = None
    person: Person | None = None  # Who asked, who decided, or whose role was changed.
    tool: str | None = None
    request: int | None = None
    latest: int | None = None  # A number of rows.


def add(
    db: Db,
    event: Event,
    call: Call | None,
    by: Person | None = None,
    detail: Detail | str = "",
    *,
    subject: str | None = None,
) -> None:
    """Add a row. It has the call's arguments only if an earlier row of that call has them.

    `subject` is the handle of the person or chat that the event is about, if it has no call.
    """
    arguments = db.value(_HOLDING, call=call.id) if call else None
    _add(db, event, call, by, detail, arguments, subject)


def begin(
    db: Db,
    event: Event,
    call: Call,
    arguments: dict[str, Any] | None,
    detail: Detail | str = "",
    looked_up: Sequence[tuple[str, str]] = (),
) -> None:
    """Add a call's first row, with the arguments for the record and what their ids stand for."""
    _add(db, event, call, None, detail, arguments)
    if arguments is not None and looked_up:
        db.run(_CHANGE_HOLDING, call=call.id, looked_up=looked_up)


def settle(db: Db, call: Call, by: Person | None = None, detail: Detail | str = "") -> None:
    """Add a call's last row, which is named after its state."""
    add(db, call.state, call, by, detail)
    if call.state in (CallState.DONE, CallState.UNKNOWN):
        db.run(_CHANGE_HOLDING, call=call.id, conversation_id=None)
    else:
        db.run(_CHANGE_HOLDING, call=call.id, arguments=None, looked_up=None)


def settle_if_begun(db: Db, call: Call) -> None:
    """Add a call's last row, but only if the call is on record already."""
    if db.value(select(audit.c.id).where(audit.c.call_id == call.id)) is not None:
        settle(db, call)


def has_words_of(db: Db, conversation_id: ConversationId) -> bool:
    """Whether any row still holds a conversation's arguments or details."""
    theirs = select(audit.c.id).where(audit.c.conversation_id == conversation_id)
    return db.value(theirs.limit(1)) is not None


def drop_words_of(db: Db, conversation_id: ConversationId) -> None:
    """Remove the arguments and details that still belong to a conversation."""
    db.run(_WORDLESS.where(audit.c.conversation_id == conversation_id))


def drop_words_before(db: Db, moment: float, first: int, last: int) -> None:
    """Remove the words of old, settled calls from the rows with ids from `first` to `last`."""
    waits = exists().where(calls.c.id == audit.c.call_id, calls.c.state.in_([*WAITING, *UNDER_WAY]))
    old = audit.c.id.between(first, last), audit.c.at < moment
    db.erased |= db.changed(_WORDLESS.where(*old, audit.c.conversation_id.is_not(None), ~waits))


def _add(
    db: Db,
    event: Event,
    call: Call | None,
    by: Person | None,
    detail: Detail | str,
    arguments: dict[str, Any] | None,
    subject: str | None = None,
) -> None:
    is_free_text = not isinstance(detail, Detail) or detail.kind == DetailKind.REASON
    if call and call.is_confidential and is_free_text:
        detail = ""  # A result, an error or the reason for a no may quote what was read.
    values: dict[str, Any] = {"actor": by.id, "actor_name": by.name} if by else {}
    if call:
        values |= {
            "request": call.request_id,
            "chat": conversations.get(db, call.conversation_id).chat.id,
            "requester": call.requester,
            "requester_name": people.get(db, call.requester).name,
            "tool": call.tool,
            "arguments": arguments,
            "call_id": call.id,
            "conversation_id": call.conversation_id,
        }
    if isinstance(detail, Detail):
        values |= {"detail_kind": detail.kind, "detail_values": list(detail.values)}
    db.run(_ADD, at=db.now, event=event, detail=str(detail), subject=subject, **values)


def after(db: Db, entry_id: int = 0, limit: int = 1000) -> list[Entry]:
    """Return the entries that follow the one with this id."""
    later = select(*columns(audit, Entry)).where(audit.c.id > entry_id)
    return db.all(Entry, later.order_by(audit.c.id).limit(limit))


def ids(db: Db, wanted: Selection, limit: int | None = None) -> list[int]:
    """Return the ids of all the rows of the wanted requests, in order."""
    chosen = _chosen(db, wanted)
    found: list[int] = []
    while limit is None or len(found) < limit:
        later = chosen.where(audit.c.id > (found[-1] if found else 0)).order_by(audit.c.id)
        page = db.column(later.limit(IDS_AT_ONCE))
        found += page
        if len(page) < IDS_AT_ONCE:
            break
    return found[:limit]


def _chosen(db: Db, wanted: Selection) -> Select[Any]:
    c = audit.c
    chosen = select(c.id)
    if wanted.period:
        chosen = chosen.where(_whole(and_(c.at >= wanted.period[0], c.at < wanted.period[1])))
    if person := wanted.person:
        about = c.subject == person.handle
        chosen = chosen.where(_whole(or_(c.requester == person.id, c.actor == person.id, about)))
    if wanted.tool is not None:
        chosen = chosen.where(c.tool == wanted.tool)
    if wanted.request is not None:
        chosen = chosen.where(c.request == wanted.request)
    if wanted.latest is not None:
        last = db.column(select(c.id).order_by(c.id.desc()).limit(wanted.latest))
        chosen = chosen.where(_whole(c.id.in_(last)))
    return chosen


def _whole(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """Widen a condition to all the rows of each request or call that has a row which meets it."""
    ties = (audit.c.request, audit.c.call_id)
    return or_(condition, *(tie.in_(select(tie).where(condition).correlate(None)) for tie in ties))


def beginnings(db: Db, wanted: Selection, skip: int, limit: int) -> list[int]:
    """Return the id of the first row of each wanted request, from the newest backwards."""
    c, other = audit.c, audit.alias("other").c
    earlier = other.id < c.id
    is_first = or_(
        and_(c.request.is_not(None), ~exists().where(other.request == c.request, earlier)),
        and_(c.request.is_(None), ~exists().where(other.call_id == c.call_id, earlier)),
    )
    chosen = _chosen(db, wanted).where(is_first)
    return db.column(chosen.order_by(c.id.desc()).offset(skip).limit(limit))


def entries_at(db: Db, ids: Sequence[int]) -> list[Row]:
    """Return these rows, and the other rows of the same requests and calls."""
    c = audit.c
    ties = (
        tie.in_(select(tie).where(c.id.in_(ids)).correlate(None)) for tie in (c.request, c.call_id)
    )
    every = select(*columns(audit, Row)).order_by(c.id)
    return db.all(Row, every.where(or_(c.id.in_(ids), *ties)))


def began_at(db: Db) -> float | None:
    """Return the time of the oldest row, if there is any."""
    at: float | None = db.value(select(func.min(audit.c.at)))
    return at


def rows(db: Db, ids: Sequence[int]) -> list[Row]:
    """Return the rows with these ids."""
    every = select(*columns(audit, Row)).order_by(audit.c.id)
    batches = (ids[start : start + AT_ONCE] for start in range(0, len(ids), AT_ONCE))
    return [row for some in batches for row in db.all(Row, every.where(audit.c.id.in_(some)))]


def has_request(db: Db, number: int) -> bool:
    return db.value(select(audit.c.id).where(audit.c.request == number).limit(1)) is not None


def tools(db: Db) -> list[str]:
    """Return the names of all the tools on record."""
    return list(db.column(select(audit.c.tool).where(audit.c.tool.is_not(None)).distinct()))


def names(db: Db) -> list[tuple[PersonId, str]]:
    """Return everybody on record, under each name that they have had."""
    c = audit.c
    both = union(select(c.requester, c.requester_name), select(c.actor, c.actor_name))
    return [(id, name or "") for id, name in db.run(both) if id is not None]


def counts(db: Db) -> dict[str, int]:
    """Count the rows of each event."""
    return db.mapping(select(audit.c.event, func.count()).group_by(audit.c.event))
