"""What is still to be sent. A row goes as soon as all of it was delivered."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, delete, func, insert, select, update

from storage.conversations import Address
from storage.db import Db, Lane, columns
from storage.tables import cards, outbox

BATCH = 10


@dataclass(frozen=True, slots=True)
class Outgoing:
    id: int
    chat: int
    topic: int
    body: dict[str, Any]
    attachment: bytes | None
    card_id: int | None
    is_edit: bool
    parts_sent: int
    in_doubt: bool  # The next part may have arrived already.
    target: int | None  # The message that an edit changes.


_ADD = insert(outbox)
_WAITING = (
    select(*columns(outbox, Outgoing), func.coalesce(outbox.c.message_id, cards.c.message_id))
    .select_from(outbox.outerjoin(cards))
    .where(outbox.c.platform == bindparam("platform"), outbox.c.chat == bindparam("chat"))
    .order_by(outbox.c.id)
    .limit(BATCH)
)
_REMOVE = delete(outbox).where(outbox.c.id == bindparam("letter"))


def add(db: Db, address: Address, body: dict[str, Any], **more: Any) -> None:
    if more.get("is_edit") and "card_id" in more:  # Only a card's newest state is worth sending.
        db.run(delete(outbox).where(outbox.c.card_id == more["card_id"], outbox.c.is_edit))
    db.run(_ADD, body=body, **address.parts(), **more)
    db.wake(Lane.OUTBOX, address.chat)


def waiting(db: Db, platform: str, chat: int) -> list[Outgoing]:
    return db.all(Outgoing, _WAITING, platform=platform, chat=chat)


def advance(db: Db, letter: Outgoing, message_id: int, parts_sent: int) -> None:
    db.run(
        update(outbox).where(outbox.c.id == letter.id).values(parts_sent=parts_sent, in_doubt=False)
    )
    if letter.card_id is not None and parts_sent == 1:
        db.run(
            update(cards).where(cards.c.id == letter.card_id).values(first_message_id=message_id)
        )


def doubt(db: Db, letter: Outgoing | None = None) -> None:
    """This letter's next part may have arrived; with none named, every letter's."""
    chosen = [outbox.c.id == letter.id] if letter else []
    db.run(update(outbox).where(*chosen).values(in_doubt=True))


def remove(db: Db, letter: Outgoing, message_id: int | None = None) -> None:
    """`message_id` is the last part's, if the letter was delivered."""
    db.run(_REMOVE, letter=letter.id)
    if letter.card_id is not None and message_id is not None:
        db.run(update(cards).where(cards.c.id == letter.card_id).values(message_id=message_id))
