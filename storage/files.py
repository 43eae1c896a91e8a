"""A conversation's files: those that people sent, and those that tools made."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sqlalchemy import func, insert, select, update

from storage import conversations
from storage.db import Db, NoRoom
from storage.ids import ConversationId, PersonId
from storage.names import first_free
from storage.tables import files

SPARE = 1 << 20  # Bytes of the disk that are left for messages, whatever the files need.
EMPTIED = {"content": None, "text": None, "database": None, "tables": None, "size": 0}


class Reading(NamedTuple):
    """What was made of a file's content."""

    text: str | None = None
    database: bytes | None = None  # A spreadsheet's tables, as a SQLite file.
    tables: list[str] | None = None


class OverQuota(Exception):
    """The file's owner keeps too much already."""


def add(
    db: Db,
    conversation_id: ConversationId,
    name: str,
    content: bytes,
    owner: PersonId,
    quota: int,
    reading: Reading,
) -> str:
    """Returns the name that it got. A name is never used again, so a card's file cannot change.

    Raises `OverQuota` or `NoRoom`, before anything is written.
    """
    size = len(content) + len(reading.text or "") + len(reading.database or b"")
    if kept_by(db, owner) + size > quota:
        raise OverQuota
    if 3 * size + SPARE > db.free_bytes():  # It is written to the log, the table and the outbox.
        raise NoRoom
    taken = set(db.column(select(files.c.name).where(files.c.conversation_id == conversation_id)))
    path = PurePosixPath(re.sub(r"[^\w .()+-]", "_", name)[-100:].strip(" .") or "file")
    name = first_free(path.stem, taken, "-", path.suffix)
    db.run(
        insert(files),
        conversation_id=conversation_id,
        name=name,
        content=content,
        size=size,
        at=db.now,
        owner=owner,
        **reading._asdict(),
    )
    conversations.change(db, conversation_id, has_files=True)
    return name


def kept_by(db: Db, owner: PersonId) -> int:
    """Bytes, in all conversations."""
    return int(db.value(select(func.sum(files.c.size)).where(files.c.owner == owner)) or 0)


def sizes(db: Db, conversation_id: ConversationId, owner: PersonId | None) -> dict[str, int]:
    """One person's files in a conversation, or with None everybody's; the largest first."""
    chosen = [files.c.conversation_id == conversation_id, files.c.size > 0]
    chosen += [] if owner is None else [files.c.owner == owner]
    found = select(files.c.name, files.c.size).where(*chosen).order_by(files.c.size.desc())
    return db.mapping(found)


def empty(db: Db, conversation_id: ConversationId, names: Collection[str]) -> None:
    """Their names stay taken."""
    chosen = files.c.conversation_id == conversation_id, files.c.name.in_(names)
    db.run(update(files).where(*chosen).values(EMPTIED))
    db.erased = True


def listing(db: Db, conversation_id: ConversationId) -> dict[str, list[str]]:
    """Each file's name, and the names of its tables."""
    kept = files.c.conversation_id == conversation_id, files.c.content.is_not(None)
    found = db.run(select(files.c.name, files.c.tables).where(*kept).order_by(files.c.id))
    return {name: tables or [] for name, tables in found}


def contents(db: Db, conversation_id: ConversationId, names: Collection[str]) -> dict[str, bytes]:
    return dict(_of(db, conversation_id, names, files.c.content))


def name_of(db: Db, conversation_id: ConversationId, content: bytes) -> str | None:
    """The name of a file that has exactly this content."""
    same = files.c.conversation_id == conversation_id, files.c.content == content
    return next(iter(db.column(select(files.c.name).where(*same).limit(1))), None)


def databases(db: Db, conversation_id: ConversationId, names: Collection[str]) -> list[bytes]:
    return [database for _name, database in _of(db, conversation_id, names, files.c.database)]


def text(db: Db, conversation_id: ConversationId, name: str) -> str:
    return "".join(text for _name, text in _of(db, conversation_id, [name], files.c.text))


def _of(
    db: Db, conversation_id: ConversationId, names: Collection[str], column: Any
) -> list[tuple[str, Any]]:
    chosen = (
        files.c.conversation_id == conversation_id,
        files.c.name.in_(names),
        column.is_not(None),
    )
    return [(name, value) for name, value in db.run(select(files.c.name, column).where(*chosen))]
