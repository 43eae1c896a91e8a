"""What is still to be sent. A row goes as soon as all of it was delivered."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update

from storage import blobs, cards, chats, tables
from storage.blobs import Content
from storage.chats import Chat
from storage.engine.db import Db, Lane
from storage.engine.prepared import Prepared
from storage.ids import CardId, ChatId, MessageId, MessageRef, Place
from storage.tables import outbox

BATCH = 10
_CAN_WAIT = "can_wait"  # Stored in a row's body, beside the message's own fields.


@dataclass(frozen=True, slots=True)
class Outgoing:
    chat: Chat
    target: MessageId | None  # The message that an edit changes.
    id: int
    topic: str
    body: dict[str, Any]  # A `bot.chat.messages.Message`.
    attachment: bytes | None
    blob: int | None  # It holds the attachment, if that is large.
    card_id: CardId | None
    is_edit: bool
    parts_sent: int
    in_doubt: bool  # The next part may have arrived already.
    at: float
    can_wait: bool = False  # It answers nobody, so other chats' answers may go first.


_ADD = Prepared(insert(outbox))
_WAITING = Prepared(
    select(
        *chats.COLUMNS,
        func.coalesce(outbox.c.message_id, tables.cards.c.message_id),
        *(outbox.c[name] for name in Outgoing.__slots__[2:-1]),
    )
    .select_from(
        outbox.outerjoin(tables.cards).join(tables.chats, tables.chats.c.id == outbox.c.chat)
    )
    .where(outbox.c.chat == bindparam("chat"))
    .order_by(outbox.c.id)
    .limit(BATCH)
)
# A row that moved to another chat while it was being sent is still to be sent there.
_REMOVE = Prepared(
    delete(outbox).where(outbox.c.id == bindparam("id"), outbox.c.chat == bindparam("chat"))
)
_REMOVE_EDITS = Prepared(
    delete(outbox).where(outbox.c.card_id == bindparam("card"), outbox.c.is_edit)
)


@contextlib.contextmanager
def unhurried(db: Db, can_wait: bool = True) -> Iterator[None]:
    """What is queued inside the `with` block comes of time alone, and may come in crowds."""
    db.messages_can_wait = can_wait
    try:
        yield
    finally:
        db.messages_can_wait = False


def _stored(db: Db, body: dict[str, Any]) -> dict[str, Any]:
    return body | {_CAN_WAIT: True} if db.messages_can_wait else body


def _from_row(*row: Any) -> Outgoing:
    cut = len(chats.COLUMNS)
    outgoing = Outgoing(Chat(*row[:cut]), *row[cut:])
    return replace(outgoing, can_wait=True) if outgoing.body.pop(_CAN_WAIT, False) else outgoing


def add(
    db: Db,
    place: Place,
    body: dict[str, Any],
    *,
    card_id: CardId | None = None,
    attachment: Content | None = None,
) -> None:
    body = _stored(db, body)
    small, blob = (None, None) if attachment is None else blobs.for_row(db, attachment)
    file = {"attachment": small, "blob": blob}
    db.run(_ADD, **place._asdict(), **file, body=body, card_id=card_id, at=db.now)
    db.wake(Lane.OUTBOX, place.chat)


def add_edit(
    db: Db,
    place: Place,
    body: dict[str, Any],
    *,
    card_id: CardId | None = None,
    message_id: MessageId | None = None,
) -> None:
    """Of a card, or else of a message."""
    if card_id is not None:  # Only a card's newest state is worth sending.
        db.run(_REMOVE_EDITS, card=card_id)
    target = {"card_id": card_id, "message_id": message_id}
    db.run(_ADD, **place._asdict(), **target, body=_stored(db, body), is_edit=True, at=db.now)
    db.wake(Lane.OUTBOX, place.chat)


def waiting(db: Db, chat: ChatId) -> list[Outgoing]:
    return db.all(_from_row, _WAITING, chat=chat)


def advance(db: Db, outgoing: Outgoing, parts_sent: int, message: MessageRef | None) -> None:
    """A part was delivered, and more follow."""
    this = update(outbox).where(outbox.c.id == outgoing.id, outbox.c.chat == outgoing.chat.id)
    if db.changed(this, parts_sent=parts_sent, in_doubt=False) and outgoing.card_id and message:
        cards.add_part(db, outgoing.card_id, outgoing.chat.id, message, is_last=False)


def remove(db: Db, outgoing: Outgoing, message: MessageRef | None = None) -> None:
    """`message` is the last part, if one was sent."""
    is_removed = db.changed(_REMOVE, id=outgoing.id, chat=outgoing.chat.id)
    if is_removed and outgoing.card_id and message:
        cards.add_part(db, outgoing.card_id, outgoing.chat.id, message, is_last=True)
    if outgoing.blob:
        db.wake(Lane.SWEEP, 0)


def doubt(db: Db, outgoing: Outgoing | None = None) -> None:
    """This one's next part may have arrived; with none named, every one's."""
    chosen = [outbox.c.id == outgoing.id] if outgoing else []
    db.run(update(outbox).where(*chosen).values(in_doubt=True))
