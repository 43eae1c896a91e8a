"""Stores large content in pieces, so that no single transaction holds up other chats.

A blob is written first, and becomes visible when a row of another table refers to it. Until then it
belongs to its conversation, for an hour at most. A blob that has neither a row nor a conversation
is deleted by `sweep`.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, func, insert, or_, select, update

from storage.engine.db import Db, Lane, NoRoom
from storage.engine.store import Store
from storage.ids import ConversationId
from storage.tables import blob_pieces, blobs, files, outbox, planned_files, web_files

PIECE = 256 << 10  # Bytes. Content that is no larger stays in its own row.
HELD = 3600  # Seconds.
SPARE = 1 << 20  # Bytes of the disk that are left for messages, whatever the files need.
_REFERENCES = (
    files.c.content_blob,
    files.c.text_blob,
    files.c.database_blob,
    outbox.c.blob,
    planned_files.c.blob,
    web_files.c.blob,
)


@dataclass(frozen=True, slots=True)
class Blob:
    id: int
    size: int

    def __len__(self) -> int:
        return self.size


Content = bytes | Blob


class Gone(Exception):
    """The blob has been deleted, wholly or in part."""


class Writer:
    """Writes one conversation's blobs, before the rows that will refer to them."""

    def __init__(self, store: Store, conversation_id: ConversationId) -> None:
        self._store = store
        self._conversation_id = conversation_id
        self.ids: list[int] = []

    async def write(self, content: bytes | bytearray) -> Content:
        """Store content as a blob, or return it as it is if it is small. May raise `NoRoom`."""
        if len(content) <= PIECE:
            return bytes(content)
        blob = await self._store.write(_begin, self._conversation_id, len(content))
        self.ids.append(blob.id)
        for start in range(0, len(content), PIECE):
            await self._store.write(_append, blob, bytes(content[start : start + PIECE]))
        return blob


@contextlib.asynccontextmanager
async def writing(store: Store, conversation_id: ConversationId) -> AsyncIterator[Writer]:
    """Provide a `Writer`. Blobs that no row refers to by the end of the block are deleted."""
    writer = Writer(store, conversation_id)
    try:
        yield writer
    finally:
        if writer.ids:
            await store.write(_let_go, blobs.c.id.in_(writer.ids))


def need_room(db: Db, size: int) -> None:
    """Raise `NoRoom` unless the disk has space for content of this size."""
    if 3 * size + SPARE > db.free_bytes():  # The log, table and outbox may each hold it.
        raise NoRoom


def _begin(db: Db, conversation_id: ConversationId, size: int) -> Blob:
    need_room(db, size)
    row = {"conversation_id": conversation_id, "size": size, "at": db.now}
    return db.one(Blob, insert(blobs).returning(blobs.c.id, blobs.c.size), **row)


def _append(db: Db, blob: Blob, piece: bytes) -> None:
    db.run(insert(blob_pieces), blob_id=blob.id, content=piece)


def for_row(db: Db, content: Content) -> tuple[bytes, int | None]:
    """Return the values for a row's content and blob columns. May raise `Gone`.

    Small content is stored in the row itself. For a blob, the row holds its id and no bytes.
    """
    if not isinstance(content, Blob):
        return content, None
    length = select(func.sum(func.length(blob_pieces.c.content)))
    if db.value(length.where(blob_pieces.c.blob_id == content.id)) != content.size:
        raise Gone
    _let_go(db, blobs.c.id == content.id)
    return b"", content.id


def get(db: Db, blob_id: int) -> Blob:
    if not (blob := db.first(Blob, select(blobs.c.id, blobs.c.size).where(blobs.c.id == blob_id))):
        raise Gone
    return blob


async def read(store: Store, content: Content) -> bytes:
    """Read content, one piece per operation. May raise `Gone`."""
    if not isinstance(content, Blob):
        return content
    pieces = []
    last = 0
    while found := await store.read(_piece_after, content, last):
        last, piece = found
        pieces.append(piece)
    if sum(map(len, pieces)) != content.size:
        raise Gone
    return await asyncio.to_thread(b"".join, pieces)


def read_at_once(db: Db, content: Content) -> bytes:
    """Read content within one operation. Use it only for a few megabytes at most."""
    if not isinstance(content, Blob):
        return content
    pieces = select(blob_pieces.c.content).where(blob_pieces.c.blob_id == content.id)
    return b"".join(db.column(pieces.order_by(blob_pieces.c.id)))


def _piece_after(db: Db, blob: Blob, last: int) -> tuple[int, bytes] | None:
    piece = blob_pieces.c
    later = select(piece.id, piece.content).where(piece.blob_id == blob.id, piece.id > last)
    return db.first(lambda *row: row, later.order_by(piece.id).limit(1))


def let_go_of(db: Db, conversation_id: ConversationId) -> None:
    """Release a conversation's blobs, so that those which no row refers to are deleted."""
    _let_go(db, blobs.c.conversation_id == conversation_id)


def _let_go(db: Db, chosen: ColumnElement[bool]) -> None:
    db.run(update(blobs).where(chosen).values(conversation_id=None))
    db.wake(Lane.SWEEP, 0)


def sweep(db: Db) -> bool:
    """Delete one piece of an unused blob. Return False if there is no such blob."""
    loose = select(blobs.c.id).where(
        or_(blobs.c.conversation_id.is_(None), blobs.c.at < db.now - HELD),
        *(blobs.c.id.not_in(select(one).where(one > 0)) for one in _REFERENCES),
    )
    if (blob_id := db.value(loose.order_by(blobs.c.id).limit(1))) is None:
        return False
    first = select(func.min(blob_pieces.c.id)).where(blob_pieces.c.blob_id == blob_id)
    if not db.changed(delete(blob_pieces).where(blob_pieces.c.id == first.scalar_subquery())):
        db.run(delete(blobs).where(blobs.c.id == blob_id))
        db.erased = True
    return True
