"""Finds the rows that rest on people's connections.

Their `connection_id` is no foreign key, so it outlives its connection and never turns into the
null that stands for `main`. No later connection gets the same id.
"""

from typing import NamedTuple

from sqlalchemy import select

from storage import conversations, reminders, tables
from storage.calls import Call
from storage.conversations import IN_ITS_CHAT, Conversation
from storage.engine.db import Db
from storage.ids import ConnectionId, ConversationId
from storage.reminders import Reminder


class ReadFile(NamedTuple):
    """A file that was read from a connection, or made of what was."""

    conversation_id: ConversationId
    name: str
    connection_id: ConnectionId | None
    quotes: list[str] | None


def watches(db: Db) -> list[Reminder]:
    """List the watches on people's connections."""
    found = (
        select(*reminders.COLUMNS_WITH_WATCH)
        .select_from(tables.watches.join(tables.reminders))
        .where(tables.watches.c.connection_id.is_not(None))
    )
    return db.all(reminders.from_row, found.order_by(tables.watches.c.id))


def files(db: Db, conversation_id: ConversationId | None = None) -> list[ReadFile]:
    """List the kept files that came from people's connections, in one conversation or in all."""
    row = tables.files.c
    found = (
        select(row.conversation_id, row.name, row.connection_id, row.quotes)
        .select_from(tables.files.join(tables.conversations).join(tables.chats, IN_ITS_CHAT))
        .where(row.connection_id.is_not(None) | row.quotes.is_not(None), row.size > 0)
    )
    if conversation_id is not None:
        found = found.where(row.conversation_id == conversation_id)
    return db.all(ReadFile, found.order_by(row.id))


def quoting_reminders(db: Db) -> list[Reminder]:
    """List the reminders, tasks and watches whose text may quote a connection."""
    found = (
        select(*reminders.COLUMNS_WITH_WATCH)
        .select_from(tables.reminders.outerjoin(tables.watches))
        .join(tables.conversations)
        .join(tables.chats, IN_ITS_CHAT)
        .where(tables.reminders.c.quotes.is_not(None))
    )
    return db.all(reminders.from_row, found.order_by(tables.reminders.c.id))


def with_quoting_notes(db: Db) -> list[Conversation]:
    """List the conversations that have a note which may quote a connection."""
    found = (
        select(*conversations.COLUMNS)
        .select_from(tables.conversations.join(tables.chats, IN_ITS_CHAT))
        .where(tables.conversations.c.note_quotes.is_not(None))
    )
    return db.all(conversations.from_row, found)


def used_in(db: Db, conversation_id: ConversationId) -> tuple[set[int], list[str]]:
    """Return the connections of a conversation's calls, and the resources that watches brought."""
    calls, passages, turns = tables.calls.c, tables.passages.c, tables.turns.c
    called = select(calls.connection_id).where(
        calls.conversation_id == conversation_id, calls.connection_id.is_not(None)
    )
    brought = (
        select(passages.resource)
        .join_from(tables.turns, tables.passages)
        .where(turns.conversation_id == conversation_id, passages.resource != "")
    )
    return set(db.column(called.distinct())), db.column(brought.distinct())


def prompt_resources(db: Db, call: Call) -> list[str]:
    """Return the resources in the prompt that a call came of. Its arguments may quote them."""
    steps = tables.steps.c
    return db.value(select(steps.resources).where(steps.id == call.step_id)) or []
