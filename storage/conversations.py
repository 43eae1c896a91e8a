"""A conversation is one chat, or one topic of it, on one platform."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from storage.db import Db, Lane, columns
from storage.tables import calls, cards, conversations, metadata, outbox, requests

TELEGRAM, TERMINAL = "telegram", "terminal"


@dataclass(frozen=True, slots=True)
class Address:
    platform: str
    chat: int
    topic: int = 0

    @property
    def is_group(self) -> bool:
        return self.chat < 0

    def parts(self) -> dict[str, Any]:
        return {"platform": self.platform, "chat": self.chat, "topic": self.topic}


@dataclass(frozen=True, slots=True)
class Conversation:
    id: int
    platform: str
    chat: int
    topic: int
    since: int
    listening: bool
    has_files: bool
    notes: list[str]
    summary: str
    summary_upto: int
    persona: str
    model: str
    gathering: dict[str, Any] | None

    @property
    def floor(self) -> int:
        """Prompts hold the turns after this one."""
        return max(self.since, self.summary_upto)

    @property
    def address(self) -> Address:
        return Address(self.platform, self.chat, self.topic)


COLUMNS = columns(conversations, Conversation)
_AT = select(*COLUMNS).where(
    *(conversations.c[part] == bindparam(part) for part in ("platform", "chat", "topic"))
)
_BY_ID = select(*COLUMNS).where(conversations.c.id == bindparam("id"))
_ADD = insert(conversations).returning(*COLUMNS)


def if_any(db: Db, conversation_id: int) -> Conversation | None:
    return db.first(Conversation, _BY_ID, id=conversation_id)


def get(db: Db, conversation_id: int) -> Conversation:
    return db.one(Conversation, _BY_ID, id=conversation_id)


def find(db: Db, address: Address) -> Conversation | None:
    return db.first(Conversation, _AT, **address.parts())


def at(db: Db, address: Address) -> Conversation:
    """The conversation at this address, begun if there is none."""
    return find(db, address) or db.one(Conversation, _ADD, **address.parts())


def change(db: Db, conversation_id: int, **changes: Any) -> None:
    db.run(update(conversations).where(conversations.c.id == conversation_id).values(changes))


def migrate(db: Db, old_chat: int, new_chat: int) -> None:
    """A Telegram group became a supergroup, with a new id."""
    if old := find(db, Address(TELEGRAM, old_chat)):
        if early := find(db, Address(TELEGRAM, new_chat)):  # Talk came before the news did.
            for table in metadata.sorted_tables:
                if "conversation_id" in table.c:
                    owned = update(table).where(table.c.conversation_id == early.id)
                    db.run(owned.values(conversation_id=old.id))
            db.run(delete(conversations).where(conversations.c.id == early.id))
            db.wake(Lane.TURNS, old.id)
        change(db, old.id, chat=new_chat)
    db.run(delete(cards).where(cards.c.chat == old_chat, cards.c.message_id.is_(None)))
    db.run(delete(outbox).where(outbox.c.chat == old_chat, outbox.c.is_edit))
    db.run(update(outbox).where(outbox.c.chat == old_chat).values(chat=new_chat))
    db.wake(Lane.OUTBOX, new_chat)


def erase(db: Db, conversation: Conversation) -> None:
    """Every row that belongs to it goes with it. Edits that take buttons away are still sent."""
    theirs = select(cards.c.id).select_from(cards.join(requests).join(calls))
    theirs = theirs.where(calls.c.conversation_id == conversation.id)
    shown_as = select(cards.c.message_id).where(cards.c.id == outbox.c.card_id).scalar_subquery()
    edits = update(outbox).where(outbox.c.is_edit, outbox.c.card_id.in_(theirs))
    db.run(edits.values(message_id=shown_as, card_id=None))
    here = (outbox.c[name] == value for name, value in conversation.address.parts().items())
    db.run(delete(outbox).where(*here, ~outbox.c.is_edit, outbox.c.card_id.is_(None)))
    db.run(delete(conversations).where(conversations.c.id == conversation.id))
    db.wake(Lane.INTERRUPT, conversation.id)
    db.erased = True
