"""Erases a conversation. One write hides it from all readers, and its rows are deleted in batches.

A conversation whose `chat` is null is being erased. That lets the work resume after a restart.
"""

from sqlalchemy import delete, select, update

from storage import blobs, files, web_messages
from storage.conversations import Conversation
from storage.engine.db import Db, Lane
from storage.engine.store import Store
from storage.ids import WEB, ConversationId
from storage.tables import calls, cards, conversations, outbox, reminders, requests, turns
from storage.tables import files as file_rows
from storage.values import TurnState

TURNS_AT_ONCE = 100  # Turns per transaction. Other chats wait while it runs.
BEING_ERASED = conversations.c.chat.is_(None)


def begin(db: Db, conversation: Conversation) -> None:
    """Hide a conversation and delete its first batch, which is all of a short one.

    Unsent messages are dropped, except for the edits that remove cards' buttons.
    """
    theirs = select(cards.c.id).select_from(cards.join(requests).join(calls))
    theirs = theirs.where(calls.c.conversation_id == conversation.id)
    shown_as = select(cards.c.message_id).where(cards.c.id == outbox.c.card_id).scalar_subquery()
    edits = update(outbox).where(outbox.c.is_edit, outbox.c.card_id.in_(theirs))
    db.run(edits.values(message_id=shown_as, card_id=None))
    db.run(delete(outbox).where(outbox.c.card_id.in_(theirs)))
    here = outbox.c.chat == conversation.chat.id, outbox.c.topic == conversation.topic
    db.run(delete(outbox).where(*here, ~outbox.c.is_edit, outbox.c.card_id.is_(None)))
    if conversation.chat.platform == WEB:  # Here the chat's own messages are ours to erase.
        db.run(delete(outbox).where(*here, outbox.c.is_edit))
        web_messages.erase(db, conversation.place)
    # Delete first whatever could still start new work.
    of_it = (turns.c.conversation_id == conversation.id) | (turns.c.aside == conversation.id)
    db.run(delete(turns).where(turns.c.state == TurnState.OPEN, of_it))
    db.run(delete(reminders).where(reminders.c.conversation_id == conversation.id))
    db.run(update(conversations).where(conversations.c.id == conversation.id).values(chat=None))
    blobs.let_go_of(db, conversation.id)
    _delete_some(db, conversation.id)
    db.wake(Lane.INTERRUPT, conversation.id)
    db.wake(Lane.SWEEP, 0)


async def sweep(store: Store, _key: int = 0) -> None:
    """Delete what is left of erased conversations, and all unused blobs."""
    while await store.write(_sweep_batch):
        pass


def _sweep_batch(db: Db) -> bool:
    """Delete one more batch. Return False if nothing was left to delete."""
    if (conversation_id := db.value(select(conversations.c.id).where(BEING_ERASED))) is None:
        return web_messages.sweep(db) or blobs.sweep(db)
    _delete_some(db, conversation_id)
    return True


def _delete_some(db: Db, conversation_id: ConversationId) -> None:
    file_ids, more_files = files.batch(db, file_rows.c.conversation_id == conversation_id)
    db.run(delete(file_rows).where(file_rows.c.id.in_(file_ids)))
    theirs = select(turns.c.id).where(turns.c.conversation_id == conversation_id)
    turn_ids = db.column(theirs.order_by(turns.c.id).limit(TURNS_AT_ONCE))
    db.run(delete(turns).where(turns.c.id.in_(turn_ids)))
    if not more_files and len(turn_ids) < TURNS_AT_ONCE:
        db.run(delete(conversations).where(conversations.c.id == conversation_id))
        db.erased = True
