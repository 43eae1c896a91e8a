"""Backups, and moving a store from SQLite to PostgreSQL."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine, func, insert, make_url, select, text
from sqlalchemy.exc import DBAPIError

from storage.engine import sqlite
from storage.engine.db import Db
from storage.engine.schema import VERSION_TABLE, Outdated, StoreError
from storage.engine.store import Store, is_shared
from storage.tables import (
    blob_pieces,
    files,
    library_originals,
    library_pieces,
    metadata,
    outbox,
    web_files,
)


async def backup(url: str, target: Path) -> None:
    """Write a consistent copy of the store to a SQLite file. The bot may be running."""
    if target.exists():
        raise StoreError(f"{target} exists already.")
    try:
        if not is_shared(url):
            if not sqlite.path(url).exists():
                raise StoreError(f"There is no database at {sqlite.path(url)}.")
            return sqlite.snapshot(sqlite.path(url), target)
        draft = target.with_name(f"{target.name}.part")
        draft.unlink(missing_ok=True)
        async with Store.open(url, migrate=False), Store.open(f"sqlite:///{draft}"):
            pass
        began = time.time()
        with _connected(url) as source, _connected(f"sqlite:///{draft}") as copy:
            _copy(source, copy)
        with contextlib.closing(sqlite3.connect(draft)) as copied:
            sqlite.stamp(copied, began)
        draft.replace(target)
    except (OSError, sqlite3.Error, DBAPIError) as error:
        raise StoreError(f"The backup failed: {getattr(error, 'orig', error)}") from error


async def check_backup(file: Path, made_at: float) -> None:
    """Raise `StoreError` unless this version of Sayso can run on the file.

    A plain copy of a database is also stamped as a backup that was made at `made_at`.
    """
    try:
        with contextlib.closing(sqlite3.connect(file)) as copy:
            if (fault := copy.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(fault)
            if not copy.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchone():
                raise sqlite3.DatabaseError("it names no format")
            sqlite.stamp(copy, made_at)
    except sqlite3.Error as error:
        raise StoreError(f"That is not a sound backup of Sayso: {error}.") from error
    with contextlib.suppress(Outdated):  # The next start upgrades it.
        async with Store.open(f"sqlite:///{file}", migrate=False):
            pass


async def move(file: Path, url: str) -> dict[str, int]:
    """Copy a SQLite store to PostgreSQL in one transaction. Return each table's row count."""
    if not file.exists() or not is_shared(url):
        raise StoreError(f"It takes a SQLite store ({file}) and a postgresql:// URL.")
    async with Store.open(f"sqlite:///{file}"), Store.open(url) as store:
        if await store.read(_has_rows):
            raise StoreError("The PostgreSQL database holds a store already. Nothing was copied.")
    try:
        with _connected(f"sqlite:///{file}") as source, _connected(url) as target:
            return _copy(source, target)
    except DBAPIError as error:
        raise StoreError(f"Nothing was copied: {error.orig}") from error


def _has_rows(db: Db) -> bool:
    return any(db.run(select(table).limit(1)) for table in metadata.sorted_tables)


@contextlib.contextmanager
def _connected(url: str) -> Iterator[Connection]:
    driver = "postgresql+psycopg" if is_shared(url) else "sqlite"
    level = "REPEATABLE READ" if is_shared(url) else "SERIALIZABLE"
    engine = create_engine(
        make_url(url).set(drivername=driver),
        poolclass=NullPool,
        isolation_level=level,
        hide_parameters=True,
    )
    with engine.begin() as connection:
        yield connection


def _copy(source: Connection, target: Connection) -> dict[str, int]:
    """Copy all tables, and return each one's row count."""
    counts = dict.fromkeys(metadata.tables, 0)
    for table in metadata.sorted_tables:
        large = files, blob_pieces, library_originals, library_pieces, outbox, web_files
        batch = 5 if table in large else 2000
        for rows in (
            source.execute(select(table).execution_options(yield_per=batch)).mappings().partitions()
        ):
            target.execute(insert(table), [dict(row) for row in rows])
            counts[table.name] += len(rows)
        # Ids of deleted rows must not be used again, since the audit and `since` refer to them.
        if table.dialect_options["sqlite"]["autoincrement"] and (
            last := _last_id(source, table.name)
        ):
            if target.dialect.name == "sqlite":
                target.execute(
                    text("DELETE FROM sqlite_sequence WHERE name = :name"), {"name": table.name}
                )
                target.execute(
                    text("INSERT INTO sqlite_sequence VALUES (:name, :last)"),
                    {"name": table.name, "last": last},
                )
            else:
                target.execute(
                    select(func.setval(func.pg_get_serial_sequence(table.name, "id"), last))
                )
    return counts


def _last_id(source: Connection, table: str) -> int | None:
    """Return the highest id that the table has ever given out."""
    sqlites = "SELECT seq FROM sqlite_sequence WHERE name = :name"
    postgres = "SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))"
    last: int | None = source.scalar(
        text(sqlites if source.dialect.name == "sqlite" else postgres), {"name": table}
    )
    return last
