"""The record of every request, decision and outcome. Nothing changes or deletes its rows."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, insert, select

from storage import conversations, people
from storage.calls import Call
from storage.db import Db, columns
from storage.people import Person
from storage.tables import audit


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


def add(db: Db, event: str, call: Call | None, by: Person | None = None, detail: str = "") -> None:
    values: dict[str, Any] = {"actor": by.id, "actor_name": by.name} if by else {}
    if call:
        values |= {
            "request": call.request_id,
            "chat": conversations.get(db, call.conversation_id).chat,
            "requester": call.requester,
            "requester_name": people.get(db, call.requester).name,
            "tool": call.tool,
            "arguments": call.arguments,
        }
    db.run(insert(audit), at=db.now, event=event, detail=detail, **values)


def after(db: Db, entry_id: int = 0, limit: int = 1000) -> list[Entry]:
    later = select(*columns(audit, Entry)).where(audit.c.id > entry_id)
    return db.all(Entry, later.order_by(audit.c.id).limit(limit))


def latest(db: Db, count: int, request: int | None = None) -> list[Entry]:
    chosen = select(*columns(audit, Entry)).order_by(audit.c.id.desc()).limit(count)
    return db.all(Entry, chosen if request is None else chosen.where(audit.c.request == request))[
        ::-1
    ]


def counts(db: Db) -> dict[str, int]:
    return dict(
        db.all(lambda *pair: pair, select(audit.c.event, func.count()).group_by(audit.c.event))
    )
