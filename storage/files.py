"""A conversation's files: those that people sent, and those that tools made."""

import contextlib
import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func, insert, select, update

from storage import blobs, conversations
from storage.blobs import Blob, Content
from storage.engine.db import Db, Lane
from storage.engine.store import Store
from storage.ids import ConnectionId, ConversationId, PersonId
from storage.names import first_free
from storage.tables import blobs as blob_rows
from storage.tables import files

AT_ONCE = 50  # Files that one transaction deletes, if they are small.
# A text that begins like this records a failure. The cause may have passed, so readers try again.
NOT_READ = "This file cannot be read."
_PARTS = ("content", "text", "database")
_EMPTIED = {"size": 0} | dict.fromkeys(["tables", *_PARTS, *(f"{part}_blob" for part in _PARTS)])


class Reading(NamedTuple):
    """The text and tables that were extracted from a file."""

    text: str | None = None
    database: bytes | None = None  # A spreadsheet's tables, as a SQLite file.
    tables: list[str] | None = None


class Ready(NamedTuple):
    """A file that is ready for `add`. Its large parts are already stored as blobs."""

    name: str
    content: Content
    text: Content | None = None  # In UTF-8.
    database: Content | None = None
    tables: list[str] | None = None


class Provenance(NamedTuple):
    """Where a file came from. All fields are empty if a person sent it to the chat."""

    made_by: str = ""  # The tool that made or fetched it.
    sender: str = ""  # Who that tool got it from, such as a mail's sender.
    item: str = ""  # The id of the mail that it was attached to.
    connection_id: ConnectionId | None = None  # The person's connection that it was read from.
    quotes: list[str] | None = None  # The resources in connections that a tool may have made it of.


UPLOADED = Provenance()


class OverQuota(Exception):
    """The file would take its owner over their storage quota."""


async def prepare(
    writer: blobs.Writer, name: str, content: bytes, reading: Reading | None = None
) -> Ready:
    """Store a file's large parts as blobs, so that adding it is quick. May raise `NoRoom`."""
    text, database, tables = reading or Reading()
    encoded = text.encode() if text else b""
    stored = await writer.write(content)
    return Ready(
        name,
        stored,
        stored if encoded == content else await writer.write(encoded),
        None if database is None else await writer.write(database),
        tables,
    )


def add(
    db: Db,
    conversation_id: ConversationId,
    file: Ready,
    owner: PersonId,
    quota: int,
    provenance: Provenance = UPLOADED,
) -> str:
    """Add a file to a conversation, and return the name that it was given.

    A name is never used twice, so the file that a card names cannot change. `OverQuota` and
    `NoRoom` are raised before anything is written.
    """
    parts = {part: value for part in _PARTS if (value := getattr(file, part)) is not None}
    size = sum(map(len, parts.values()))
    if kept_by(db, owner) + size > quota:
        raise OverQuota
    blobs.need_room(db, sum(len(part) for part in parts.values() if not isinstance(part, Blob)))
    taken = set(db.column(select(files.c.name).where(files.c.conversation_id == conversation_id)))
    path = PurePosixPath(re.sub(r"[^\w .()+-]", "_", file.name)[-100:].strip(" .") or "file")
    name = first_free(path.stem, taken, "-", path.suffix)
    row: dict[str, Any] = {"name": name, "size": size, "owner": owner, "tables": file.tables}
    for part, value in parts.items():
        small, row[f"{part}_blob"] = blobs.for_row(db, value)
        row[part] = small.decode() if part == "text" else small
    db.run(insert(files), conversation_id=conversation_id, at=db.now, **row, **provenance._asdict())
    conversations.change(db, conversation_id, has_files=True)
    return name


def kept_by(db: Db, owner: PersonId) -> int:
    """Return how many bytes of files a person owns, in all conversations."""
    return int(db.value(select(func.sum(files.c.size)).where(files.c.owner == owner)) or 0)


def sizes(db: Db, conversation_id: ConversationId, owner: PersonId | None) -> dict[str, int]:
    """Return the sizes of a conversation's files, largest first. None means any owner."""
    chosen = [files.c.conversation_id == conversation_id, files.c.size > 0]
    if owner is not None:
        chosen.append(files.c.owner == owner)
    found = select(files.c.name, files.c.size).where(*chosen).order_by(files.c.size.desc())
    return db.mapping(found)


def empty(db: Db, conversation_id: ConversationId, names: Collection[str]) -> None:
    """Delete the contents of the named files. Their names stay taken."""
    empty_where(db, files.c.conversation_id == conversation_id, files.c.name.in_(names))


def empty_where(db: Db, *chosen: ColumnElement[bool]) -> None:
    """Delete the contents of the files that match. Their names stay taken."""
    if db.changed(update(files).where(*chosen).values(_EMPTIED)):
        db.erased = True
        db.wake(Lane.SWEEP, 0)


def batch(db: Db, *chosen: ColumnElement[bool]) -> tuple[list[int], bool]:
    """Return as many matching ids as one transaction may delete, and whether more are left."""
    found = db.mapping(select(files.c.id, files.c.size).where(*chosen).limit(AT_ONCE + 1))
    ids, total = [], 0
    for file_id, size in list(found.items())[:AT_ONCE]:
        if total < blobs.PIECE:
            ids.append(file_id)
        total += size
    return ids, len(ids) < len(found)


def listing(db: Db, conversation_id: ConversationId) -> dict[str, list[str]]:
    """Return each file's name, with the names of its tables."""
    kept = files.c.conversation_id == conversation_id, files.c.content.is_not(None)
    found = db.run(select(files.c.name, files.c.tables).where(*kept).order_by(files.c.id))
    return {name: tables or [] for name, tables in found}


def provenances(
    db: Db, conversation_id: ConversationId
) -> dict[str, tuple[PersonId | None, Provenance]]:
    """Return each file's name, with its owner and where it came from."""
    found = select(files.c.name, files.c.owner, *(files.c[name] for name in Provenance._fields))
    rows = db.run(found.where(files.c.conversation_id == conversation_id, files.c.size > 0))
    return {name: (owner, Provenance(*rest)) for name, owner, *rest in rows}


def stored(
    db: Db, conversation_id: ConversationId, names: Collection[str], part: str = "content"
) -> dict[str, Content]:
    """Return one part (content, text or database) of each named file, without reading blobs."""
    found = select(files.c.name, files.c[part], files.c[f"{part}_blob"]).where(
        files.c.conversation_id == conversation_id,
        files.c.name.in_(names),
        files.c[part].is_not(None),
    )
    parts: dict[str, Content] = {}
    for name, small, blob in db.run(found):
        if blob:
            with contextlib.suppress(blobs.Gone):  # The file was deleted just now.
                parts[name] = blobs.get(db, blob)
        else:
            parts[name] = small.encode() if part == "text" else small
    return parts


def pictures(db: Db, conversation_id: ConversationId, names: Collection[str]) -> dict[str, bytes]:
    """Read pictures for a prompt. Their size is limited, so one operation can read them."""
    found = stored(db, conversation_id, names)
    return {name: blobs.read_at_once(db, content) for name, content in found.items()}


async def contents(
    store: Store, conversation_id: ConversationId, names: Collection[str], part: str = "content"
) -> dict[str, bytes]:
    """Read one part (content, text or database) of each named file that has that part."""
    found = {}
    for name, content in (await store.read(stored, conversation_id, names, part)).items():
        with contextlib.suppress(blobs.Gone):
            found[name] = await blobs.read(store, content)
    return found


async def text(store: Store, conversation_id: ConversationId, name: str) -> str:
    """Read the text that was extracted from a file. It is empty if there is none."""
    return (await contents(store, conversation_id, [name], "text")).get(name, b"").decode()


async def name_of(store: Store, conversation_id: ConversationId, content: bytes) -> str | None:
    """Return the name of the newest file that has exactly this content, if there is one."""
    for name in await store.read(_of_length, conversation_id, len(content)):
        if await contents(store, conversation_id, [name]) == {name: content}:
            return name
    return None


def _of_length(db: Db, conversation_id: ConversationId, length: int) -> list[str]:
    of_blob = select(blob_rows.c.size).where(blob_rows.c.id == files.c.content_blob)
    same = func.coalesce(of_blob.scalar_subquery(), func.length(files.c.content)) == length
    found = select(files.c.name).where(files.c.conversation_id == conversation_id, same)
    return db.column(found.order_by(files.c.id.desc()))
