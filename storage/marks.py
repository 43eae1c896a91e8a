"""Small named facts about the whole bot."""

from typing import Any

from sqlalchemy import delete, select

from storage.db import Db, upsert
from storage.tables import marks


def get(db: Db, name: str) -> Any:
    return db.value(select(marks.c.value).where(marks.c.name == name))


def put(db: Db, name: str, value: Any) -> None:
    upsert(db, marks, name=name, value=value)


def clear(db: Db, name: str) -> bool:
    return db.changed(delete(marks).where(marks.c.name == name))


def once(db: Db, name: str, within: float) -> bool:
    """True the first time that it is asked, and again after `within` seconds."""
    last = get(db, name)
    if last is not None and db.now < last + within:
        return False
    put(db, name, db.now)
    return True
