"""The schema. `migrations/` builds it, and a test holds the two together."""

import dataclasses
from collections.abc import Callable
from enum import StrEnum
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
    TypeDecorator,
    false,
)

from storage.values import (
    Attachment,
    AttachmentKind,
    CallState,
    Capability,
    CardContent,
    Decide,
    DetailKind,
    DocumentState,
    Gathering,
    OriginKind,
    PassageKind,
    Piece,
    Role,
    TurnKind,
    TurnState,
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


class _OneOf(TypeDecorator[Any]):
    """Text that is read as a member of an enum."""

    impl, cache_ok = Text, True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def result_processor(self, dialect: Any, coltype: Any) -> Callable[[Any], Any]:
        return {member.value: member for member in self.kind}.get


class _Holding(TypeDecorator[Any]):
    """JSON that is read as a class of ours. Named tuples are stored as lists."""

    impl, cache_ok = JSON, True

    def __init__(self, load: Callable[[Any], Any]) -> None:
        super().__init__(none_as_null=True)
        self.load = load

    def process_bind_param(self, value: Any, dialect: Any) -> Any:
        return vars(value) if dataclasses.is_dataclass(value) else value

    def process_result_value(self, value: Any, dialect: Any) -> Any:
        return None if value is None else self.load(value)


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


def _given_id() -> Column[Any]:
    return Column("id", BigInteger, primary_key=True, autoincrement=False)


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


contacts = _numbered(
    "contacts",
    _need("name", Text),
    _need("emails", Json),
    _need("phones", Json),
    _need("company", Text),
    _need("nickname", Text),
    _need("streets", Json),
    _need("birthday", Text),
    _need("labels", Json),
)

marks = Table("marks", metadata, _key("name"), _need("value", Json))

quotas = Table(
    "quotas",
    metadata,
    _key("name"),
    _need("began", Time),
    _need("ends", Time),
    _need("used", Integer),
)

inbox = Table("inbox", metadata, _key("platform"), _key("event_id"), _need("at", Time))

cursors = Table("cursors", metadata, _key("source"), _need("position", Text))

people = Table(
    "people",
    metadata,
    _given_id(),
    _need("handle", Text),  # Their first account's id, as people write it.
    _need("name", Text, ""),
    _need("language", Text, ""),
    _need("language_chosen", Boolean, False),
    _need("zone", Text, ""),
    Column("mail", Text),  # Where replies to their mail are to go.
    Column("signature", Text),  # The lines that end each of their mails.
    Column("role", _OneOf(Role)),
    Column("listed", _OneOf(Role)),  # The role that the settings gave at the last start.
    Column("knocked_at", Time),  # When a stranger was last told their id.
    Column("speaks_for", BigInteger),  # The chat whose voice this is, if it is no one person.
)

accounts = Table(
    "accounts",
    metadata,
    _key("platform"),
    _key("external_id"),
    _owner("person_id", "people"),
    Column("username", Text),  # The @name that it last wrote under, in lower case.
)

link_codes = Table(
    "link_codes",
    metadata,
    _key("platform"),
    _key("external_id"),  # The account that made the code.
    _need("code_hash", Text),
    _need("expires_at", Time),
)

sign_in_links = Table(
    "sign_in_links",
    metadata,
    _key("token_hash"),
    _owner("person_id", "people"),
    _need("platform", Text),  # Where the link was given. It is empty for the command line.
    _need("page", Text),
    _need("expires_at", Time),
)

sign_ins = _numbered(
    "sign_ins",
    _need("token_hash", Text, index=True),
    _owner("person_id", "people"),
    _need("platform", Text),
    _need("browser", Text),
    _need("began_at", Time),
    _need("seen_at", Time),
    _need("expires_at", Time),
)

# A row for each process that serves the console, or tries to.
consoles = Table(
    "consoles",
    metadata,
    _key("process"),
    _need("url", Text),
    _need("is_served", Boolean),
    Column("expires_at", Time),
)

invitations = _numbered(
    "invitations",
    _need("code_hash", Text),
    _need("places_left", Integer),
    _need("expires_at", Time),
    _need("maker_platform", Text),
    _need("maker_account", Text),
)

# The accounts that an invitation refuses, because they were taken out while it was open.
invitation_bars = Table(
    "invitation_bars",
    metadata,
    Column("invitation_id", Id, ForeignKey("invitations.id", ondelete="CASCADE"), primary_key=True),
    _key("platform"),
    _key("external_id"),
)

chats = Table(
    "chats",
    metadata,
    _given_id(),
    _need("platform", Text),
    Column("external_id", Text),  # Empty for a private chat that is still to be opened.
    _need("handle", Text),
    _need("is_group", Boolean),
    _need("name", Text, ""),
    Column("role", _OneOf(Role)),  # An allowed group is a member.
    Column("listed", _OneOf(Role)),
    Column("moved_to", BigInteger),  # The chat that a group became.
    _owner("person_id", "people", nullable=True),  # Whose private chat it is.
    _need("reachable", Boolean, False),  # They have written here, and have not blocked Sayso.
    Index(None, "platform", "external_id", unique=True),
)

# A person's login to a mailbox, a calendar and an address book.
connections = _numbered(
    "connections",
    _owner("owner", "people"),
    _need("brought_by", Text),  # The owner's account that connected it, as people write it.
    _need("name", Text),
    _need("address", Text),
    _need("capabilities", _Holding(lambda stored: list(map(Capability, stored)))),
    _need("secret", LargeBinary),  # Its settings and tokens, encrypted.
    _need("version", Integer, 1),  # It grows when the settings in `secret` change.
    _need("shows_busy", Boolean, True),  # Members may see when its calendar is busy.
    _need("is_refused", Boolean, False),  # Its login fails, and its owner has been told.
    _need("refreshing_until", Time, 0),  # Until then, one process is refreshing its tokens.
    _need("at", Time),
)

connection_drafts = _numbered(
    "connection_drafts",
    _owner("person_id", "people"),
    _need("secret", LargeBinary),
    _need("state_hash", Text),  # Of the OAuth login that is under way. It is empty if none is.
    _need("expires_at", Time),
)

shares = _numbered(
    "shares",
    _owner("connection_id", "connections"),
    # A connection is shared with one of these two.
    _owner("person_id", "people", nullable=True),
    _owner("chat_id", "chats", nullable=True),
    _need("read_only", Boolean),
    _need("account", Text),  # The person's account that got it, as people write it.
)

conversations = _numbered(
    "conversations",
    Column("chat", BigInteger),  # Empty while it is being erased.
    _need("topic", Text),
    _need("since", BigInteger, 0),  # Turns up to this one came before the last /new.
    _need("listening", Boolean, False),
    _need("has_files", Boolean, False),
    _need("notes", Json, []),
    _need("untrusted_notes", Json, []),  # Those of the notes that were made of untrusted words.
    Column("note_quotes", Json),  # For each note, the resources in connections that it may quote.
    _need("has_untrusted", Boolean, False),  # Sayso has said things here that were made of such.
    _need("summary", Text, ""),
    _need("summary_untrusted", Boolean, False),
    _need("summary_resources", Json, []),  # Only somebody who has all of these may see it.
    _need("summary_upto", BigInteger, 0),
    _need("persona", Text, ""),
    _need("model", Text, ""),
    Column("gathering", _Holding(lambda stored: Gathering(*stored))),
    Index(None, "chat", "topic", unique=True),
)

turns = _numbered(
    "turns",
    _owner("conversation_id", "conversations", index=False),
    _need("kind", _OneOf(TurnKind)),
    _need("state", _OneOf(TurnState), TurnState.OPEN, index=True),
    _need("requester", BigInteger),
    _need("author", BigInteger),  # Who wrote `text`: the requester, or whoever asks for a revision.
    _need("speaker", Text, ""),  # The author's name at the time,
    Column("speaker_role", _OneOf(Role)),  # and their role. Empty if the model need not be told.
    _need("trusted", Boolean, False),
    _need("text", Text),
    Column("pieces", _Holding(lambda stored: [Piece(*piece) for piece in stored])),
    _need("has_passages", Boolean, False),
    Column(
        "attachments",
        _Holding(lambda stored: [Attachment(AttachmentKind(k), *rest) for k, *rest in stored]),
    ),
    Column("pictures", Json),
    _need("zone", Text, ""),
    _need("unattended", Boolean, False),
    Column("aside", BigInteger),  # The other conversation in which a revision was asked for.
    Column("message_id", Text),
    _need("no_tools", Boolean, False),
    Column("must_call", Text),
    Column("about", BigInteger),
    Column("revises", BigInteger),
    Column("task", BigInteger, index=True),  # The task that it comes of,
    Column("run", BigInteger),  # and the turn that began that run, if it is not this one.
    Column("quotes", Json),  # The resources in connections that Sayso's words in it may quote.
    _need("rounds", Integer, 0),
    # The reminder that this turn delivered was marked done or snoozed.
    _need("answered", Boolean, False, server_default=false()),
    _need("at", Time),
    Index(None, "conversation_id", "id"),
    Index(None, "conversation_id", "state"),
)

passages = _numbered(
    "passages",
    _owner("turn_id", "turns"),
    _need("kind", _OneOf(PassageKind)),
    _need("text", Text),
    _need("source", Text),
    _need("trusted", Boolean),
    _need("resource", Text, ""),  # Only somebody who has this resource may see it.
    Column("request_id", BigInteger),  # The request whose outcome it reports.
    Column("state", _OneOf(CallState)),  # That outcome.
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
    # A large `content`, `text` or `database` is in a blob, and its own column holds no bytes.
    Column("content_blob", BigInteger, index=True),
    Column("text_blob", BigInteger, index=True),
    Column("database_blob", BigInteger, index=True),
    _need("made_by", Text, ""),  # The tool that made or fetched it. Empty if a person sent it.
    _need("sender", Text, ""),  # Who that tool got it from, such as a mail's sender.
    _need("item", Text, ""),  # The id of the mail that it was attached to.
    Column("connection_id", BigInteger, index=True),  # The connection that it was read from.
    Column("quotes", Json),  # The resources in connections that a tool may have made it of.
    Index(None, "owner", "size"),
)

blobs = _numbered(
    "blobs",
    Column("conversation_id", BigInteger),  # What holds it, until a row refers to it.
    _need("size", BigInteger),
    _need("at", Time),
)

blob_pieces = _numbered("blob_pieces", _owner("blob_id", "blobs"), _need("content", LargeBinary))

reminders = _numbered(
    "reminders",
    _owner("conversation_id", "conversations"),
    _need("author", BigInteger),
    _need("text", Text),
    _need("is_task", Boolean),
    _need("trusted", Boolean),  # Its text was not made of untrusted words.
    _need("cron", Text),
    _need("zone", Text),
    Column("due_at", Time, index=True),  # A watch has none.
    Column("recipient", BigInteger),  # Whom it is for, if not its author.
    Column("planned_at", Time, index=True),  # When a repeating one's `due_at` was worked out.
    _need("repeat_rule", Text, ""),
    _need("for_everybody", Boolean, False),
    Column("quotes", Json),  # The resources in connections that its text may quote.
    Column("hook", Text, index=True),  # The name of the hook whose runs this task stands for.
)

hook_deliveries = _numbered(
    "hook_deliveries",
    _need("hook", Text, index=True),
    _need("text", Text),
    _need("restored", Boolean, False),  # It comes from a backup, and so may have run already.
    Column("retry_at", Time),  # The model failed in its run, which is tried again at this time.
    _need("given_up", Boolean, False),  # Its run failed for good, so it is only shown.
)

# A watch is a reminder that new mail sets off. This table holds what only a watch has.
watches = Table(
    "watches",
    metadata,
    Column(
        "id",
        Id,
        ForeignKey("reminders.id", ondelete="CASCADE"),
        primary_key=True,
        autoincrement=False,
    ),
    _need("text", Text),
    _need("sender", Text),
    _need("once", Boolean),
    _need("cursor", Text),  # Only the mailbox's back end can read it.
    Column("connection_id", BigInteger),  # Empty for the connection `main`.
    _need("restored", Time),
    _need("folder", Text),  # Empty unless the watch is a filter.
)

# A yes for every run of a task.
standings = _numbered(
    "standings",
    _owner("task", "reminders"),
    _need("giver", BigInteger),
    _need("tool", Text),
    _need("fingerprint", Text),
    _need("destinations", Json),
    _need("arguments", Json),  # Those of the call that it was given for.
    Column("connection_id", BigInteger),
    _need("sources", Json),
    _need("most", Integer),  # Calls in a run.
    _need("run", BigInteger),  # The latest run that used it,
    _need("used", Integer),  # and how often.
    _need("expires_at", Time),
    _need("warned", Boolean, False),
)

steps = _numbered(
    "steps",
    _owner("turn_id", "turns"),
    _need("text", Text),
    Column("echo", Json),
    _need("has_calls", Boolean),
    _need("untrusted", Boolean),  # This and the next are the strictest labels of its prompt.
    Column("resources", Json),
    Column("sources", Json),  # In a task's run: where the private data in its prompt came from.
    Column("trace", Json),  # A `traces.StepTrace`.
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
    _need("state", _OneOf(CallState), index=True),
    _need("result", Text, ""),
    Column("sources", Json),
    Column("links", Json),
    _need("runs", Integer, 0),
    Column("request_id", Id, index=True),  # Its own request, or the identical one that it joined.
    Column("shown_length", Integer),  # How much of the result the model's server takes, if not all.
    _need("has_pictures", Boolean, False),
    _need("untrusted", Boolean),  # Its arguments were made of untrusted words.
    _need("brings_untrusted", Boolean, False),  # Its result holds other people's words.
    _need("is_public", Boolean, False),  # Anybody could learn its result.
    Column("resources", Json),  # Only somebody who has all of these may see its result.
    Column("undo", Json),  # What its tool needs to take it back, until that is done.
    Column("planned", Json),  # What its tool looked up for the card, and runs with.
    Column("not_before", Time),
    _need("unasked", Boolean, False),  # It has a card, though a rule or a standing yes allows it.
    _need("item", Text, ""),  # The one mail or file that its result holds.
    _need("is_listing", Boolean, False),  # Its result only lists search hits.
    Column("connection_id", BigInteger),  # The person's connection that it uses, if any.
    _need("is_confidential", Boolean, False),  # It uses such a connection, or may quote one.
    _need("trace", Text, ""),  # What its tool needs to find out whether the effect happened.
    _need("subject", Text, ""),  # What it is about, where its arguments hold only an id.
    Column("ruling", Json),  # A `traces.Ruling`.
    Column("started_at", Time),  # When its latest run began.
    Column("ended_at", Time),
)

# The files that a call's plan added, such as a forwarded mail's attachments.
planned_files = _numbered(
    "planned_files",
    _owner("call_id", "calls"),
    _need("name", Text),
    _need("content", LargeBinary),
    Column("blob", BigInteger, index=True),  # It holds the content, if that is large.
)

# The destinations that a card need not warn of, indexed as they arrive.
vouches = _numbered(
    "vouches",
    _owner("conversation_id", "conversations", index=False),
    _owner("turn_id", "turns"),
    _need("key", Text),
    _need("kind", _OneOf(OriginKind)),
    Column("person_id", BigInteger),  # Who typed or approved it.
    _need("source", Text, ""),
    Index(None, "conversation_id", "key"),
)

# What a tool gave the model to look at. Only a conversation's latest are kept.
pictures = _numbered("pictures", _owner("call_id", "calls"), _need("content", LargeBinary))

requests = _numbered(
    "requests",
    _owner("call_id", "calls"),
    _need("token", Text, unique=True, index=True),
    _need("decide", _OneOf(Decide)),
    _need("needed", Integer),
    _need("content", _Holding(CardContent.load)),
    _need("expires_at", Time),
    Column("decided_by", Text),
    Column("decided_at", Time),
    Column("standing", BigInteger),  # The standing yes that approved it, if one did.
)

approvals = _numbered(
    "approvals", _owner("request_id", "requests"), _need("person_id", BigInteger), _need("at", Time)
)

# /forget's "Erase this conversation?", while it waits for an answer.
questions = _numbered(
    "questions",
    _owner("conversation_id", "conversations"),
    _need("token", Text),
    _need("expires_at", Time),
)

lists = _numbered(
    "lists",
    _owner("conversation_id", "conversations"),  # Where it was begun.
    _need("name", Text),
    _need("trusted", Boolean),  # Its name was not made of untrusted words.
)

list_items = _numbered(
    "list_items",
    _owner("list_id", "lists"),
    _need("text", Text),
    _need("trusted", Boolean),  # Its text was not made of untrusted words.
    _need("author", BigInteger),
    Column("recipient", BigInteger),  # Whom it is for, if anybody.
    Column("due_at", Time),
    _need("zone", Text, ""),
    Column("alert_at", Time, index=True),  # `due_at`, until it is done or reported as overdue.
    Column("done_at", Time),
)

# The accounts of the members who have written to Sayso in a group, and have not left it.
group_members = Table(
    "group_members",
    metadata,
    _key("platform"),
    _key("external_id"),
    Column("chat_id", Id, ForeignKey("chats.id", ondelete="CASCADE"), primary_key=True),
)

cards = _numbered(
    "cards",
    # A card belongs to one of these four.
    _owner("list_id", "lists", nullable=True),
    _owner("request_id", "requests", nullable=True),
    _owner("stranger", "people", nullable=True),
    _owner("question_id", "questions", nullable=True),
    Column("step_id", BigInteger, index=True),  # It shows all the requests of this step.
    Column("item_id", BigInteger),  # It shows only this item of its list, to the item's person.
    _need("is_prompt", Boolean, False),  # Edit's question: a reply to it counts as one to the card.
    Column("editor", BigInteger),  # Who pressed Edit, until their correction has come.
    _need("chat", BigInteger),
    _need("topic", Text),
    _need("language", Text),
    Column("message_id", Text),  # The part with the buttons; empty until it is delivered.
    Column("position", BigInteger),  # That message's place in its chat.
    _need("is_latest", Boolean, False),  # Nothing that a yes could be meant for has come since.
    Index(None, "chat", "is_latest"),
)

card_parts = Table(
    "card_parts", metadata, _key("chat", BigInteger), _key("message_id"), _owner("card_id", "cards")
)

# Half-written answers that stand in a chat as real messages, and must go after a crash.
previews = Table("previews", metadata, _key("chat", BigInteger), _key("message_id"))

outbox = _numbered(
    "outbox",
    _need("chat", BigInteger),
    _need("topic", Text),
    _need("body", Json),
    Column("attachment", LargeBinary),
    Column("blob", BigInteger),  # It holds the attachment, if that is large.
    _owner("card_id", "cards", nullable=True),
    _need("is_edit", Boolean, False),
    Column("message_id", Text),  # What an edit changes, if that is not its card.
    _need("parts_sent", Integer, 0),
    _need("in_doubt", Boolean, False),  # The next part may have arrived already.
    _need("can_wait", Boolean, False),  # It has low priority.
    _need("at", Time),
    Index(None, "chat", "id"),
)

# One conversation of the web chat. Its `chat` is empty while it is being erased.
web_topics = _numbered(
    "web_topics",
    _owner("chat", "chats", nullable=True, index=False),
    _need("topic", Text),
    _need("title", Text, ""),
    Column("titled_at", Time),
    _need("changes", BigInteger, 0),  # How often a message was added to it or edited.
    _need("at", Time),
    Index(None, "chat", "topic", unique=True),
)

web_messages = _numbered(
    "web_messages",
    _owner("topic_id", "web_topics", index=False),
    _need("key", Text),  # It is the same when a message is sent again.
    _need("version", BigInteger),  # Its topic's `changes`, when it was added or last edited.
    _need("is_own", Boolean),  # The person wrote it.
    _need("body", Json),
    _need("at", Time, index=True),
    Index(None, "topic_id", "id"),
    Index(None, "topic_id", "key", unique=True),
)

web_files = _numbered(
    "web_files",
    _owner("message_id", "web_messages"),
    _need("name", Text),
    _need("size", BigInteger),
    Column("blob", BigInteger, index=True),  # It holds the content, if that is large.
    _need("content", LargeBinary),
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
    Column("cache_written", BigInteger, nullable=False, server_default="0"),
)

audit = _numbered(
    "audit",
    _need("at", Time, index=True),
    _need("event", Text),
    Column("request", BigInteger, index=True),
    Column("chat", BigInteger),
    Column("requester", BigInteger, index=True),
    Column("requester_name", Text),
    Column("tool", Text, index=True),
    Column("arguments", Json),
    Column("looked_up", Json),  # The card's lines that say what the arguments' ids stand for.
    Column("actor", BigInteger, index=True),
    Column("actor_name", Text),
    _need("detail", Text, ""),  # In English.
    Column("detail_kind", _OneOf(DetailKind)),  # Null if the detail is plain text.
    Column("detail_values", Json),
    # The handle of the person or chat that an admin's action was about.
    Column("subject", Text, index=True),
    Column("call_id", BigInteger, index=True),
    Column("conversation_id", BigInteger, index=True),  # While its words are that conversation's.
)

# An API key. Its chat has its name, and says whose it is.
keys = _numbered(
    "keys",
    _owner("chat_id", "chats"),
    _need("secret_hash", Text, unique=True, index=True),
    _need("at", Time),
    Column("used_at", Time),
)

# A script's question, with the id of its turn. `storage.script_turns` explains the columns.
script_turns = Table(
    "script_turns",
    metadata,
    Column(
        "id", Id, ForeignKey("turns.id", ondelete="CASCADE"), primary_key=True, autoincrement=False
    ),
    _owner("conversation_id", "conversations"),
    _need("fingerprint", Text, index=True),
    Column("idempotency_key", Text, index=True),
    _need("messages", Json),
    _need("at", Time),
    Column("answered_at", Time),
    Column("held_until", Time, index=True),
)

# One version of a document in the library. A name has at most one that is ready.
library_documents = _numbered(
    "library_documents",
    _need("name", Text, index=True),
    _need("state", _OneOf(DocumentState), DocumentState.WAITING, index=True),
    _need("platform", Text, ""),  # Where it was sent. Empty if it is from the folder.
    # These three are kept only until it has been read.
    Column("attachment", _Holding(lambda parts: Attachment(AttachmentKind(parts[0]), *parts[1:]))),
    Column("author", BigInteger),  # The admin who added it.
    Column("conversation_id", BigInteger),  # The conversation that is told how it went.
    _need("fingerprint", Text, ""),  # A hash of its passages, by which indexing is resumed.
    _need("passages", Integer, 0),
    _need("indexed", Integer, 0),  # How many of its passages are stored.
    _need("length", BigInteger, 0),  # How many terms those hold together.
    _need("tables", Json, []),  # A spreadsheet's tables,
    _need("description", Text, ""),  # and their columns and first rows.
    _need("fault", Text, ""),  # Why it could not be read.
    _need("size", BigInteger, 0),  # The file's bytes, or zero until they are known.
    _need("pages", Integer, 0),  # The number of its last page with text, if it has pages.
    Column("doubts", Json),  # What was not understood in it.
    _need("has_original", Boolean, False),  # Its file can be downloaded.
    _need("at", Time),
)

library_passages = _numbered(
    "library_passages",
    _owner("document_id", "library_documents"),
    _need("page", Integer),  # Zero if the document has no pages.
    _need("heading", Text),
    _need("text", Text),
)

# The search index. It repeats each passage's document and length, so that ranking needs no join.
library_terms = Table(
    "library_terms",
    metadata,
    _key("term"),
    Column(
        "passage_id",
        Id,
        ForeignKey("library_passages.id", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
    _need("document_id", BigInteger),
    _need("frequency", Integer),
    _need("length", Integer),
    sqlite_with_rowid=False,
)

# A spreadsheet's tables, as a SQLite file in pieces.
library_pieces = Table(
    "library_pieces",
    metadata,
    Column(
        "document_id", Id, ForeignKey("library_documents.id", ondelete="CASCADE"), primary_key=True
    ),
    _key("position", Integer),
    _need("content", LargeBinary),
)

# A document's file as it was given, in pieces.
library_originals = Table(
    "library_originals",
    metadata,
    Column(
        "document_id", Id, ForeignKey("library_documents.id", ondelete="CASCADE"), primary_key=True
    ),
    _key("position", Integer),
    _need("content", LargeBinary),
)

# What the folder `library/` held when it was last read.
library_files = Table("library_files", metadata, _key("name"), _need("digest", Text))
