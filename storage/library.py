"""The library's documents, and the writing of their index.

Each version of a document is a row. Its passages are stored a few at a time while it is waiting,
and no search sees them. One commit then makes it ready and retires the version before it.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Column, Table, bindparam, delete, exists, func, insert, or_, select, update

from storage.blobs import PIECE, need_room
from storage.engine.db import Db, Lane, columns, upsert
from storage.engine.prepared import Prepared
from storage.engine.store import Store
from storage.ids import ConversationId, PersonId
from storage.tables import (
    library_documents,
    library_files,
    library_originals,
    library_passages,
    library_pieces,
    library_terms,
)
from storage.values import Attachment, DocumentState

PASSAGES_AT_ONCE = 8  # One transaction stores or deletes this many, while other chats wait.
UPLOADED = "upload"  # In place of a platform: the file was put into the store directly.


class Passage(NamedTuple):
    """A part of a document that is found, and cited, as a whole."""

    page: int  # Zero if the document has no pages.
    heading: str
    text: str


@dataclass(frozen=True, slots=True)
class Document:
    """One version of a document. `storage/tables.py` explains the fields."""

    id: int
    name: str
    state: DocumentState
    platform: str
    attachment: Attachment | None
    author: PersonId | None
    conversation_id: ConversationId | None
    fingerprint: str
    passages: int
    indexed: int
    tables: list[str]
    fault: str
    size: int
    pages: int
    doubts: list[str] | None
    has_original: bool
    at: float

    @property
    def percent(self) -> int:
        """How much of it has been indexed."""
        return 100 * self.indexed // max(self.passages, 1)

    @property
    def is_from_folder(self) -> bool:
        return not self.platform


_row = library_documents.c
_DOCUMENTS = select(*columns(library_documents, Document))
# Only a process that serves the platform can download a file that was sent there.
_IS_OURS_TO_INDEX = (_row.state == DocumentState.WAITING) & or_(
    _row.platform == "",
    _row.platform == UPLOADED,
    _row.platform.in_(bindparam("platforms", expanding=True)),
)
LIBRARY_HAS_WORK = exists().where(_IS_OURS_TO_INDEX | (_row.state == DocumentState.RETIRED))
_ANY = Prepared(
    select(_row.id)
    .where((_row.state == DocumentState.READY) | (_row.state == DocumentState.WAITING))
    .limit(1)
)
_READ = {"attachment": None, "author": None, "conversation_id": None}


def has_documents(db: Db) -> bool:
    """Whether there is anything to search, now or once it has been indexed."""
    return db.value(_ANY) is not None


def documents(db: Db, name: str | None = None) -> list[Document]:
    """Return the versions that are not retired, of all documents or of one."""
    current = _DOCUMENTS.where(_row.state != DocumentState.RETIRED).order_by(_row.id)
    return db.all(Document, current if name is None else current.where(_row.name == name))


def get(db: Db, document_id: int) -> Document | None:
    """Return a version, unless it is retired."""
    wanted = _row.id == document_id, _row.state != DocumentState.RETIRED
    return db.first(Document, _DOCUMENTS.where(*wanted))


def count(db: Db) -> int:
    """Count the versions that are not retired."""
    return int(db.value(select(func.count()).where(_row.state != DocumentState.RETIRED)))


def listing(db: Db, skip: int, most: int) -> list[Document]:
    """Return some versions by name. Those that are not ready come first, to be noticed."""
    order = _row.state == DocumentState.READY, func.lower(_row.name), _row.id
    current = _DOCUMENTS.where(_row.state != DocumentState.RETIRED).order_by(*order)
    return db.all(Document, current.offset(skip).limit(most))


def passages_of(db: Db, document: Document, skip: int, most: int) -> dict[int, Passage]:
    """Return consecutive passages of a document, by their ids."""
    row = library_passages.c
    ids = select(row.id).where(row.document_id == document.id).order_by(row.id)
    wanted = row.id.in_(ids.offset(skip).limit(most))
    found = select(row.id, row.page, row.heading, row.text).where(wanted).order_by(row.id)
    return {passage_id: Passage(*rest) for passage_id, *rest in db.run(found)}


def passages_before(db: Db, document: Document, passage_id: int) -> int:
    row = library_passages.c
    earlier = row.document_id == document.id, row.id < passage_id
    return int(db.value(select(func.count()).where(*earlier)))


def next_to_index(db: Db) -> Document | None:
    oldest = _DOCUMENTS.where(_IS_OURS_TO_INDEX).order_by(_row.id).limit(1)
    return db.first(Document, oldest, platforms=db.platforms)


def queue(
    db: Db,
    name: str,
    attachment: Attachment | None = None,
    author: PersonId | None = None,
    conversation_id: ConversationId | None = None,
    fault: str = "",
) -> None:
    """Add a version to be indexed, in place of any unfinished one of that name.

    Without an attachment, it is the folder's file. `fault` is why the last attempt failed.
    """
    retire(db, [one for one in documents(db, name) if one.state != DocumentState.READY])
    db.run(
        insert(library_documents),
        name=name,
        platform=attachment.platform if attachment else "",
        attachment=attachment,
        author=author,
        conversation_id=conversation_id,
        fault=fault,
        size=attachment.size if attachment else 0,
        at=db.now,
    )
    db.wake(Lane.LIBRARY, 0)


def begin_upload(db: Db, name: str, size: int, author: PersonId, fault: str) -> Document:
    """Add a version whose file is about to be stored. May raise `NoRoom`.

    It counts as failed, with this `fault`, until `end_upload`. So after a crash, nothing waits for
    the rest of the file.
    """
    need_room(db, size)
    retire(db, [one for one in documents(db, name) if one.state != DocumentState.READY])
    adding = insert(library_documents).returning(*columns(library_documents, Document))
    unfinished = {"state": DocumentState.FAILED, "fault": fault, "at": db.now}
    row = {"name": name, "platform": UPLOADED, "author": author, "size": size, **unfinished}
    return db.one(Document, adding.values(row))


def end_upload(db: Db, document: Document) -> None:
    """Queue a version whose file is whole, unless it was retired meanwhile."""
    unfinished = _row.id == document.id, _row.state == DocumentState.FAILED
    db.run(update(library_documents).where(*unfinished), state=DocumentState.WAITING, fault="")
    db.wake(Lane.LIBRARY, 0)


async def keep_original(store: Store, document: Document, content: bytes) -> None:
    """Store a version's file, a piece at a time. May raise `NoRoom`."""
    await store.read(need_room, len(content))
    for position, start in enumerate(range(0, len(content), PIECE)):
        await store.write(_add_to_original, document, position, content[start : start + PIECE])


def _add_to_original(db: Db, document: Document, position: int, content: bytes) -> None:
    if get(db, document.id):
        piece = {"document_id": document.id, "position": position, "content": content}
        upsert(db, library_originals, piece)


async def original(store: Store, document: Document) -> bytes | None:
    """Read a version's file. None if it is being deleted."""
    pieces = [
        await store.read(_piece, library_originals, document, position)
        for position in range(math.ceil(document.size / PIECE))
    ]
    return None if None in pieces else await asyncio.to_thread(b"".join, filter(None, pieces))


async def drop_original(store: Store, document: Document) -> None:
    row = library_originals.c
    while await store.write(_delete_some, library_originals, row.position, document.id, 1):
        pass


def begin(db: Db, document: Document, fingerprint: str, passages: int) -> bool:
    """Note what is about to be indexed, and return whether to go on.

    If the file changed while its indexing was interrupted, a new version is queued instead.
    """
    if not document.indexed or document.fingerprint == fingerprint:
        return _change(db, document, document.indexed, fingerprint=fingerprint, passages=passages)
    if _change(db, document, document.indexed, state=DocumentState.RETIRED):
        if document.platform == UPLOADED:
            _queue_upload_again(db, document)
        else:
            queue(db, document.name, document.attachment, document.author, document.conversation_id)
    return False


def _queue_upload_again(db: Db, old: Document) -> None:
    """Hand an uploaded file on to a new version, since it can be fetched from nowhere else."""
    same = {"name": old.name, "platform": UPLOADED, "author": old.author, "size": old.size}
    new = db.value(insert(library_documents).returning(_row.id), **same, at=db.now)
    its = library_originals.c.document_id == old.id
    db.run(update(library_originals).where(its).values(document_id=new))


def add_passages(
    db: Db, document: Document, start: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]
) -> bool:
    """Store the passages from number `start` on, each with its terms' frequencies.

    Return False if the version was retired meanwhile, or another process has stored them.
    """
    length = _row.length + sum(sum(terms.values()) for _passage, terms in passages)
    if not _change(db, document, start, indexed=start + len(passages), length=length):
        return False
    adding = insert(library_passages).returning(library_passages.c.id)
    rows = []
    for passage, terms in passages:
        passage_id = db.value(adding, document_id=document.id, **passage._asdict())
        same = {"passage_id": passage_id, "document_id": document.id, "length": sum(terms.values())}
        rows += [same | {"term": term, "frequency": count} for term, count in terms.items()]
    db.insert_all(insert(library_terms), rows)
    return True


def add_piece(db: Db, document: Document, position: int, content: bytes) -> None:
    """Store one piece of a spreadsheet's database, unless the version has stopped waiting."""
    if db.value(select(_row.state).where(_row.id == document.id)) == DocumentState.WAITING:
        piece = {"document_id": document.id, "position": position, "content": content}
        upsert(db, library_pieces, piece)


async def database(store: Store, document: Document) -> bytes | None:
    """Read a spreadsheet's database, a piece at a time. None if it was retired meanwhile."""
    pieces: list[bytes] = []
    while piece := await store.read(_piece, library_pieces, document, len(pieces)):
        pieces.append(piece)
    return b"".join(pieces) if document in await store.read(documents, document.name) else None


def _piece(db: Db, table: Table, document: Document, position: int) -> bytes | None:
    piece = table.c
    wanted = piece.document_id == document.id, piece.position == position
    content: bytes | None = db.value(select(piece.content).where(*wanted))
    return content


def describe(
    db: Db, document: Document, *, size: int, pages: int, doubts: list[str], has_original: bool
) -> None:
    """Record what was learnt of a version's file by reading it."""
    learnt = {"size": size, "pages": pages, "doubts": doubts, "has_original": has_original}
    db.run(update(library_documents).where(_row.id == document.id).values(learnt))


def finish(
    db: Db, document: Document, passages: int, tables: Sequence[str], description: str
) -> bool:
    """Put a fully indexed version in the old one's place. False if it was retired meanwhile."""
    ready = {"state": DocumentState.READY, "tables": list(tables), "description": description}
    if not _change(db, document, passages, **ready, **_READ, fault=""):
        return False
    retire(db, [one for one in documents(db, document.name) if one.id != document.id])
    return True


def fail(db: Db, document: Document, fault: str) -> bool:
    """Record why a version cannot be read. False if it was retired meanwhile."""
    waiting = _row.id == document.id, _row.state == DocumentState.WAITING
    failed = {"state": DocumentState.FAILED, "fault": fault, **_READ}
    return db.changed(update(library_documents).where(*waiting).values(failed))


def _change(db: Db, document: Document, stored: int, /, **values: Any) -> bool:
    """Change a version only if it is still waiting, with this many passages stored."""
    unchanged = _row.id == document.id, _row.state == DocumentState.WAITING, _row.indexed == stored
    return db.changed(update(library_documents).where(*unchanged).values(values))


def retire(db: Db, versions: Sequence[Document]) -> None:
    """Hide these versions at once. `sweep` deletes them afterwards."""
    for version in versions:
        chosen = update(library_documents).where(_row.id == version.id)
        db.run(chosen.values(state=DocumentState.RETIRED, **_READ))
        db.wake(Lane.LIBRARY, 0)


def sweep(db: Db) -> bool:
    """Delete a small part of a retired version. Return False if there is none."""
    retired = db.value(select(_row.id).where(_row.state == DocumentState.RETIRED).limit(1))
    if retired is None:
        return False
    for table, key, most in (
        (library_passages, library_passages.c.id, PASSAGES_AT_ONCE),
        (library_pieces, library_pieces.c.position, 1),
        (library_originals, library_originals.c.position, 1),
    ):
        if _delete_some(db, table, key, retired, most):
            return True
    db.run(delete(library_documents).where(_row.id == retired))
    db.erased = True
    return True


def _delete_some(db: Db, table: Table, key: Column[Any], document_id: int, most: int) -> bool:
    """Delete a few of a version's rows in a table. Return False if it has none there."""
    its = table.c.document_id == document_id
    if keys := db.column(select(key).where(its).limit(most)):
        db.run(delete(table).where(its, key.in_(keys)))
    return bool(keys)


def folder_digests(db: Db) -> dict[str, str]:
    """Return the hash that each of the folder's files had when the folder was last read."""
    return db.mapping(select(library_files.c.name, library_files.c.digest))


def folder_digest(db: Db, name: str) -> str | None:
    """Return the hash that one file had then, or None if it was not there."""
    digest: str | None = db.value(
        select(library_files.c.digest).where(library_files.c.name == name)
    )
    return digest


def note_file(db: Db, name: str, digest: str | None) -> None:
    """Record the hash of a file in the folder, or with None that the file is gone."""
    if digest is None:
        db.run(delete(library_files).where(library_files.c.name == name))
    else:
        upsert(db, library_files, {"name": name, "digest": digest})
