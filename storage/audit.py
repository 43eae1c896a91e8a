"""The record of every request, decision and outcome. Nothing deletes its rows.

A call's words stay in it only if the call acted outside, or may have. Otherwise its arguments go
when it is settled, and the rest (a reason, an error) goes with its conversation.
"""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import func, insert, select, update

from storage import conversations, people
from storage.calls import UNDER_WAY, WAITING, Call
from storage.db import Db, columns
from storage.ids import ConversationId
from storage.people import Person
from storage.tables import audit, calls
from storage.values import CallState

_WORDLESS = update(audit).values(arguments=None, detail="", conversation_id=None)

# A call's last row is named after its state.
Event = CallState | Literal[
    "requested", "allowed", "refused", "approved", "reopened", "standing", "revoked",
    "admitted", "promoted", "demoted", "blocked", "linked", "unlinked",
    "invited", "uninvited", "reloaded",
    "paused", "resumed", "listen on", "listen off", "erased", "restored",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Entry:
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


def add(
    db: Db, event: Event, call: Call | None, by: Person | None = None, detail: str = ""
) -> None:
    """A row without the call's arguments, unless an earlier row of that call holds them."""
    holding = select(audit.c.id).where(audit.c.arguments.is_not(None))
    shown = call is not None and db.value(holding.where(audit.c.call_id == call.id)) is not None
    _add(db, event, call, by, detail, shown)


def begin(db: Db, event: Event, call: Call, acts: bool, detail: str = "") -> None:
    """A call's first row."""
    _add(db, event, call, None, detail, acts)


def settle(db: Db, call: Call, by: Person | None = None, detail: str = "") -> None:
    """A call's last row, named after its state."""
    add(db, call.state, call, by, detail)
    rows = update(audit).where(audit.c.call_id == call.id)
    if call.state in (CallState.DONE, CallState.UNKNOWN):
        db.run(rows.where(audit.c.arguments.is_not(None)).values(conversation_id=None))
    else:
        db.run(rows.values(arguments=None))


def settle_if_begun(db: Db, call: Call) -> None:
    if db.value(select(audit.c.id).where(audit.c.call_id == call.id)) is not None:
        settle(db, call)


def drop_words_of(db: Db, conversation_id: ConversationId) -> None:
    db.run(_WORDLESS.where(audit.c.conversation_id == conversation_id))


def drop_words_before(db: Db, moment: float) -> None:
    waiting = select(calls.c.id).where(calls.c.state.in_([*WAITING, *UNDER_WAY]))
    settled = func.coalesce(audit.c.call_id, 0).not_in(waiting)
    db.run(_WORDLESS.where(audit.c.conversation_id.is_not(None), audit.c.at < moment, settled))


def _add(
    db: Db, event: Event, call: Call | None, by: Person | None, detail: str, with_arguments: bool
) -> None:
    values: dict[str, Any] = {"actor": by.id, "actor_name": by.name} if by else {}
    if call:
        values |= {
            "request": call.request_id,
            "chat": conversations.get(db, call.conversation_id).chat.id,
            "requester": call.requester,
            "requester_name": people.get(db, call.requester).name,
            "tool": call.tool,
            "arguments": call.arguments if with_arguments else None,
            "call_id": call.id,
            "conversation_id": call.conversation_id,
        }
    db.run(insert(audit), at=db.now, event=event, detail=detail, **values)


def after(db: Db, entry_id: int = 0, limit: int = 1000) -> list[Entry]:
    later = select(*columns(audit, Entry)).where(audit.c.id > entry_id)
    return db.all(Entry, later.order_by(audit.c.id).limit(limit))


def latest(db: Db, count: int, request: int | None = None) -> list[Entry]:
    chosen = select(*columns(audit, Entry)).order_by(audit.c.id.desc()).limit(count)
    chosen = chosen if request is None else chosen.where(audit.c.request == request)
    return db.all(Entry, chosen)[::-1]


def counts(db: Db) -> dict[str, int]:
    return db.mapping(select(audit.c.event, func.count()).group_by(audit.c.event))
