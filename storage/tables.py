"""The schema. `migrations/` builds it, and a test holds the two together."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

Id = BigInteger().with_variant(Integer, "sqlite")
Time = Double  # Seconds since 1970.
Json = JSON(none_as_null=True)


def _numbered(name: str, *parts: Any) -> Table:
    """A table whose ids only ever grow, even after rows are deleted."""
    key = Column("id", Id, primary_key=True)
    return Table(name, metadata, key, *parts, sqlite_autoincrement=True)


def _need(name: str, kind: Any, default: Any = None, **more: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default, **more)


def _owner(name: str, table: str, *, nullable: bool = False, index: bool = True) -> Column[Any]:
    """A row goes when its owner does, so that erasing a conversation leaves nothing behind."""
    owner = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(name, Id, owner, nullable=nullable, index=index)


marks = Table("marks", metadata, Column("name", Text, primary_key=True), _need("value", Json))

inbox = Table(
    "inbox",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    _need("at", Time),
)

# Groups and channels are here too, under their negative ids. An allowed group is a member.
people = Table(
    "people",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    _need("name", Text, ""),
    _need("language", Text, ""),
    _need("language_chosen", Boolean, False),
    _need("zone", Text, ""),
    Column("role", Text),
    Column("listed", Text),  # The role that the settings gave at the last start.
    _need("reachable", Boolean, False),  # Telegram lets no bot write to a person first.
    Column("knocked_at", Time),  # When a stranger was last told their id.
    Column("moved_to", BigInteger),  # The supergroup that a group became.
)

conversations = _numbered(
    "conversations",
    _need("platform", Text),
    _need("chat", BigInteger),
    _need("topic", BigInteger),
    _need("since", BigInteger, 0),  # Turns up to this one came before the last /new.
    _need("listening", Boolean, False),
    _need("has_files", Boolean, False),
    _need("notes", Json, []),
    _need("summary", Text, ""),
    _need("summary_upto", BigInteger, 0),
    _need("persona", Text, ""),
    _need("model", Text, ""),
    Column("gathering", Json),  # The turn that waits for the rest of a long paste or an album.
    Index(None, "platform", "chat", "topic", unique=True),
)

turns = _numbered(
    "turns",
    _owner("conversation_id", "conversations", index=False),
    _need("kind", Text),
    _need("state", Text, "open", index=True),
    _need("requester", BigInteger),
    _need("speaker", Text, ""),
    _need("trusted", Boolean, False),
    _need("text", Text),
    _need("context", Text, ""),
    Column("attachments", Json),
    Column("pictures", Json),
    _need("zone", Text, ""),
    _need("unattended", Boolean, False),
    _need("untrusted", Boolean, False),  # Words that may carry instructions came in with it.
    Column("message_id", BigInteger),
    Column("tool_choice", Text),
    Column("about", BigInteger),
    Column("revises", BigInteger),
    _need("rounds", Integer, 0),
    _need("at", Time),
    Column("author", BigInteger),  # Who wrote `text`, if that was not the requester.
    Column("pieces", Json),  # Where in `text` each of the person's messages stands.
    Index(None, "conversation_id", "id"),
    Index(None, "conversation_id", "state"),
)

overheard = _numbered(
    "overheard",
    _owner("conversation_id", "conversations"),
    _need("speaker", Text),
    _need("text", Text),
    _need("at", Time),
)

files = _numbered(
    "files",
    _owner("conversation_id", "conversations"),
    _need("name", Text),
    _need("size", BigInteger),
    _need("at", Time),
    Column("tables", Json),
    Column("text", Text),
    Column("content", LargeBinary),
    Column("database", LargeBinary),  # A spreadsheet's tables, as a SQLite file.
    Column("owner", BigInteger),  # Whose quota it counts against.
    Index(None, "owner", "size"),
)

reminders = _numbered(
    "reminders",
    _owner("conversation_id", "conversations"),
    _need("author", BigInteger),
    _need("text", Text),
    _need("is_task", Boolean),
    _need("cron", Text),
    _need("zone", Text),
    _need("due_at", Time, index=True),
    Column("planned_at", Time, index=True),  # When a repeating one's `due_at` was worked out.
)

steps = _numbered(
    "steps",
    _owner("turn_id", "turns"),
    _need("text", Text),
    Column("echo", Json),
    _need("has_calls", Boolean),
)

calls = _numbered(
    "calls",
    _owner("conversation_id", "conversations"),
    _owner("turn_id", "turns"),
    _owner("step_id", "steps"),
    _need("requester", BigInteger),
    _need("wire_id", Text),
    _need("tool", Text),
    _need("plugin", Text, ""),
    _need("arguments", Json),
    _need("fingerprint", Text, ""),
    _need("state", Text, index=True),
    _need("result", Text, ""),
    Column("sources", Json),
    Column("links", Json),
    _need("runs", Integer, 0),
    Column("request_id", Id, index=True),  # Its own request, or the identical one that it joined.
)

requests = _numbered(
    "requests",
    _owner("call_id", "calls"),
    _need("token", Text, unique=True, index=True),
    _need("decide", Text),
    _need("needed", Integer),
    _need("layout", Json),
    _need("approvers", Json),
    _need("expires_at", Time),
    Column("decided_by", Text),
    Column("decided_at", Time),
)

# /forget's "Erase this conversation?", while it waits for an answer.
questions = _numbered(
    "questions",
    _owner("conversation_id", "conversations"),
    _need("token", Text),
    _need("expires_at", Time),
)

cards = _numbered(
    "cards",
    _owner("request_id", "requests", nullable=True),
    _owner("stranger", "people", nullable=True),  # On an Allow / Block card, instead of a request.
    _need("is_prompt", Boolean, False),  # Edit's question: a reply to it counts as one to the card.
    _need("platform", Text),
    _need("chat", BigInteger),
    _need("topic", BigInteger),
    _need("language", Text),
    Column("message_id", BigInteger),  # The part with the buttons; empty until it is delivered.
    Column("first_message_id", BigInteger),  # Of a card in several parts.
    _owner("question_id", "questions", nullable=True),
    _need("is_latest", Boolean, False),  # Nothing that a yes could be meant for has come since.
    Index(None, "chat", "message_id"),
    Index(None, "chat", "is_latest"),
)

outbox = _numbered(
    "outbox",
    _need("platform", Text),
    _need("chat", BigInteger),
    _need("topic", BigInteger),
    _need("body", Json),
    Column("attachment", LargeBinary),
    _owner("card_id", "cards", nullable=True),
    _need("is_edit", Boolean, False),
    Column("message_id", BigInteger),  # What an edit changes, if that is not its card.
    _need("parts_sent", Integer, 0),
    _need("in_doubt", Boolean, False),  # The next part may have arrived already.
    Index(None, "platform", "chat", "id"),
)

usage = Table(
    "usage",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("person", BigInteger, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    _need("requests", BigInteger),
    _need("input", BigInteger),
    _need("cached", BigInteger),
    _need("output", BigInteger),
)

audit = _numbered(
    "audit",
    _need("at", Time),
    _need("event", Text),
    Column("request", BigInteger),
    Column("chat", BigInteger),
    Column("requester", BigInteger),
    Column("requester_name", Text),
    Column("tool", Text),
    Column("arguments", Json),
    Column("actor", BigInteger),
    Column("actor_name", Text),
    _need("detail", Text, ""),
    Column("call_id", BigInteger, index=True),
    Column("conversation_id", BigInteger, index=True),  # While its words are that conversation's.
)
