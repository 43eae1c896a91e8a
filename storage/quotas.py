"""Rate limits for things that may happen only so often, such as an alert to the admins."""

from sqlalchemy import delete, select

from storage.engine.db import Db, upsert
from storage.tables import quotas


def take(db: Db, name: str, within: float, most: int = 1) -> bool:
    """Use up one of the `most` allowed in `within` seconds. Return False if none is left."""
    # Ignore a period that begins in the future, which happens when the clock is set back.
    current = quotas.c.name == name, quotas.c.began <= db.now, quotas.c.ends > db.now
    found = next(iter(db.run(select(quotas.c.began, quotas.c.used).where(*current))), None)
    began, used = found or (db.now, 0)
    if used < most:
        upsert(db, quotas, {"name": name, "began": began, "ends": began + within, "used": used + 1})
    return bool(used < most)


def prune(db: Db) -> None:
    """Delete the periods that have ended."""
    db.run(delete(quotas).where(quotas.c.ends <= db.now))
