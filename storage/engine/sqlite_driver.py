"""aiosqlite with one trip to its thread for a statement, where SQLAlchemy would make four.

Making a cursor, executing, fetching and closing are a trip each, and a trip costs more than most
statements.
"""

import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

import aiosqlite


async def connect(file: str) -> aiosqlite.Connection:
    def opened() -> sqlite3.Connection:
        # With no isolation level the driver begins no transaction. We say BEGIN ourselves.
        return sqlite3.connect(file, isolation_level=None, factory=_Eager, check_same_thread=False)

    connection = _Connection(opened, iter_chunk_size=64)
    connection._thread.daemon = True  # As SQLAlchemy does, so that it cannot hold up the exit.
    return await connection


def bare(connection: Any) -> sqlite3.Connection:
    """For use on the event loop, between two trips to the thread."""
    inner: sqlite3.Connection = connection._conn
    return inner


class _Outcome(NamedTuple):
    rows: list[Any]
    description: Any = None
    rowcount: int = -1
    lastrowid: int | None = None

    def fetchall(self) -> "_Outcome":
        """What `execute_fetchall` brings back across the threads: all of it."""
        return self


class _Eager(sqlite3.Connection):
    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        cursor = super().execute(sql, parameters)
        return _Outcome(cursor.fetchall(), cursor.description, cursor.rowcount, cursor.lastrowid)


class _Cursor:
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection
        self._take(_Outcome([]))

    def _take(self, outcome: Any) -> None:
        self._rows, self.description, self.rowcount, self.lastrowid = outcome

    async def __aenter__(self) -> "_Cursor":
        return self

    async def execute(self, sql: str, parameters: Any = ()) -> None:
        self._take(await self._connection.execute_fetchall(sql, parameters))

    async def executemany(self, sql: str, parameters: Iterable[Any]) -> None:
        self._take(
            _Outcome([], None, (await self._connection.executemany(sql, parameters)).rowcount)
        )

    async def fetchall(self) -> list[Any]:
        return list(self._rows)

    async def close(self) -> None:
        self._rows = []


class _Connection(aiosqlite.Connection):
    def cursor(self) -> Any:
        return _Cursor(self)
