"""The deliveries that hooks have accepted, until each is shown or becomes a turn."""

from dataclasses import dataclass

from sqlalchemy import delete, func, insert, select, update

from storage.engine.db import Db, columns
from storage.ids import ChatId, ConversationId
from storage.tables import hook_deliveries, outbox, turns
from storage.turns import IS_OPEN


@dataclass(frozen=True, slots=True)
class HookDelivery:
    id: int
    text: str
    restored: bool  # It comes from a backup, and so may have run already.
    retry_at: float | None  # The model failed in its run, which is tried again at this time.
    given_up: bool  # Its run failed for good, so it is only shown.


def add(db: Db, hook: str, text: str) -> None:
    db.run(insert(hook_deliveries), hook=hook, text=text)


def put_back(db: Db, hook: str, text: str, retry_at: float | None) -> None:
    """Return a delivery whose run failed to the head of its queue. Without a time, give it up."""
    row = {"retry_at": retry_at or db.now, "given_up": retry_at is None}
    db.run(insert(hook_deliveries), hook=hook, text=text, **row)


def counts(db: Db) -> dict[str, int]:
    """Return how many deliveries wait, for each hook that has any."""
    hook = hook_deliveries.c.hook
    return db.mapping(select(hook, func.count()).group_by(hook))


def oldest(db: Db, hook: str) -> HookDelivery:
    found = select(*columns(hook_deliveries, HookDelivery)).where(hook_deliveries.c.hook == hook)
    in_order = found.order_by(hook_deliveries.c.retry_at.is_(None), hook_deliveries.c.id)
    return db.one(HookDelivery, in_order.limit(1))


def remove(db: Db, delivery: HookDelivery) -> None:
    db.run(delete(hook_deliveries).where(hook_deliveries.c.id == delivery.id))


def remove_all(db: Db, hook: str) -> None:
    db.run(delete(hook_deliveries).where(hook_deliveries.c.hook == hook))


def note_restore(db: Db) -> None:
    """Record that a backup was restored, so that no waiting delivery is acted on a second time."""
    db.run(update(hook_deliveries), restored=True)


def unsent_messages(db: Db, chat: ChatId) -> int:
    """Return how many messages a chat's next one would have to wait for."""
    return int(db.value(select(func.count()).where(outbox.c.chat == chat)))


def has_unattended_turn(db: Db, conversation: ConversationId) -> bool:
    """Whether the run of a hook, a task or a watch is under way or queued in a conversation."""
    here = turns.c.conversation_id == conversation
    return db.value(select(turns.c.id).where(here, IS_OPEN, turns.c.unattended)) is not None
