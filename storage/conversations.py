"""A conversation is one chat, or one topic of it, on one platform."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, insert, select, update

from storage.db import Db, Lane, columns
from storage.tables import conversations, outbox

TELEGRAM, TERMINAL = "telegram", "terminal"


@dataclass(frozen=True, slots=True)
class Address:
    platform: str
    chat: int
    topic: int = 0

    @property
    def is_group(self) -> bool:
        return self.chat < 0


@dataclass(frozen=True, slots=True)
class Conversation:
    id: int
    platform: str
    chat: int
    topic: int
    since: int

    @property
    def address(self) -> Address:
        return Address(self.platform, self.chat, self.topic)


COLUMNS = columns(conversations, Conversation)
_AT = select(*COLUMNS).where(
    *(conversations.c[part] == bindparam(part) for part in ("platform", "chat", "topic"))
)
_ADD = insert(conversations).returning(*COLUMNS)


def get(db: Db, conversation_id: int) -> Conversation:
    return db.one(Conversation, select(*COLUMNS).where(conversations.c.id == conversation_id))


def at(db: Db, address: Address) -> Conversation:
    """The conversation at this address, begun if there is none."""
    place = {"platform": address.platform, "chat": address.chat, "topic": address.topic}
    return db.first(Conversation, _AT, **place) or db.one(Conversation, _ADD, **place)


def change(db: Db, conversation_id: int, **changes: Any) -> None:
    db.run(update(conversations).where(conversations.c.id == conversation_id).values(changes))


def migrate(db: Db, old_chat: int, new_chat: int) -> None:
    """A Telegram group became a supergroup, with a new id."""
    taken = select(conversations.c.topic).where(conversations.c.chat == new_chat)
    moving = conversations.c.chat == old_chat, conversations.c.topic.not_in(db.column(taken))
    db.run(update(conversations).where(*moving).values(chat=new_chat))
    db.run(update(outbox).where(outbox.c.chat == old_chat).values(chat=new_chat))
    db.wake(Lane.OUTBOX, new_chat)
