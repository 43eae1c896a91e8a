"""How SQLite is set up to be durable, and which of its errors pass."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, event, make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


def path(url: str) -> Path:
    return Path(make_url(url).database or "")


def engine(url: str) -> AsyncEngine:
    path(url).touch(mode=0o600)
    made = create_async_engine(
        make_url(url).set(drivername="sqlite+aiosqlite"),
        connect_args={"isolation_level": None},  # We say BEGIN ourselves.
        hide_parameters=True,
    )

    @event.listens_for(made.sync_engine, "connect")
    def prepare(connection: Any, _record: Any) -> None:
        cursor = connection.cursor()
        for pragma in PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")

    return made


@contextlib.contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    """Takes the write lock first: a transaction that reads and then asks for it fails at once."""
    try:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield
        connection.commit()
    except BaseException:
        connection.rollback()
        raise


def wipe_log(connection: Connection) -> None:
    """If this fails, the log is overwritten in its own time. The commit stands either way."""
    with contextlib.suppress(DBAPIError):
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def is_passing(error: DBAPIError) -> bool:
    return str(getattr(error.orig, "sqlite_errorname", "")).startswith(PASSING)
