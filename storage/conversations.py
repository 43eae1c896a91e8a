"""A conversation is the history of one chat, or of one topic in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from sqlalchemy import and_, bindparam, delete, insert, select, update

from storage import chats, tables
from storage.chats import Chat
from storage.engine.db import Db, Lane
from storage.engine.prepared import Prepared
from storage.ids import ChatId, ConversationId, External, Place, TurnId
from storage.tables import cards, conversations, metadata, outbox
from storage.values import Gathering


@dataclass(frozen=True, slots=True)
class Conversation:
    chat: Chat
    id: ConversationId
    topic: str
    since: TurnId  # Turns up to this one came before the last /new.
    listening: bool
    has_files: bool
    notes: list[str]
    untrusted_notes: list[str]
    note_quotes: dict[str, list[str]] | None
    has_untrusted: bool
    summary: str
    summary_untrusted: bool
    summary_resources: list[str]
    summary_upto: TurnId
    persona: str
    model: str
    gathering: Gathering | None

    @property
    def floor(self) -> TurnId:
        """Prompts hold the turns after this one."""
        return max(self.since, self.summary_upto)

    def quoted_by(self, note: str) -> list[str]:
        """The resources in people's connections that a note may quote."""
        return (self.note_quotes or {}).get(note, [])

    @property
    def place(self) -> Place:
        return Place(self.chat.id, self.topic)


class Changes(TypedDict, total=False):
    since: TurnId
    listening: bool
    has_files: bool
    notes: list[str]
    untrusted_notes: list[str]
    note_quotes: dict[str, list[str]] | None
    has_untrusted: bool
    summary: str
    summary_untrusted: bool
    summary_resources: list[str]
    summary_upto: TurnId
    persona: str
    model: str
    gathering: Gathering | None


COLUMNS = [*chats.COLUMNS, *(conversations.c[name] for name in Conversation.__slots__[1:])]
IN_ITS_CHAT = conversations.c.chat == tables.chats.c.id
_ALL = select(*COLUMNS).select_from(conversations.join(tables.chats, IN_ITS_CHAT))
_BY_ID = Prepared(_ALL.where(conversations.c.id == bindparam("id")))
_AT = Prepared(
    _ALL.where(
        conversations.c.chat == bindparam("chat"), conversations.c.topic == bindparam("topic")
    )
)
_ADD = Prepared(insert(conversations).returning(*COLUMNS[len(chats.COLUMNS) :]))
_LOCATE = Prepared(
    select(*COLUMNS)
    .select_from(tables.chats)
    .outerjoin(conversations, and_(IN_ITS_CHAT, conversations.c.topic == bindparam("topic")))
    .where(tables.chats.c.platform == bindparam("platform"))
    .where(tables.chats.c.external_id == bindparam("id"))
)
_CHANGE = Prepared(update(conversations).where(conversations.c.id == bindparam("conversation")))


def from_row(*row: Any) -> Conversation:
    return Conversation(Chat(*row[: len(chats.COLUMNS)]), *row[len(chats.COLUMNS) :])


def if_any(db: Db, conversation_id: ConversationId) -> Conversation | None:
    return db.first(from_row, _BY_ID, id=conversation_id)


def get(db: Db, conversation_id: ConversationId) -> Conversation:
    return db.one(from_row, _BY_ID, id=conversation_id)


def find(db: Db, place: Place) -> Conversation | None:
    return db.first(from_row, _AT, chat=place.chat, topic=place.topic)


def on(db: Db, platform: str) -> list[Conversation]:
    return db.all(from_row, _ALL.where(tables.chats.c.platform == platform))


def locate(db: Db, chat: External, topic: str) -> tuple[Chat | None, Conversation | None]:
    """What is known of a platform's chat, and of a topic in it."""
    found = db.first(from_row, _LOCATE, platform=chat.platform, id=chat.id, topic=topic)
    return (found.chat, found if found.id else None) if found else (None, None)


def begin(db: Db, chat: Chat, topic: str) -> Conversation:
    """For a place that has none."""
    return Conversation(chat, *db.run(_ADD, chat=chat.id, topic=topic)[0])


def meet(db: Db, chat: Chat, topic: str = "") -> Conversation:
    """Return the conversation in a chat or one of its topics, and begin it if there is none."""
    return find(db, Place(chat.id, topic)) or begin(db, chat, topic)


def change(db: Db, conversation_id: ConversationId, /, **changes: Unpack[Changes]) -> None:
    db.run(_CHANGE, conversation=conversation_id, **changes)


def set_note(
    db: Db,
    conversation_id: ConversationId,
    note: str,
    trusted: bool | None,
    quotes: Sequence[str] = (),
) -> None:
    """Save a note as trusted or untrusted. If `trusted` is None, delete it."""
    chat = get(db, conversation_id)
    notes = [other for other in chat.notes if other != note]
    untrusted = [other for other in chat.untrusted_notes if other != note]
    quoting = {other: chat.quoted_by(other) for other in notes if chat.quoted_by(other)}
    if trusted is not None:
        notes.append(note)
    if trusted is False:
        untrusted.append(note)
    if quotes:
        quoting[note] = list(quotes)
    change(db, conversation_id, notes=notes, untrusted_notes=untrusted, note_quotes=quoting or None)


def move(db: Db, old_chat: ChatId, new_chat: ChatId) -> None:
    """A group goes on in another chat, where its old messages cannot be edited."""
    if old := find(db, Place(old_chat)):
        if early := find(db, Place(new_chat)):  # Talk came before the news did.
            for table in metadata.sorted_tables:
                if "conversation_id" in table.c:
                    owned = update(table).where(table.c.conversation_id == early.id)
                    db.run(owned.values(conversation_id=old.id))
            db.run(delete(conversations).where(conversations.c.id == early.id))
            db.wake(Lane.TURNS, old.id)
        db.run(update(conversations).where(conversations.c.id == old.id).values(chat=new_chat))
    db.run(delete(cards).where(cards.c.chat == old_chat, cards.c.message_id.is_(None)))
    db.run(delete(outbox).where(outbox.c.chat == old_chat, outbox.c.is_edit))
    db.run(update(outbox).where(outbox.c.chat == old_chat).values(chat=new_chat))
    db.wake(Lane.OUTBOX, new_chat)
