"""`Db`, the handle through which a storage operation runs its statements."""

import dataclasses
import functools
import importlib
import math
import sqlite3
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Executable, Table

from storage.engine.prepared import Outcome, Prepared

T = TypeVar("T")
Statement = Executable | Prepared


class Lane(StrEnum):
    """A kind of background work. Within a lane, one job at a time runs for each key."""

    TURNS = "turns"  # Key: a conversation.
    CALL = "call"  # Key: a call.
    OUTBOX = "outbox"  # Key: a chat.
    SWEEP = "sweep"  # Key: 0. It deletes erased conversations and unused blobs.
    LIBRARY = "library"  # Key: 0. It indexes new documents and deletes old versions.
    # Work in the lanes below is not recorded in any row, so a crash may lose it.
    INTERRUPT = "interrupt"  # Key: a conversation.
    SUMMARY = "summary"  # Key: a conversation.
    MENU = "menu"  # Key: a person.


class NoRoom(Exception):
    """This write is too large for the disk, which still takes smaller ones."""


class Db:
    """A connection, the current time, and a way to start background work after the commit."""

    def __init__(
        self,
        connection: Connection,
        now: float,
        platforms: Sequence[str] = (),
        free_bytes: Callable[[], float] = lambda: math.inf,
        sqlite: sqlite3.Connection | None = None,
    ) -> None:
        self.connection = connection
        self.sqlite = sqlite  # The underlying SQLite connection, for prepared statements.
        self.now = now
        self.platforms = platforms  # The platforms that this process serves.
        self.free_bytes = free_bytes
        self.erased = False  # If set, deleted content is also wiped from the write-ahead log.
        self.messages_can_wait = False  # See `outbox.unhurried`.
        self.wakes: dict[tuple[Lane, int], None] = {}

    def wake(self, lane: Lane, key: int) -> None:
        """Have the lane's job for this key run once the transaction has committed."""
        self.wakes[lane, key] = None

    def _execute(self, statement: Statement, values: dict[str, Any]) -> Outcome:
        if isinstance(statement, Prepared):
            if self.sqlite:
                return statement.run(self.sqlite, self.connection.dialect, values)
            statement = statement.statement
        result = self.connection.execute(statement, values)
        return Outcome(list(result.all()) if result.returns_rows else [], result.rowcount)

    def run(self, statement: Statement, /, **values: Any) -> list[Any]:
        """Run a statement and return its rows, if it has any."""
        return self._execute(statement, values).rows

    def changed(self, statement: Statement, /, **values: Any) -> bool:
        """Run a statement and return whether it changed a row, as a compare-and-set needs."""
        return self._execute(statement, values).changed > 0

    def insert_all(self, statement: Statement, rows: Sequence[dict[str, Any]]) -> None:
        if len(rows) == 1:
            self._execute(statement, rows[0])
        elif rows:
            many = statement.statement if isinstance(statement, Prepared) else statement
            self.connection.execute(many, rows)

    def mapping(self, statement: Statement, /, **values: Any) -> dict[Any, Any]:
        """Return a dictionary from each row's first column to its second."""
        return {row[0]: row[1] for row in self.run(statement, **values)}

    def value(self, statement: Statement, /, **values: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        return next(iter(self.column(statement, **values)), None)

    def column(self, statement: Statement, /, **values: Any) -> list[Any]:
        """Return the first column of every row."""
        return [row[0] for row in self._execute(statement, values).rows]

    def all(self, record: Callable[..., T], statement: Statement, /, **values: Any) -> list[T]:
        """Return every row as a `record`."""
        return [record(*row) for row in self._execute(statement, values).rows]

    def one(self, record: Callable[..., T], statement: Statement, /, **values: Any) -> T:
        """Return the only row as a `record`. It is an error if there is not exactly one."""
        (row,) = self._execute(statement, values).rows
        return record(*row)

    def first(self, record: Callable[..., T], statement: Statement, /, **values: Any) -> T | None:
        """Return the first row as a `record`, or None if there is no row."""
        rows = self._execute(statement, values).rows
        return record(*rows[0]) if rows else None


def columns(table: Table, record: Any) -> list[Column[Any]]:
    """Return the table's columns that a dataclass holds, in its constructor's order."""
    return [table.c[field.name] for field in dataclasses.fields(record) if field.name in table.c]


def upsert(db: Db, table: Table, row: dict[str, Any]) -> None:
    """Insert a row, or change the given columns of the one that has its primary key."""
    db.run(_upsert(db.connection.dialect.name, table, tuple(row)), **row)


@functools.cache
def _upsert(dialect: str, table: Table, names: tuple[str, ...]) -> Prepared:
    adding = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {name: adding.excluded[name] for name in names}
    return Prepared(adding.on_conflict_do_update(index_elements=table.primary_key, set_=changes))
