"""The store on SQLite: how it is made durable, and which of its errors pass."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, event, make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from storage import sqlite_driver
from storage.db import Db

PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


def path(url: str) -> Path:
    return Path(make_url(url).database or "")


def engine(url: str) -> AsyncEngine:
    if not path(url).exists():
        path(url).touch(mode=0o600)
    made = create_async_engine(
        make_url(url).set(drivername="sqlite+aiosqlite"),
        async_creator=lambda: sqlite_driver.connect(str(path(url))),
        hide_parameters=True,
    )

    @event.listens_for(made.sync_engine, "connect")
    def prepare(connection: Any, _record: Any) -> None:
        cursor = connection.cursor()
        for pragma in PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")

    return made


@contextlib.contextmanager
def transaction(db: Db) -> Iterator[None]:
    """Takes the write lock first: a transaction that reads and then asks for it fails at once."""
    try:
        db.connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield
        db.connection.commit()
    except BaseException:
        db.connection.rollback()
        raise
    if db.erased:
        with contextlib.suppress(DBAPIError):  # Then the log is overwritten in its own time.
            db.connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def is_passing(error: Exception) -> bool:
    return str(getattr(getattr(error, "orig", None), "sqlite_errorname", "")).startswith(PASSING)


def prepare(connection: Connection) -> None:
    """SQLite needs nothing beside our own tables."""


def keep_copy(connection: Connection, revision: str) -> None:
    file = Path(connection.engine.url.database or "")
    snapshot(file, file.with_name(f"{file.name}.format-{revision}"))


def snapshot(source: Path, target: Path) -> None:
    """One consistent moment of a database that may be in use, whole or not at all."""
    draft = target.with_name(f"{target.name}.part")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with (
            contextlib.closing(sqlite3.connect(source)) as old,
            contextlib.closing(sqlite3.connect(draft)) as new,
        ):
            old.backup(new)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
