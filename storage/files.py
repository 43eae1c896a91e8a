"""A conversation's files: those that people sent, and those that tools made."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import func, insert, select, update

from storage import conversations
from storage.db import Db, NoRoom
from storage.names import first_free
from storage.tables import files

SPARE = 1 << 20  # Bytes of the disk that are left for messages, whatever the files need.
EMPTIED = {"content": None, "text": None, "database": None, "tables": None, "size": 0}


class OverQuota(Exception):
    """The file's owner keeps too much already."""


def add(
    db: Db, conversation_id: int, name: str, content: bytes, owner: int, quota: int, **reading: Any
) -> str:
    """Returns the name that it got. A name is never used again, so a card's file cannot change.

    Raises `OverQuota` or `NoRoom`, before anything is written.
    """
    size = len(content) + len(reading.get("text") or "") + len(reading.get("database") or b"")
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
        **reading,
    )
    conversations.change(db, conversation_id, has_files=True)
    return name


def kept_by(db: Db, owner: int) -> int:
    """Bytes, in all conversations."""
    return int(db.value(select(func.sum(files.c.size)).where(files.c.owner == owner)) or 0)


def sizes(db: Db, conversation_id: int, owner: int | None) -> dict[str, int]:
    """One person's files in a conversation, or with None everybody's; the largest first."""
    chosen = [files.c.conversation_id == conversation_id, files.c.size > 0]
    chosen += [] if owner is None else [files.c.owner == owner]
    found = select(files.c.name, files.c.size).where(*chosen).order_by(files.c.size.desc())
    return dict(db.all(lambda *pair: pair, found))


def empty(db: Db, conversation_id: int, names: Collection[str]) -> None:
    """Their names stay taken."""
    chosen = files.c.conversation_id == conversation_id, files.c.name.in_(names)
    db.run(update(files).where(*chosen).values(EMPTIED))
    db.erased = True


def listing(db: Db, conversation_id: int) -> dict[str, list[str]]:
    """Each file's name, and the names of its tables."""
    kept = files.c.conversation_id == conversation_id, files.c.content.is_not(None)
    found = db.run(select(files.c.name, files.c.tables).where(*kept).order_by(files.c.id))
    return {name: tables or [] for name, tables in found}


def contents(db: Db, conversation_id: int, names: Collection[str]) -> dict[str, bytes]:
    return dict(_of(db, conversation_id, names, files.c.content))


def databases(db: Db, conversation_id: int, names: Collection[str]) -> list[bytes]:
    return [database for _name, database in _of(db, conversation_id, names, files.c.database)]


def text(db: Db, conversation_id: int, name: str) -> str:
    return "".join(text for _name, text in _of(db, conversation_id, [name], files.c.text))


def _of(db: Db, conversation_id: int, names: Collection[str], column: Any) -> list[tuple[str, Any]]:
    chosen = (
        files.c.conversation_id == conversation_id,
        files.c.name.in_(names),
        column.is_not(None),
    )
    return [(name, value) for name, value in db.run(select(files.c.name, column).where(*chosen))]
