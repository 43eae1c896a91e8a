"""The turns that scripts' questions began, each with its answer so far.

A script's chat also gets messages that answer no question, such as a reminder or the report on an
approved request. To tell them apart, a turn's own messages are queued under a topic of that turn's.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from sqlalchemy import func, insert, select, update

from storage.calls import Call
from storage.conversations import Conversation
from storage.engine.db import Db, Lane, columns
from storage.ids import ChatId, ConversationId, Place, TurnId
from storage.keys import FOR_SCRIPTS
from storage.outbox import Outgoing
from storage.tables import conversations, outbox, script_turns, turns
from storage.values import TurnKind

_ANSWER = "answer:"


@dataclass(frozen=True, slots=True)
class ScriptTurn:
    id: TurnId  # That of its turn.
    conversation_id: ConversationId
    fingerprint: str  # A hash of all that the client sent.
    messages: list[dict[str, Any]]  # The answer so far. Each is a `bot.chat.messages.Message`.
    at: float
    answered_at: float | None  # When the whole answer was first handed to a client.
    held_until: float | None  # Until then, a `sayso ask` counts as alive and runs the turn itself.


class Changes(TypedDict, total=False):
    messages: list[dict[str, Any]]
    answered_at: float
    held_until: float | None


_ALL = select(*columns(script_turns, ScriptTurn))


def topic_for(turn_id: TurnId) -> str:
    """Return the topic under which the answer to a script's question is queued."""
    return f"{_ANSWER}{turn_id}"


def turn_of(topic: str) -> TurnId | None:
    """Return the turn whose answer is queued under a topic, if there is one."""
    return TurnId(int(topic.removeprefix(_ANSWER))) if topic.startswith(_ANSWER) else None


def add(
    db: Db,
    turn_id: TurnId,
    conversation_id: ConversationId,
    fingerprint: str,
    idempotency_key: str,
) -> None:
    db.run(
        insert(script_turns),
        id=turn_id,
        conversation_id=conversation_id,
        fingerprint=fingerprint,
        idempotency_key=idempotency_key or None,
        messages=[],
        at=db.now,
    )


def get(db: Db, turn_id: TurnId) -> ScriptTurn | None:
    return db.first(ScriptTurn, _ALL.where(script_turns.c.id == turn_id))


def latest(db: Db, chat_id: ChatId, fingerprint: str, idempotency_key: str) -> ScriptTurn | None:
    """Find a chat's latest question by its idempotency key or, without one, its fingerprint."""
    if idempotency_key:
        same = script_turns.c.idempotency_key == idempotency_key
    else:
        same = script_turns.c.fingerprint == fingerprint
    found = _ALL.join_from(script_turns, conversations).where(same, conversations.c.chat == chat_id)
    return db.first(ScriptTurn, found.order_by(script_turns.c.id.desc()).limit(1))


def abandoned(db: Db) -> list[TurnId]:
    """Return the turns whose `sayso ask` has stopped giving signs of life."""
    return db.column(select(script_turns.c.id).where(script_turns.c.held_until < db.now))


def change(db: Db, turn_id: TurnId, /, **changes: Unpack[Changes]) -> None:
    db.run(update(script_turns).where(script_turns.c.id == turn_id), **changes)


@contextlib.contextmanager
def answering(db: Db, conversation: Conversation, call: Call) -> Iterator[None]:
    """Make what a call shows in this block, such as a table or a file, part of its turn's answer.

    That holds only for a call that a script's question led to, and that nobody was asked about.
    """
    if conversation.chat.platform not in FOR_SCRIPTS or call.was_asked:
        yield
        return
    before = db.value(select(func.max(outbox.c.id))) or 0
    yield
    if db.value(select(turns.c.kind).where(turns.c.id == call.turn_id)) == TurnKind.MESSAGE:
        queued = outbox.c.id > before, outbox.c.chat == conversation.chat.id
        db.run(update(outbox).where(*queued).values(topic=topic_for(call.turn_id)))


def redirect(db: Db, outgoing: Outgoing, place: Place, body: dict[str, Any]) -> None:
    """Have a queued message go to another chat, with this body and its own attachment."""
    row = update(outbox).where(outbox.c.id == outgoing.id)
    db.run(row.values(chat=place.chat, topic=place.topic, body=body, card_id=None))
    db.wake(Lane.OUTBOX, place.chat)
