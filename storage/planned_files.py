"""The files that a call's plan added. They are kept from the card until the call has ended."""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, insert, select

from storage import blobs
from storage.engine.db import Db, Lane
from storage.engine.prepared import Prepared
from storage.files import Ready
from storage.ids import CallId
from storage.tables import planned_files

_OF_CALL = planned_files.c.call_id == bindparam("call")
_FIND = Prepared(
    select(planned_files.c.name, planned_files.c.content, planned_files.c.blob)
    .where(_OF_CALL)
    .order_by(planned_files.c.id)
)
_DROP = Prepared(delete(planned_files).where(_OF_CALL))


def add(db: Db, call_id: CallId, files: Sequence[Ready]) -> None:
    for file in files:
        content, blob = blobs.for_row(db, file.content)
        db.run(insert(planned_files), call_id=call_id, name=file.name, content=content, blob=blob)


def of(db: Db, call_id: CallId) -> list[Ready]:
    """Return a call's files in the order in which they were added, without reading blobs."""
    return [
        Ready(name, blobs.get(db, blob) if blob else content)
        for name, content, blob in db.run(_FIND, call=call_id)
    ]


def drop(db: Db, call_id: CallId) -> None:
    if db.changed(_DROP, call=call_id):
        db.wake(Lane.SWEEP, 0)
