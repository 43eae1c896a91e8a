"""What an operation is given: a connection, the time, and a way to start work after the commit."""

import dataclasses
import importlib
import math
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, CursorResult, Executable, Table

T = TypeVar("T")


class Lane(StrEnum):
    """A kind of work. Within a lane, one job at a time runs for each key."""

    TURNS = "turns"  # Key: a conversation.
    CALL = "call"  # Key: a call.
    OUTBOX = "outbox"  # Key: a chat.
    # No row calls for these, so a crash may lose them.
    INTERRUPT = "interrupt"  # Key: a conversation.
    SUMMARY = "summary"  # Key: a conversation.
    MENU = "menu"  # Key: a person.


class NoRoom(Exception):
    """This write is too large for the disk, which still takes smaller ones."""


class Db:
    def __init__(
        self,
        connection: Connection,
        now: float,
        platforms: Sequence[str] = (),
        free_bytes: Callable[[], float] = lambda: math.inf,
    ) -> None:
        self.connection = connection
        self.now = now
        self.platforms = platforms  # Those whose work is this process's. Another does the rest.
        self.free_bytes = free_bytes
        self.erased = False  # Set it to have deleted content wiped from the log as well.
        self.messages_can_wait = False  # See `outbox.unhurried`.
        self.wakes: dict[tuple[Lane, int], None] = {}

    def wake(self, lane: Lane, key: int) -> None:
        """Have this lane look at its rows again, once the transaction has committed."""
        self.wakes[lane, key] = None

    def run(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def changed(self, statement: Executable, /, **values: Any) -> bool:
        """Whether the statement touched a row: the second half of a compare-and-set."""
        return self.run(statement, **values).rowcount > 0

    def inserted(self, statement: Executable, /, **values: Any) -> int:
        """The new row's id."""
        key: Any = self.run(statement, **values).inserted_primary_key
        return int(key[0])

    def insert_all(self, statement: Executable, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def mapping(self, statement: Executable, /, **values: Any) -> dict[Any, Any]:
        """From each row's first column to its second."""
        return {row[0]: row[1] for row in self.run(statement, **values)}

    def value(self, statement: Executable, /, **values: Any) -> Any:
        return self.run(statement, **values).scalar()

    def column(self, statement: Executable, /, **values: Any) -> list[Any]:
        return list(self.run(statement, **values).scalars())

    def all(self, record: Callable[..., T], statement: Executable, /, **values: Any) -> list[T]:
        return [record(*row) for row in self.run(statement, **values).all()]

    def one(self, record: Callable[..., T], statement: Executable, /, **values: Any) -> T:
        return record(*self.run(statement, **values).one())

    def first(self, record: Callable[..., T], statement: Executable, /, **values: Any) -> T | None:
        row = self.run(statement, **values).first()
        return None if row is None else record(*row)


def columns(table: Table, record: Any) -> list[Column[Any]]:
    """The table's columns that a dataclass holds, in the order that its constructor takes."""
    return [table.c[field.name] for field in dataclasses.fields(record) if field.name in table.c]


def upsert(db: Db, table: Table, row: dict[str, Any]) -> None:
    """Insert a row, or change the given columns of the one that has its primary key."""
    keys = [column.name for column in table.primary_key]
    dialect = importlib.import_module(f"sqlalchemy.dialects.{db.connection.dialect.name}")
    db.run(dialect.insert(table).values(row).on_conflict_do_update(index_elements=keys, set_=row))
