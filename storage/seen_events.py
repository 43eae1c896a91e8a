"""The ids of the events that were taken in, so that none counts twice, and each source's cursor."""

from sqlalchemy import bindparam, delete, exists, insert, select

from storage.engine.db import Db, upsert
from storage.engine.prepared import Prepared
from storage.tables import cursors, inbox

# Longer than any platform repeats an event for, and shorter than any takes to use an id again.
KEPT = 3 * 86400

_PLATFORM, _EVENT, _AT = (bindparam(column.name, type_=column.type) for column in inbox.c)
_IS_KNOWN = exists().where(inbox.c.platform == _PLATFORM, inbox.c.event_id == _EVENT)
_ADD = Prepared(
    insert(inbox)
    .from_select(list(inbox.c), select(_PLATFORM, _EVENT, _AT).where(~_IS_KNOWN))
    .execution_options(preserve_rowcount=True)
)


def add(db: Db, platform: str, event_id: str) -> bool:
    """False if this event was taken in before."""
    return db.changed(_ADD, platform=platform, event_id=event_id, at=db.now)


def prune(db: Db) -> None:
    db.run(delete(inbox).where(inbox.c.at < db.now - KEPT))


def cursor(db: Db, source: str) -> str | None:
    """Where a source has got to."""
    position: str | None = db.value(select(cursors.c.position).where(cursors.c.source == source))
    return position


def set_cursor(db: Db, source: str, position: str) -> None:
    upsert(db, cursors, {"source": source, "position": position})
