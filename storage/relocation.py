"""Moves all that belongs to one of a person's private chats into another."""

from sqlalchemy import delete, select, update

from storage import conversations, tables
from storage.cards import Card
from storage.conversations import Conversation
from storage.engine.db import Db, Lane, columns
from storage.ids import CardId, ChatId, Place
from storage.tables import card_parts, cards, metadata, outbox, questions


def conversations_in(db: Db, chat_id: ChatId) -> list[Conversation]:
    """Return the chat's own conversation first, and then those of its threads."""
    found = (
        select(*conversations.COLUMNS)
        .where(conversations.IN_ITS_CHAT, tables.chats.c.id == chat_id)
        .order_by(tables.conversations.c.topic)
    )
    return db.all(conversations.from_row, found)


def delivered_cards(db: Db, chat_id: ChatId) -> list[Card]:
    here = cards.c.chat == chat_id, cards.c.message_id.is_not(None)
    return db.all(Card, select(*columns(cards, Card)).where(*here).order_by(cards.c.id))


def cards_awaiting_edits(db: Db, chat_id: ChatId) -> set[CardId]:
    edits = select(outbox.c.card_id).where(outbox.c.chat == chat_id, outbox.c.is_edit)
    return {card_id for (card_id,) in db.run(edits)}


def move_conversations(db: Db, old: ChatId, new: ChatId) -> None:
    """Merge the old chat's conversations into one in the new chat, which lacks their threads."""
    if not (moving := conversations_in(db, old)):
        return
    kept, *others = moving
    if present := conversations.find(db, Place(new)):
        others.append(present)
    for other in others:
        _merge(db, conversations.get(db, kept.id), other)
    # An open /forget question must not erase what has just been merged in.
    db.run(delete(questions).where(questions.c.conversation_id == kept.id))
    this = update(tables.conversations).where(tables.conversations.c.id == kept.id)
    db.run(this.values(chat=new, topic=""))
    db.wake(Lane.TURNS, kept.id)


def _merge(db: Db, kept: Conversation, other: Conversation) -> None:
    for table in metadata.sorted_tables:
        if "conversation_id" in table.c:
            owned = update(table).where(table.c.conversation_id == other.id)
            db.run(owned.values(conversation_id=kept.id))
    db.run(delete(tables.conversations).where(tables.conversations.c.id == other.id))
    # Prompts begin at the later of the two starts, so that a /new holds in both.
    later = max(kept, other, key=lambda conversation: conversation.floor)
    conversations.change(
        db,
        kept.id,
        notes=list(dict.fromkeys(kept.notes + other.notes)),
        untrusted_notes=list(dict.fromkeys(kept.untrusted_notes + other.untrusted_notes)),
        note_quotes=(kept.note_quotes or {}) | (other.note_quotes or {}) or None,
        has_files=kept.has_files or other.has_files,
        has_untrusted=kept.has_untrusted or other.has_untrusted,
        persona=other.persona or kept.persona,
        model=other.model or kept.model,
        since=later.since,
        summary=later.summary,
        summary_untrusted=later.summary_untrusted,
        summary_resources=later.summary_resources,
        summary_upto=later.summary_upto,
    )


def move_messages(db: Db, old: ChatId, new: ChatId) -> None:
    """Send unsent messages whole to the new chat, and drop all edits to the old chat's."""
    db.run(delete(card_parts).where(card_parts.c.chat == old))
    db.run(delete(cards).where(cards.c.chat == old, cards.c.message_id.is_not(None)))
    db.run(update(cards).where(cards.c.chat == old).values(chat=new, topic=""))
    db.run(delete(outbox).where(outbox.c.chat == old, outbox.c.message_id.is_not(None)))
    for row_id, body in db.run(select(outbox.c.id, outbox.c.body).where(outbox.c.chat == old)):
        body.pop("reply_to", None)
        row = update(outbox).where(outbox.c.id == row_id)
        db.run(row.values(chat=new, topic="", body=body, parts_sent=0, in_doubt=False))
    db.wake(Lane.OUTBOX, new)
