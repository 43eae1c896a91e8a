"""Stores the ids of received events, so that duplicates are dropped, and each source's cursor."""

from collections.abc import Collection

from sqlalchemy import bindparam, case, delete, exists, insert, select

from storage.engine.db import Db, upsert
from storage.engine.prepared import Prepared
from storage.tables import cursors, inbox

# Seconds for which an id is kept. No platform repeats an event later, or reuses an id sooner.
KEPT = 3 * 86400
KEPT_FOR_HOOKS = 7 * 86400  # Their senders may retry for more than three days.
HOOK = "hook "  # With a hook's name after it, this stands in the place of a platform.

_PLATFORM, _EVENT, _AT = (bindparam(column.name, type_=column.type) for column in inbox.c)
_IS_KNOWN = exists().where(inbox.c.platform == _PLATFORM, inbox.c.event_id == _EVENT)
_ADD = Prepared(
    insert(inbox)
    .from_select(list(inbox.c), select(_PLATFORM, _EVENT, _AT).where(~_IS_KNOWN))
    .execution_options(preserve_rowcount=True)
)


def add(db: Db, platform: str, event_id: str) -> bool:
    """Record an event's id. Returns False if it was already recorded."""
    return db.changed(_ADD, platform=platform, event_id=event_id, at=db.now)


def has_any(db: Db, platform: str, event_ids: Collection[str]) -> bool:
    """Whether one of these ids is recorded."""
    known = inbox.c.platform == platform, inbox.c.event_id.in_(event_ids)
    return db.value(select(inbox.c.at).where(*known)) is not None


def prune(db: Db) -> None:
    """Delete the ids that are too old to be repeated."""
    kept = case((inbox.c.platform.startswith(HOOK), KEPT_FOR_HOOKS), else_=KEPT)
    db.run(delete(inbox).where(inbox.c.at + kept < db.now))


def cursor(db: Db, source: str) -> str | None:
    """Return how far a source of events has been read."""
    position: str | None = db.value(select(cursors.c.position).where(cursors.c.source == source))
    return position


def set_cursor(db: Db, source: str, position: str) -> None:
    upsert(db, cursors, {"source": source, "position": position})
