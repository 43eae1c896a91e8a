"""What the console's processes learn through the store: who serves it, and when rows change."""

from dataclasses import dataclass

from sqlalchemy import delete, select, text

from storage.engine.db import Db, columns, upsert
from storage.tables import consoles


@dataclass(frozen=True, slots=True)
class Console:
    url: str
    is_served: bool  # False while its port cannot be used.


def announce(db: Db, process: str, console: Console, seconds: float | None) -> None:
    """Record one process's console, for so many seconds or else until the next start."""
    expires_at = None if seconds is None else db.now + seconds
    row = {"url": console.url, "is_served": console.is_served, "expires_at": expires_at}
    upsert(db, consoles, {"process": process, **row})


def withdraw(db: Db, process: str) -> None:
    db.run(delete(consoles).where(consoles.c.process == process))


def forget_earlier(db: Db) -> None:
    """At a start, delete what the processes that no longer run have left behind."""
    expires_at = consoles.c.expires_at
    db.run(delete(consoles).where(expires_at.is_(None) | (expires_at <= db.now)))


def best(db: Db) -> Console | None:
    """Return a console that is served if there is one, or None if no process even tries."""
    row = consoles.c
    current = select(*columns(consoles, Console)).where(
        row.expires_at.is_(None) | (row.expires_at > db.now)
    )
    return db.first(Console, current.order_by(row.is_served.desc(), row.url))


def change_stamp(db: Db) -> str:
    """Return a value that differs after any process's commit. Writers pay nothing for it."""
    asking = "PRAGMA data_version" if db.sqlite else "SELECT pg_current_snapshot()::text"
    return str(db.value(text(asking)))
