"""Watches on the mailbox. Each extends a reminder that has no due time, and has its number."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, or_, select, update

from storage import flags
from storage.calls import UNDER_WAY
from storage.conversations import IN_ITS_CHAT
from storage.engine.db import Db
from storage.engine.prepared import one_of
from storage.flags import Flag
from storage.ids import ConnectionId
from storage.reminders import COLUMNS_WITH_WATCH, Reminder, from_row
from storage.tables import (
    calls,
    chats,
    connections,
    conversations,
    people,
    reminders,
    turns,
    watches,
)
from storage.values import TRUSTED, CallState

_OURS = (
    select(*COLUMNS_WITH_WATCH)
    .select_from(watches.join(reminders).join(conversations).join(chats, IN_ITS_CHAT))
    .where(reminders.c.due_at.is_(None))  # With this, the database can start from an index.
    .where(chats.c.platform.in_(bindparam("platforms", expanding=True)))
    .order_by(watches.c.id)
)
_TO_SERVE = (
    _OURS.with_only_columns(watches.c.connection_id, connections.c.version, watches.c.id)
    .outerjoin(connections, connections.c.id == watches.c.connection_id)
    .outerjoin(people, people.c.id == connections.c.owner)
    .where(or_(watches.c.connection_id.is_(None), one_of(people.c.role, TRUSTED)))
)
_TO_SERVE_IN_A_PAUSE = _TO_SERVE.where(watches.c.folder == "")
_ON_CONNECTION = _OURS.where(watches.c.connection_id == bindparam("connection"))
_ON_MAIN = _OURS.where(watches.c.connection_id.is_(None))


class Source(NamedTuple):
    """A connection with its settings as they are now. Both fields are None for `main`."""

    connection_id: ConnectionId | None
    version: int | None


def ours(db: Db) -> list[Reminder]:
    """List the watches in the chats of this process's platforms."""
    return db.all(from_row, _OURS, platforms=db.platforms)


def on(db: Db, connection: ConnectionId | None) -> list[Reminder]:
    """List those of `ours` that are on one connection."""
    if connection is None:
        return db.all(from_row, _ON_MAIN, platforms=db.platforms)
    return db.all(from_row, _ON_CONNECTION, platforms=db.platforms, connection=connection)


def to_serve(db: Db) -> dict[Source, list[int]]:
    """Group the numbers of `ours` by connection. One that serves nobody is left out.

    So are filters while Sayso is paused.
    """
    query = _TO_SERVE_IN_A_PAUSE if flags.get(db, Flag.PAUSED) else _TO_SERVE
    numbers: dict[Source, list[int]] = {}
    for connection, version, number in db.run(query, platforms=db.platforms):
        numbers.setdefault(Source(connection, version), []).append(number)
    return numbers


def connected_addresses(db: Db) -> list[str]:
    """List the addresses of people's own connections, from which watches may send mail."""
    return db.column(select(connections.c.address))


def save_cursor(db: Db, number: int, cursor: str) -> None:
    db.run(update(watches).where(watches.c.id == number), cursor=cursor)


def unasked_calls(
    db: Db, watch: Reminder, tool: str, since: float
) -> list[tuple[float, dict[str, Any]]]:
    """List the time and arguments of each call that a watch made on a rule or a standing yes."""
    went_ahead = [*UNDER_WAY, CallState.SCHEDULED, CallState.DONE, CallState.UNKNOWN]
    query = (
        select(turns.c.at, calls.c.arguments)
        .join_from(turns, calls, calls.c.turn_id == turns.c.id)
        .where(turns.c.conversation_id == watch.conversation_id, turns.c.task == watch.id)
        .where(turns.c.at > since, calls.c.tool == tool, calls.c.state.in_(went_ahead))
        .where(or_(calls.c.request_id.is_(None), calls.c.unasked))
    )
    return [(at, arguments) for at, arguments in db.run(query)]


def note_restore(db: Db) -> None:
    """Record that a backup was restored, so that no watch acts on earlier mail a second time."""
    db.run(update(watches), restored=db.now)
