"""The pictures that tools gave the model to look at."""

from collections.abc import Collection, Sequence

from sqlalchemy import delete, insert, select

from storage.calls import Call
from storage.engine.db import Db
from storage.ids import CallId
from storage.tables import calls, pictures

KEPT = 10  # Pictures per conversation. No prompt holds more.


def add(db: Db, call: Call, contents: Sequence[bytes]) -> None:
    """Store a call's pictures, and delete all but the conversation's newest `KEPT`."""
    db.insert_all(insert(pictures), [{"call_id": call.id, "content": one} for one in contents])
    here = select(pictures.c.id).join(calls).where(calls.c.conversation_id == call.conversation_id)
    older = db.column(here.order_by(pictures.c.id.desc()).offset(KEPT))
    db.run(delete(pictures).where(pictures.c.id.in_(older)))


def of(db: Db, call_ids: Collection[CallId]) -> dict[CallId, list[bytes]]:
    """Return the pictures of each of these calls."""
    found: dict[CallId, list[bytes]] = {}
    theirs = select(pictures.c.call_id, pictures.c.content).where(pictures.c.call_id.in_(call_ids))
    for call_id, content in db.run(theirs.order_by(pictures.c.id)):
        found.setdefault(call_id, []).append(content)
    return found


def drop(db: Db, call_ids: Collection[CallId]) -> None:
    db.run(delete(pictures).where(pictures.c.call_id.in_(call_ids)))
