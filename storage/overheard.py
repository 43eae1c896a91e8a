"""Recent talk in a group that said /listen on. It is never part of the history."""

from typing import NamedTuple

from sqlalchemy import delete, insert, select

from storage.engine.db import Db
from storage.ids import ConversationId
from storage.tables import overheard

MOST = 200  # Messages in one conversation.
KEPT = 48 * 3600  # Seconds.


class Remark(NamedTuple):
    at: float
    speaker: str
    text: str


def add(db: Db, conversation_id: ConversationId, speaker: str, text: str) -> None:
    """Store a remark, and delete the oldest ones beyond the limit."""
    db.run(
        insert(overheard), conversation_id=conversation_id, speaker=speaker, text=text, at=db.now
    )
    here = overheard.c.conversation_id == conversation_id
    newest = select(overheard.c.id).where(here).order_by(overheard.c.id.desc())
    if surplus := db.value(newest.offset(MOST).limit(1)):
        db.run(delete(overheard).where(here, overheard.c.id <= surplus))


def recent(db: Db, conversation_id: ConversationId) -> list[Remark]:
    kept = overheard.c.conversation_id == conversation_id, overheard.c.at > db.now - KEPT
    remarks = select(overheard.c.at, overheard.c.speaker, overheard.c.text).where(*kept)
    return db.all(Remark, remarks.order_by(overheard.c.id))


def erase(db: Db, conversation_id: ConversationId) -> None:
    db.run(delete(overheard).where(overheard.c.conversation_id == conversation_id))
    db.erased = True


def prune(db: Db) -> None:
    """Delete the remarks that are too old, in all conversations."""
    db.run(delete(overheard).where(overheard.c.at < db.now - KEPT))
