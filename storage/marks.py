"""Small named facts about the whole bot."""

from typing import Any

from sqlalchemy import delete, select

from storage.db import Db, upsert
from storage.tables import marks

PAUSED = "paused"
BACKUP = "backup"  # Only a backup has it: when it was made.
PRIVACY_MODE = "privacy mode"


def get(db: Db, name: str) -> Any:
    return db.value(select(marks.c.value).where(marks.c.name == name))


def beginning(db: Db, prefix: str) -> list[str]:
    return db.column(select(marks.c.name).where(marks.c.name.startswith(prefix, autoescape=True)))


def put(db: Db, name: str, value: Any) -> None:
    upsert(db, marks, name=name, value=value)


def clear(db: Db, name: str) -> bool:
    return db.changed(delete(marks).where(marks.c.name == name))


def within_quota(db: Db, name: str, most: int, within: float) -> bool:
    """True `most` times in a period of `within` seconds. Being refused writes nothing."""
    began, used = get(db, name) or (db.now, 0)
    if not began <= db.now < began + within:  # A clock that was set back begins a period too.
        began, used = db.now, 0
    if used < most:
        put(db, name, [began, used + 1])
    return bool(used < most)


def once(db: Db, name: str, within: float) -> bool:
    return within_quota(db, name, 1, within)
