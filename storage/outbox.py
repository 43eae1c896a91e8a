"""The queue of messages to send. A row is deleted once all of its parts were delivered."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update

from storage import blobs, cards, chats, tables
from storage.blobs import Content
from storage.chats import Chat
from storage.engine.db import Db, Lane
from storage.engine.prepared import Prepared
from storage.ids import CardId, ChatId, MessageId, MessageRef, Place
from storage.tables import outbox

BATCH = 10  # The most rows that `waiting` returns.


@dataclass(frozen=True, slots=True)
class Outgoing:
    """One queued message or edit."""

    chat: Chat
    target: MessageId | None  # The message that an edit changes.
    id: int
    topic: str
    body: dict[str, Any]  # A `bot.chat.messages.Message`.
    attachment: bytes | None
    blob: int | None  # The id of the blob that holds a large attachment.
    card_id: CardId | None
    is_edit: bool
    parts_sent: int
    in_doubt: bool  # The next part may have arrived already.
    at: float
    can_wait: bool  # It has low priority, so answers in other chats may go first.


_ADD = Prepared(insert(outbox))
_WAITING = Prepared(
    select(
        *chats.COLUMNS,
        func.coalesce(outbox.c.message_id, tables.cards.c.message_id),
        *(outbox.c[name] for name in Outgoing.__slots__[2:]),
    )
    .select_from(
        outbox.outerjoin(tables.cards).join(tables.chats, tables.chats.c.id == outbox.c.chat)
    )
    .where(outbox.c.chat == bindparam("chat"))
    .order_by(outbox.c.id)
    .limit(BATCH)
)
# The chat must match too: a row that moved to another chat while being sent must be sent there.
_REMOVE = Prepared(
    delete(outbox).where(outbox.c.id == bindparam("id"), outbox.c.chat == bindparam("chat"))
)
_REMOVE_EDITS = Prepared(
    delete(outbox).where(outbox.c.card_id == bindparam("card"), outbox.c.is_edit)
)


@contextlib.contextmanager
def unhurried(db: Db, can_wait: bool = True) -> Iterator[None]:
    """Give low priority to the messages that are queued inside the `with` block.

    This is for scheduled messages, which nobody is waiting for and which may fall due in crowds.
    """
    db.messages_can_wait = can_wait
    try:
        yield
    finally:
        db.messages_can_wait = False


def _from_row(*row: Any) -> Outgoing:
    cut = len(chats.COLUMNS)
    return Outgoing(Chat(*row[:cut]), *row[cut:])


def _add(db: Db, place: Place, body: dict[str, Any], **columns: Any) -> None:
    db.run(_ADD, **place._asdict(), **columns, body=body, can_wait=db.messages_can_wait, at=db.now)
    db.wake(Lane.OUTBOX, place.chat)


def add(
    db: Db,
    place: Place,
    body: dict[str, Any],
    *,
    card_id: CardId | None = None,
    attachment: Content | None = None,
) -> None:
    """Queue a message. `card_id` names the card that it shows, if it is one."""
    small, blob = (None, None) if attachment is None else blobs.for_row(db, attachment)
    _add(db, place, body, card_id=card_id, attachment=small, blob=blob)


def add_edit(
    db: Db,
    place: Place,
    body: dict[str, Any],
    *,
    card_id: CardId | None = None,
    message_id: MessageId | None = None,
) -> None:
    """Queue an edit of a card, or else of the message `message_id`."""
    if card_id is not None:  # Only a card's newest state is worth sending.
        db.run(_REMOVE_EDITS, card=card_id)
    _add(db, place, body, card_id=card_id, message_id=message_id, is_edit=True)


def waiting(db: Db, chat: ChatId) -> list[Outgoing]:
    """Return a chat's oldest queued rows, in order."""
    return db.all(_from_row, _WAITING, chat=chat)


def advance(db: Db, outgoing: Outgoing, parts_sent: int, message: MessageRef | None) -> None:
    """Record that a part was delivered, when more parts follow."""
    this = update(outbox).where(outbox.c.id == outgoing.id, outbox.c.chat == outgoing.chat.id)
    if db.changed(this, parts_sent=parts_sent, in_doubt=False) and outgoing.card_id and message:
        cards.add_part(db, outgoing.card_id, outgoing.chat.id, message, is_last=False)


def remove(db: Db, outgoing: Outgoing, message: MessageRef | None = None) -> None:
    """Delete a row that was delivered or given up. `message` is its last part, if that was sent."""
    is_removed = db.changed(_REMOVE, id=outgoing.id, chat=outgoing.chat.id)
    if is_removed and outgoing.card_id and message:
        cards.add_part(db, outgoing.card_id, outgoing.chat.id, message, is_last=True)
    if outgoing.blob:
        db.wake(Lane.SWEEP, 0)


def doubt(db: Db, outgoing: Outgoing | None = None) -> None:
    """Record that a row's next part may already have arrived. With None, this marks every row."""
    chosen = [outbox.c.id == outgoing.id] if outgoing else []
    db.run(update(outbox).where(*chosen).values(in_doubt=True))
