"""Deletes history that is older than the operator wants to keep."""

from sqlalchemy import delete, exists, select, update

from storage import audit
from storage.calls import UNDER_WAY, WAITING
from storage.db import Db
from storage.files import EMPTIED
from storage.tables import calls, conversations, files, turns
from storage.values import TurnState

BATCH = 1000


def prune(db: Db, days: float) -> bool:
    """One batch. Returns whether there may be more."""
    cutoff = db.now - days * 86400
    unsettled = exists().where(
        calls.c.turn_id == turns.c.id, calls.c.state.in_([*WAITING, *UNDER_WAY])
    )
    old = select(turns.c.id).where(turns.c.at < cutoff, turns.c.state != TurnState.OPEN, ~unsettled)
    ids = db.column(old.order_by(turns.c.id).limit(BATCH))
    # A summary tells of the turns that it covers. The next one is made from those that are left.
    covers = exists().where(
        turns.c.id.in_(ids),
        turns.c.conversation_id == conversations.c.id,
        turns.c.id <= conversations.c.summary_upto,
    )
    db.run(update(conversations).where(covers).values(summary="", summary_upto=0))
    db.run(delete(turns).where(turns.c.id.in_(ids)))
    audit.drop_words_before(db, cutoff)
    db.erased = db.changed(
        update(files).where(files.c.at < cutoff, files.c.size > 0).values(EMPTIED)
    ) or bool(ids)
    return len(ids) == BATCH
