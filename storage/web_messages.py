"""What the web chat shows: each person's conversations, their messages, and the files in them.

A topic counts its changes, so that an open page can tell cheaply whether it is up to date. A topic
whose `chat` is null is being erased, as in `storage.erasure`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, select, update

from storage import blobs
from storage.blobs import Blob, Content
from storage.engine.db import Db, Lane, columns
from storage.engine.prepared import Prepared
from storage.ids import ChatId, Place
from storage.tables import web_files, web_messages, web_topics

AT_ONCE = 200  # The messages that one transaction deletes, while other chats wait.
BEING_ERASED = web_topics.c.chat.is_(None)


@dataclass(frozen=True, slots=True)
class Topic:
    id: int
    topic: str
    title: str  # The first words that the person wrote there, if any.
    changes: int
    at: float  # When its last message came.


@dataclass(frozen=True, slots=True)
class Row:
    id: int
    version: int
    is_own: bool
    body: dict[str, Any]
    at: float


@dataclass(frozen=True, slots=True)
class File:
    id: int
    message_id: int
    name: str
    size: int


_TOPICS = select(*columns(web_topics, Topic))
_TOPIC_AT = Prepared(
    _TOPICS.where(web_topics.c.chat == bindparam("chat"), web_topics.c.topic == bindparam("topic"))
)
_ROWS = select(*columns(web_messages, Row)).where(web_messages.c.topic_id == bindparam("topic"))
_COUNTS = Prepared(
    select(func.count(), func.sum(web_topics.c.changes)).where(
        web_topics.c.chat == bindparam("chat")
    )
)
_FILES = select(*columns(web_files, File))
_FILES_IN_TOPICS = web_files.join(web_messages).join(web_topics)


def topic_at(db: Db, place: Place) -> Topic | None:
    return db.first(Topic, _TOPIC_AT, **place._asdict())


def topics(db: Db, chat: ChatId, most: int) -> list[Topic]:
    """Return a chat's topics, the one with the latest message first."""
    theirs = _TOPICS.where(web_topics.c.chat == chat)
    return db.all(Topic, theirs.order_by(web_topics.c.at.desc()).limit(most))


def count_changes(db: Db, chat: ChatId) -> tuple[int, int]:
    """Return how many topics a chat has, and how often they have changed in all."""
    count, changes = db.run(_COUNTS, chat=chat)[0]
    return count, int(changes or 0)


def with_key(db: Db, topic: Topic, key: str) -> Row | None:
    return db.first(Row, _ROWS.where(web_messages.c.key == key), topic=topic.id)


def get(db: Db, topic: Topic, message_id: int) -> Row | None:
    return db.first(Row, _ROWS.where(web_messages.c.id == message_id), topic=topic.id)


def latest(db: Db, topic: Topic, most: int, before: int | None = None) -> list[Row]:
    """Return the last messages, or the last ones before a given message, the oldest first."""
    rows = _ROWS if before is None else _ROWS.where(web_messages.c.id < before)
    return db.all(Row, rows.order_by(web_messages.c.id.desc()).limit(most), topic=topic.id)[::-1]


def add(db: Db, place: Place, key: str, body: dict[str, Any], is_own: bool, title: str = "") -> Row:
    """Add a message, and its topic if that is new. `title` counts only if the topic has none."""
    if not (topic := topic_at(db, place)):
        adding = insert(web_topics).returning(*columns(web_topics, Topic))
        topic = db.one(Topic, adding, **place._asdict(), at=db.now)
    titled = {"title": title, "titled_at": db.now} if title and not topic.title else {}
    version = _count_change(db, topic, at=db.now, **titled)
    row = {"key": key, "version": version, "is_own": is_own, "body": body, "at": db.now}
    adding = insert(web_messages).returning(*columns(web_messages, Row))
    return db.one(Row, adding, topic_id=topic.id, **row)


def edit(db: Db, topic: Topic, message_id: int, body: dict[str, Any]) -> None:
    this = web_messages.c.topic_id == topic.id, web_messages.c.id == message_id
    db.run(update(web_messages).where(*this), body=body, version=_count_change(db, topic))


def _count_change(db: Db, topic: Topic, **more: Any) -> int:
    db.run(update(web_topics).where(web_topics.c.id == topic.id), changes=topic.changes + 1, **more)
    return topic.changes + 1


def remove(db: Db, topic: Topic, message_id: int) -> None:
    _delete_some(db, web_messages.c.topic_id == topic.id, web_messages.c.id == message_id)


def attach(db: Db, message_id: int, name: str, content: Content) -> None:
    small, blob = blobs.for_row(db, content)
    row = {"name": name, "size": len(content), "content": small, "blob": blob}
    db.run(insert(web_files), message_id=message_id, **row)


def files_of(db: Db, rows: Sequence[Row]) -> list[File]:
    theirs = _FILES.where(web_files.c.message_id.in_([row.id for row in rows]))
    return db.all(File, theirs.order_by(web_files.c.id)) if rows else []


def file_in(db: Db, chat: ChatId, file_id: int) -> File | None:
    """Return a file, but only if it is in this chat."""
    here = _FILES.select_from(_FILES_IN_TOPICS).where(web_topics.c.chat == chat)
    return db.first(File, here.where(web_files.c.id == file_id))


def content_of(db: Db, file_id: int) -> Content | None:
    file = web_files.c
    for content, blob, size in db.run(
        select(file.content, file.blob, file.size).where(file.id == file_id)
    ):
        return Blob(blob, size) if blob else bytes(content)
    return None


def bytes_uploaded(db: Db, chat: ChatId) -> int:
    """Return the size of all the files that the person has put into their chat."""
    total = select(func.sum(web_files.c.size)).select_from(_FILES_IN_TOPICS)
    theirs = total.where(web_topics.c.chat == chat, web_messages.c.is_own)
    return int(db.value(theirs) or 0)


def erase(db: Db, place: Place) -> None:
    """Hide a topic at once, and delete its first batch. `sweep` deletes the rest."""
    if topic := topic_at(db, place):
        db.run(update(web_topics).where(web_topics.c.id == topic.id), chat=None, title="")
        sweep(db)
        db.wake(Lane.SWEEP, 0)


def sweep(db: Db) -> bool:
    """Delete one more batch of an erased topic. Return False if there is none."""
    if (topic_id := db.value(select(web_topics.c.id).where(BEING_ERASED))) is None:
        return False
    if _delete_some(db, web_messages.c.topic_id == topic_id) < AT_ONCE:
        db.run(delete(web_topics).where(web_topics.c.id == topic_id))
        db.erased = True
    return True


def prune(db: Db, cutoff: float) -> bool:
    """Delete one batch of old messages. Return whether there may be more."""
    if _delete_some(db, web_messages.c.at < cutoff) == AT_ONCE:
        return True
    # A title repeats its message, so it goes too. The next message gives a new one.
    is_old = web_topics.c.titled_at < cutoff
    if db.changed(update(web_topics).where(is_old), title="", titled_at=None):
        db.erased = True
    db.run(delete(web_topics).where(~exists().where(web_messages.c.topic_id == web_topics.c.id)))
    return False


def _delete_some(db: Db, *chosen: ColumnElement[bool]) -> int:
    if ids := db.column(select(web_messages.c.id).where(*chosen).limit(AT_ONCE)):
        db.run(delete(web_messages).where(web_messages.c.id.in_(ids)))
        db.erased = True
        db.wake(Lane.SWEEP, 0)  # Their files' blobs are now unused.
    return len(ids)
