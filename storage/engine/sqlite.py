"""The store's SQLite backend: connections, durable transactions, errors and copies."""

import contextlib
import json
import shutil
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Dialect, event, make_url
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from storage.engine.db import Db
from storage.flags import Flag

PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")
BUSY_MILLISECONDS = 5000  # How long a statement waits for another process's lock.
PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


def path(url: str) -> Path:
    return Path(make_url(url).database or "")


def engine(url: str) -> AsyncEngine:
    """Make the engine. A new database file is readable only by its owner."""
    if not path(url).exists():
        path(url).touch(mode=0o600)
    made = create_async_engine(
        make_url(url).set(drivername="sqlite+aiosqlite"),
        connect_args={
            "isolation_level": None,  # The driver begins no transaction; `transaction` does.
            "check_same_thread": False,  # Prepared statements run on the event loop's thread.
        },
        hide_parameters=True,
    )

    @event.listens_for(made.sync_engine, "do_connect")
    def connect(dialect: Dialect, record: ConnectionPoolEntry, args: Any, options: Any) -> Any:
        """Connect as usual, and remember the `sqlite3` connection that aiosqlite wraps."""

        def factory(*args: Any, **options: Any) -> sqlite3.Connection:
            connection = record.info["sqlite3"] = sqlite3.Connection(*args, **options)
            return connection

        return dialect.connect(*args, **options, factory=factory)

    @event.listens_for(made.sync_engine, "connect")
    def set_pragmas(connection: Any, _record: Any) -> None:
        cursor = connection.cursor()
        for pragma in PRAGMAS:
            cursor.execute(f"PRAGMA {pragma}")

    return made


@contextlib.contextmanager
def transaction(db: Db) -> Iterator[None]:
    """Run a write transaction.

    It takes the write lock first, because SQLite does not wait for the lock on behalf of a
    transaction that has already read.
    """
    try:
        if not db.connection.in_transaction():
            db.connection.begin()  # Otherwise SQLAlchemy might skip the commit.
        if not (db.sqlite and _begin_at_once(db.sqlite)):
            db.connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield
        db.connection.commit()
    except BaseException:
        db.connection.rollback()
        raise


def wipe_log(connection: Connection, milliseconds: int) -> bool:
    """Empty the write-ahead log, which still holds what was erased. Return whether that worked.

    It cannot while anybody reads from the log. No write can happen during the wait for readers,
    so that wait is limited to `milliseconds`.
    """
    bare(connection).execute(f"PRAGMA busy_timeout={milliseconds}")
    try:
        is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    except DBAPIError:
        return False
    finally:
        bare(connection).execute(f"PRAGMA busy_timeout={BUSY_MILLISECONDS}")
    return not is_busy


def _begin_at_once(sqlite: sqlite3.Connection) -> bool:
    """Begin on the event loop. Return False if that would mean waiting for another process."""
    cursor = sqlite.cursor()
    cursor.execute("PRAGMA busy_timeout=0")
    try:
        cursor.execute("BEGIN IMMEDIATE")
    except sqlite3.Error:
        return False
    finally:
        cursor.execute(f"PRAGMA busy_timeout={BUSY_MILLISECONDS}")
    return True


def bare(connection: Connection) -> sqlite3.Connection:
    """Return the underlying `sqlite3` connection, on which prepared statements run."""
    underlying: sqlite3.Connection = connection.info["sqlite3"]
    return underlying


@contextlib.contextmanager
def reshaping(db: Db) -> Iterator[None]:
    """Run a migration's transaction, with foreign keys checked only at its end.

    SQLite alters a table by making a new one and dropping the old. With foreign keys on, the drop
    would delete every row that refers to that table.
    """
    db.connection.exec_driver_sql("PRAGMA foreign_keys=OFF")  # It does nothing after BEGIN.
    try:
        with transaction(db):
            yield
            if orphan := db.connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                raise sqlite3.IntegrityError(f"a row of {orphan[0]} has lost its {orphan[2]} row")
    finally:
        db.connection.exec_driver_sql("PRAGMA foreign_keys=ON")


def is_passing(error: Exception) -> bool:
    """Whether the error is temporary, so that the operation should be tried again."""
    return _name_of(error).startswith(PASSING)


def is_full(error: Exception) -> bool:
    """Whether the error may mean that the disk is full."""
    return _name_of(error).startswith(("SQLITE_FULL", "SQLITE_IOERR"))


def _name_of(error: Exception) -> str:
    return str(getattr(getattr(error, "orig", None), "sqlite_errorname", ""))


def free_bytes(url: str) -> float:
    """Return by how many bytes the database can grow."""
    free: float = shutil.disk_usage(path(url).absolute().parent).free
    with contextlib.suppress(ImportError):  # Windows has no limit on the size of a file.
        import resource

        if (largest := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            free = min(free, largest - path(url).stat().st_size)
    return free


def prepare(connection: Connection) -> None:
    """Do nothing, since SQLite needs no tables besides our own."""


def keep_copy(connection: Connection, revision: str) -> None:
    """Make a safety copy beside the database, before an upgrade."""
    file = Path(connection.engine.url.database or "")
    snapshot(file, file.with_name(f"{file.name}.format-{revision}"))


def snapshot(source: Path, target: Path) -> None:
    """Make a consistent copy of a database that may be in use, and stamp it as a backup."""
    draft = target.with_name(f"{target.name}.part")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with (
            contextlib.closing(sqlite3.connect(source)) as old,
            contextlib.closing(sqlite3.connect(draft)) as new,
        ):
            began = time.time()
            old.backup(new)
            stamp(new, began)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def stamp(backup: sqlite3.Connection, at: float) -> None:
    """Mark a copy as a backup, so that Sayso knows after a restore that it may be out of date."""
    with backup:
        backup.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", (Flag.BACKUP, json.dumps(at)))
