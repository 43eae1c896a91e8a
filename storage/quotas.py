"""Counts things that may happen only so often, such as an alert to the admins."""

from sqlalchemy import delete, select

from storage.engine.db import Db, upsert
from storage.tables import quotas


def take(db: Db, name: str, within: float, most: int = 1) -> bool:
    """True `most` times in a period of `within` seconds. Being refused writes nothing."""
    # A period that lies ahead comes of a clock that was set back.
    current = quotas.c.name == name, quotas.c.began <= db.now, quotas.c.ends > db.now
    found = next(iter(db.run(select(quotas.c.began, quotas.c.used).where(*current))), None)
    began, used = found or (db.now, 0)
    if used < most:
        upsert(db, quotas, {"name": name, "began": began, "ends": began + within, "used": used + 1})
    return bool(used < most)


def prune(db: Db) -> None:
    db.run(delete(quotas).where(quotas.c.ends <= db.now))
