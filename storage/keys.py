"""API keys. Only their hashes are stored.

Each key has a private chat of its own, which says whose the key is and holds its conversations.
"""

import secrets
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, insert, select, update

from storage import chats, conversations, tables
from storage.chats import Chat
from storage.conversations import Conversation
from storage.engine.db import Db
from storage.ids import API, ChatId, External, PersonId
from storage.tables import keys

# The platform of a chat whose turn `sayso ask` is running. No bot serves it, so no bot runs that
# turn too. Afterwards the chat moves to the API's platform.
ASK = "ask"
FOR_SCRIPTS = (API, ASK)  # No person reads the chats of these platforms.


@dataclass(frozen=True, slots=True)
class Key:
    id: int
    name: str
    chat_id: ChatId
    person_id: PersonId
    at: float  # When it was made.
    used_at: float | None


_CHAT = tables.chats.c
_ALL = (
    select(keys.c.id, _CHAT.name, keys.c.chat_id, _CHAT.person_id, keys.c.at, keys.c.used_at)
    .join_from(keys, tables.chats)
    .order_by(keys.c.id)
)


def new_chat(db: Db, platform: str, person_id: PersonId, name: str) -> Chat:
    """Add the chat of a key, or of one `sayso ask`."""
    chat = chats.meet(db, External(platform, f"script-{secrets.token_hex(8)}"), person_id)
    chats.change(db, chat.id, name=name)
    return chats.get(db, chat.id)


def move_chat(db: Db, chat_id: ChatId, platform: str) -> None:
    db.run(update(tables.chats).where(_CHAT.id == chat_id).values(platform=platform))


def remove_chat(db: Db, chat_id: ChatId) -> None:
    db.run(delete(tables.chats).where(_CHAT.id == chat_id))


def add(db: Db, person_id: PersonId, name: str, secret_hash: str) -> None:
    chat = new_chat(db, API, person_id, name)
    db.run(insert(keys), chat_id=chat.id, secret_hash=secret_hash, at=db.now)


def get(db: Db, key_id: int) -> Key | None:
    return db.first(Key, _ALL.where(keys.c.id == key_id))


def with_hash(db: Db, secret_hash: str) -> Key | None:
    return db.first(Key, _ALL.where(keys.c.secret_hash == secret_hash))


def of(db: Db, person_id: PersonId) -> list[Key]:
    return db.all(Key, _ALL.where(_CHAT.person_id == person_id))


def every(db: Db) -> list[Key]:
    return db.all(Key, _ALL)


def hashes(db: Db) -> list[str]:
    return db.column(select(keys.c.secret_hash))


def note_use(db: Db, key: Key) -> None:
    db.run(update(keys).where(keys.c.id == key.id).values(used_at=db.now))


def remove(db: Db, key: Key) -> None:
    db.run(delete(keys).where(keys.c.id == key.id))


def drop_schedules(db: Db, conversation: Conversation) -> None:
    """Delete a conversation's reminders, tasks and watches, with their standing yeses."""
    db.run(delete(tables.reminders).where(tables.reminders.c.conversation_id == conversation.id))


def conversations_of_key(db: Db, key: Key) -> list[Conversation]:
    return _conversations(db, _CHAT.id == key.chat_id)


def conversations_of_person(db: Db, person_id: PersonId) -> list[Conversation]:
    """Return the conversations of a person's keys, also revoked ones, and of `sayso ask`."""
    return _conversations(db, _CHAT.person_id == person_id, _CHAT.platform.in_(FOR_SCRIPTS))


def _conversations(db: Db, *conditions: ColumnElement[bool]) -> list[Conversation]:
    joined = tables.conversations.join(tables.chats, conversations.IN_ITS_CHAT)
    found = select(*conversations.COLUMNS).select_from(joined).where(*conditions)
    return db.all(conversations.from_row, found)
