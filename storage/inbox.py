"""The ids of the updates that were taken in, so that none counts twice."""

from sqlalchemy import bindparam, delete, exists, insert, select

from storage.db import Db
from storage.tables import inbox

# Telegram repeats an update for a day at most, and may use its id again after a week.
KEPT = 3 * 86400

_ID = bindparam("id", type_=inbox.c.id.type)
_ADD = (
    insert(inbox)
    .from_select(
        ["id", "at"],
        select(_ID, bindparam("at", type_=inbox.c.at.type)).where(
            ~exists().where(inbox.c.id == _ID)
        ),
    )
    .execution_options(preserve_rowcount=True)
)


def add(db: Db, update_id: int) -> bool:
    """False if this update was taken in before."""
    return db.changed(_ADD, id=update_id, at=db.now)


def prune(db: Db) -> None:
    db.run(delete(inbox).where(inbox.c.at < db.now - KEPT))
