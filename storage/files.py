"""A conversation's files: those that people sent, and those that tools made."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import func, insert, select, update

from storage import conversations
from storage.db import Db
from storage.names import first_free
from storage.tables import files

ROOM = 500 << 20  # For each conversation. Past it, the oldest files are emptied.


def add(db: Db, conversation_id: int, name: str, content: bytes, **reading: Any) -> str:
    """Returns the name that it got. A name is never used again, so a card's file cannot change."""
    here = files.c.conversation_id == conversation_id
    taken = set(db.column(select(files.c.name).where(here)))
    path = PurePosixPath(re.sub(r"[^\w .()+-]", "_", name)[-100:].strip(" .") or "file")
    name = first_free(path.stem, taken, "-", path.suffix)
    size = len(content) + len(reading.get("text") or "") + len(reading.get("database") or b"")
    db.run(
        insert(files),
        conversation_id=conversation_id,
        name=name,
        content=content,
        size=size,
        at=db.now,
        **reading,
    )
    conversations.change(db, conversation_id, has_files=True)

    so_far = func.sum(files.c.size).over(order_by=files.c.id.desc()).label("so_far")
    sizes = select(files.c.id, so_far).where(here, files.c.name != name).subquery()
    surplus = files.c.id.in_(select(sizes.c.id).where(sizes.c.so_far > ROOM - size))
    db.run(update(files).where(surplus).values(content=None, text=None, database=None, size=0))
    return name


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
