"""The library's documents, and the writing of their index.

Each version of a document is a row. Its passages are stored a few at a time while it is waiting,
and no search sees them. One commit then makes it ready and retires the version before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, exists, insert, or_, select, update

from storage.engine.db import Db, Lane, columns, upsert
from storage.engine.prepared import Prepared
from storage.engine.store import Store
from storage.ids import ConversationId, PersonId
from storage.tables import (
    library_documents,
    library_files,
    library_passages,
    library_pieces,
    library_terms,
)
from storage.values import Attachment, DocumentState

PASSAGES_AT_ONCE = 8  # One transaction stores or deletes this many, while other chats wait.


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

    @property
    def is_from_folder(self) -> bool:
        return not self.platform


_row = library_documents.c
_DOCUMENTS = select(*columns(library_documents, Document))
# Only a process that serves the platform can download a file that was sent there.
_IS_OURS_TO_INDEX = (_row.state == DocumentState.WAITING) & or_(
    _row.platform == "", _row.platform.in_(bindparam("platforms", expanding=True))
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
        at=db.now,
    )
    db.wake(Lane.LIBRARY, 0)


def begin(db: Db, document: Document, fingerprint: str, passages: int) -> bool:
    """Note what is about to be indexed, and return whether to go on.

    If the file changed while its indexing was interrupted, a new version is queued instead.
    """
    if not document.indexed or document.fingerprint == fingerprint:
        return _change(db, document, document.indexed, fingerprint=fingerprint, passages=passages)
    if _change(db, document, document.indexed, state=DocumentState.RETIRED):
        queue(db, document.name, document.attachment, document.author, document.conversation_id)
    return False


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
    while piece := await store.read(_piece, document, len(pieces)):
        pieces.append(piece)
    return b"".join(pieces) if document in await store.read(documents, document.name) else None


def _piece(db: Db, document: Document, position: int) -> bytes | None:
    piece = library_pieces.c
    wanted = piece.document_id == document.id, piece.position == position
    content: bytes | None = db.value(select(piece.content).where(*wanted))
    return content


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
    for table, key, count in (
        (library_passages, library_passages.c.id, PASSAGES_AT_ONCE),
        (library_pieces, library_pieces.c.position, 1),
    ):
        its = table.c.document_id == retired
        if keys := db.column(select(key).where(its).limit(count)):
            db.run(delete(table).where(its, key.in_(keys)))
            return True
    db.run(delete(library_documents).where(_row.id == retired))
    db.erased = True
    return True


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
