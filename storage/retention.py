"""Deletes history that is older than the operator wants to keep."""

from sqlalchemy import Table, delete, exists, func, select, update

from storage import audit, files, tables, web_messages
from storage.calls import UNDER_WAY, WAITING
from storage.engine.db import Db
from storage.engine.store import Store
from storage.tables import calls, conversations, turns
from storage.values import TurnState

AT_ONCE = 100  # Rows that one transaction looks at, while other chats wait.


async def prune(store: Store, days: float) -> None:
    """Delete what is older than `days`, in batches. The next run completes an interrupted one."""
    cutoff = store.clock() - days * 86400
    for table, prune_some in (
        (turns, _prune_turns),
        (tables.files, _prune_files),
        (tables.audit, audit.drop_words_before),
    ):
        after = 0
        while last := await store.read(_end_of_batch, table, after):
            while await store.write(prune_some, cutoff, after + 1, last):
                pass
            after = last
    while await store.write(web_messages.prune, cutoff):
        pass


def _end_of_batch(db: Db, table: Table, after: int) -> int:
    """Return the last id of the next batch, or 0 if there are no more rows."""
    later = select(table.c.id).where(table.c.id > after).order_by(table.c.id).limit(AT_ONCE)
    return db.value(select(func.max(later.subquery().c.id))) or 0


def _prune_turns(db: Db, cutoff: float, first: int, last: int) -> None:
    unsettled = exists().where(
        calls.c.turn_id == turns.c.id, calls.c.state.in_([*WAITING, *UNDER_WAY])
    )
    old = select(turns.c.id).where(turns.c.at < cutoff, turns.c.state != TurnState.OPEN, ~unsettled)
    if not (ids := db.column(old.where(turns.c.id.between(first, last)))):
        return
    # A summary repeats what its turns said, so it goes too. A new one is made from the rest.
    covering = select(conversations.c.id).join(turns).correlate(None)
    covering = covering.where(turns.c.id.in_(ids), turns.c.id <= conversations.c.summary_upto)
    db.run(
        update(conversations).where(conversations.c.id.in_(covering)),
        summary="",
        summary_resources=[],
        summary_upto=0,
    )
    db.run(delete(turns).where(turns.c.id.in_(ids)))
    db.erased = True


def _prune_files(db: Db, cutoff: float, first: int, last: int) -> bool:
    """Empty the old files in this range of ids. Return whether some are still left."""
    file = tables.files.c
    ids, more = files.batch(db, file.id.between(first, last), file.at < cutoff, file.size > 0)
    files.empty_where(db, file.id.in_(ids))
    return more
