"""Records the messages that show half-written answers, so that they are deleted after a crash."""

from sqlalchemy import delete, select

from storage import chats
from storage.chats import Chat
from storage.engine.db import Db, upsert
from storage.ids import ChatId, MessageId
from storage.tables import previews


def add(db: Db, chat: ChatId, message_id: MessageId) -> None:
    upsert(db, previews, {"chat": chat, "message_id": message_id})


def remove(db: Db, chat: ChatId, message_id: MessageId) -> None:
    db.run(delete(previews).where(previews.c.chat == chat, previews.c.message_id == message_id))


def left_behind(db: Db) -> list[tuple[Chat, MessageId]]:
    """Return every recorded preview. At a start, these are the ones that a crash left."""
    return [(chats.get(db, chat), message) for chat, message in db.run(select(previews))]
