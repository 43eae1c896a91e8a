"""What the columns hold that are more than text or numbers. Stored values never change meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from storage.ids import MessageId, PersonId, RequestId, TurnId


class Role(StrEnum):
    ADMIN = "admin"
    MEMBER = "member"  # A group that is allowed has this role too.
    GUEST = "guest"
    STRANGER = "stranger"
    BLOCKED = "blocked"


TRUSTED = (Role.ADMIN, Role.MEMBER)  # Their own words are taken as instructions.
ADMITTED = (*TRUSTED, Role.GUEST)  # Sayso answers them.


class Capability(StrEnum):
    """What a connection can do."""

    MAILBOX = "mailbox"
    SENDER = "sender"
    CALENDAR = "calendar"
    ADDRESS_BOOK = "address book"


class Decide(StrEnum):
    """Whose yes a call needs."""

    NONE = "none"
    REQUESTER = "requester"
    ADMIN = "admin"
    NEVER = "never"

    @property
    def strictness(self) -> int:
        return [Decide.NONE, Decide.REQUESTER, Decide.ADMIN, Decide.NEVER].index(self)


class CallState(StrEnum):
    INVALID = "invalid"
    PENDING = "pending"
    JOINED = "joined"  # Identical to a pending call, whose state it shares from then on.
    SCHEDULED = "scheduled"  # Approved, for a time that has not come.
    APPROVED = "approved"  # By a person or by a rule, and not yet started.
    STARTED = "started"  # It has had no effect yet, so it can be started again.
    RUNNING = "running"  # Past its point of no return.
    DONE = "done"
    FAILED = "failed"
    UNKNOWN = "unknown"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class TurnKind(StrEnum):
    MESSAGE = "message"  # A person's words.
    REPORT = "report"  # Our note that a request was settled.
    RETRY = "retry"  # An earlier message, to be answered again.
    TASK = "task"  # A run of a scheduled task, a watch or a hook.
    NOTICE = "notice"  # What Sayso delivered by itself, such as a reminder. It needs no answer.
    COMMAND = "command"  # A command that waits for the turns before it. Never shown to the model.


class TurnState(StrEnum):
    OPEN = "open"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    REFUSED = "refused"  # By the model's server, so it stays out of later prompts.


class PassageKind(StrEnum):
    """Each comment says what the passage's `text` holds and, after a semicolon, its `source`."""

    REPLY = "reply"  # The message that is replied to; its author.
    REPLY_TO_SAYSO = "reply to sayso"  # The message.
    QUOTE = "quote"  # Words from another chat; their author.
    FORWARD = "forward"  # The message; its author.
    LOCATION = "location"  # "latitude,longitude"; the venue.
    CONTACT = "contact"  # The phone number; the name.
    STICKER = "sticker"  # Its emoji.
    LINK = "link"  # The URL behind some of the message's words.
    DOCUMENT = "document"  # Its first part; the file's name.
    SPREADSHEET = "spreadsheet"  # A description of its tables; the file's name.
    PICTURE = "picture"  # Nothing; the file's name.
    UNSEEN_PICTURE = "unseen picture"  # Nothing: the model turned out not to see pictures.
    RECORDING = "recording"  # The transcript of somebody else's voice.
    UNREADABLE = "unreadable"  # Why; the file's name.
    REVISION = "revision"  # The request's number; its tool.
    REMINDER = "reminder"  # Its text, as it was delivered; whom it was for.
    WATCHED = "mail"  # What a watch found; its id, if it is one mail.
    HOOK = "hook"  # The body of a delivery; the hook's name.
    DRAFT = "draft"  # The arguments of the request that is to be revised.
    OUTCOME = "outcome"  # Nothing; the tool of the request that it reports on.
    WORDED = "worded"  # From storage format 1: several of the above, as a prompt had them.


class Passage(NamedTuple):
    """Something that came with a turn, beside its speaker's words."""

    kind: PassageKind
    text: str = ""
    source: str = ""
    trusted: bool = False  # It holds only a member's or an admin's own words, or Sayso's.
    resource: str = ""  # Only somebody who has this resource may see it.
    request_id: RequestId | None = None  # The request whose outcome it reports.
    state: CallState | None = None  # That outcome.


class OriginKind(StrEnum):
    """Where a destination, or an attached file, came from."""

    TYPED = "typed"  # By a member or an admin.
    APPROVED = "approved"  # In this conversation, on a card that warned of it.
    DIRECTORY = "directory"
    NOTE = "note"
    SENDER = "sender"  # Of the mail that is answered.
    ANSWERED = "answered"  # The mail that is answered has it, and it goes back to that sender.
    PERSONA = "persona"
    OWN = "own"  # The asker's own address, or something in their signature.
    SENT = "sent"  # The asker has written to it from this mailbox.
    ATTENDEE = "attendee"  # Of the asker's own event that is being changed.
    LOOK_ALIKE = "look-alike"  # Its domain looks like a known one, which is the source.
    FORGED = "forged"  # A mail from it failed the receiving server's DMARC check.
    GUEST = "guest"
    PASTE = "paste"
    SCRIPT = "script"  # It came through an API key or a pipe.
    QUOTATION = "quotation"
    FILE = "file"
    MAIL = "mail"  # The source is its sender.
    WRITER = "writer"  # It is the sender of a mail that the model read.
    CALENDAR = "calendar"
    CONTACT = "contact"  # The text of a contact, which vouches for nothing.
    DATABASE = "database"
    WEB = "web"
    PLUGIN = "plugin"
    RESULT = "result"  # Of any other tool.
    WATCH = "watch"  # What a watch brought.
    HOOK = "hook"  # The body of a delivery. The source is the hook's name.
    INSTRUCTION = "instruction"  # What the operator wrote for a hook, whose name is the source.
    NOWHERE = "nowhere"
    PRIVATE_NUMBER = "private number"  # No destination, but a long number from a private record.
    UPLOAD = "upload"  # A file that a member or an admin sent to the chat.
    TOOL = "tool"  # A file that a tool made.
    ATTACHMENT = "attachment"  # A file that came with a mail.
    NAMESAKE = "namesake"  # A file from outside, with the name of one that a person sent.


# A card says where these came from, and does not warn of them. It warns of every other kind.
HARMLESS_ORIGINS = frozenset(
    {
        *(OriginKind.TYPED, OriginKind.APPROVED, OriginKind.DIRECTORY, OriginKind.NOTE),
        *(OriginKind.SENDER, OriginKind.UPLOAD, OriginKind.TOOL, OriginKind.ATTACHMENT),
        *(OriginKind.ANSWERED, OriginKind.PERSONA, OriginKind.OWN, OriginKind.SENT),
        *(OriginKind.ATTENDEE, OriginKind.INSTRUCTION),
    }
)


class Novelty(StrEnum):
    """What is known of earlier mail to a recipient whom nobody has vouched for."""

    FIRST = "first"
    UNCHECKED = "unchecked"  # Sent could not be searched, or the asker may not search it.


class Origin(NamedTuple):
    value: str
    kind: OriginKind
    source: str = ""  # A person's, a file's or a plugin's name.
    quote: str = ""  # The words around it.
    is_target: bool = True  # The call goes there. Otherwise its text only mentions it.
    novelty: str = ""  # A `Novelty`, if it is the recipient of a mail.
    subject: str = ""  # Of the mail that it came from.
    found_in: str = ""  # For a private number: the `OriginKind` of its record.

    @property
    def warns(self) -> bool:
        return self.kind not in HARMLESS_ORIGINS


class AttachmentKind(StrEnum):
    FILE = "file"
    PHOTO = "photo"
    VOICE = "voice"  # The sender's own.
    RECORDING = "recording"  # Somebody else's voice.


class Attachment(NamedTuple):
    kind: AttachmentKind
    handle: str  # What the platform downloads it by.
    name: str
    media_type: str
    size: int
    platform: str = ""  # If it is not the conversation's: a revision can come from another.


class DocumentState(StrEnum):
    """Where a version of a library's document stands. Only a ready one is searched."""

    WAITING = "waiting"  # It is still to be indexed, wholly or in part.
    READY = "ready"
    FAILED = "failed"
    RETIRED = "retired"  # It was replaced or removed, and its rows are being deleted.


class Piece(NamedTuple):
    """Where one of a person's messages stands in a turn's text."""

    message: MessageId
    start: int
    end: int


class Gathering(NamedTuple):
    """The turn that waits for the rest of a long paste or an album."""

    turn: TurnId
    sender: PersonId
    sent_at: float  # Of the latest piece, by the platform's clock.
    began: float  # The wait, by ours.
    until: float

    def seconds_left(self, now: float) -> float:
        """None are left if the clock was set back meanwhile."""
        return self.until - now if self.began <= now < self.until else 0


class Field(NamedTuple):
    """One line of a card, or with `block` a quoted passage."""

    label: str
    value: str
    block: bool = False
    format: str = ""  # See `tools.Field`.


@dataclass(frozen=True)
class CardContent:
    """A call's arguments as its card shows them."""

    title: str
    fields: list[Field]
    origins: Sequence[Origin] = ()
    files: Sequence[str] = ()  # The conversation's files that go with the call.
    has_planned_files: bool = False  # Its plan added files, which Open shows too.
    sources: Sequence[str] = ()  # The private sources in the prompt that the call came of.
    may_last: bool = False  # A yes to it may hold for every run of its task.
    alike: Sequence[RequestId] = ()  # Other requests that a yes to this one withdraws.
    leaks: bool = False  # It only reads, but could carry private words out.
    restored: float | None = None  # When the backup was made that it comes from.
    edited_by: str = ""  # The name of the person who edited its text by hand.
    hook: str = ""  # The name of the hook whose run made the call.

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "CardContent":
        typed: dict[str, Any] = {
            "fields": [Field(*field) for field in stored["fields"]],
            "origins": [Origin(v, OriginKind(kind), *rest) for v, kind, *rest in stored["origins"]],
        }
        return cls(**stored | typed)


class DetailKind(StrEnum):
    """A remark of Sayso's own in the audit. `storage.audit.ENGLISH` has the wording of each."""

    BY_RULE = "by_rule"
    BY_FIRST_RUN_LINK = "by_first_run_link"
    BY_STANDING_YES = "by_standing_yes"
    STANDING_YES = "standing_yes"
    APPROVALS = "approvals"
    STANDING_YES_FOR_TASK = "standing_yes_for_task"
    STANDING_YES_FOR_HOOK = "standing_yes_for_hook"
    FROM_BACKUP = "from_backup"
    INVITATION = "invitation"
    INVITATION_FOR = "invitation_for"
    BY_INVITATION = "by_invitation"
    RULES_AND_PLUGINS = "rules_and_plugins"
    MOVED_BY_FILTER = "moved_by_filter"
    REASON = "reason"
    REVISED = "revised"
    SIMILAR_APPROVED = "similar_approved"
    POSTPONED = "postponed"
    WITHDRAWN_BY_MODEL = "withdrawn_by_model"
    CHAT_RESTARTED = "chat_restarted"
    CHAT_ERASED = "chat_erased"
    RIGHT_LOST = "right_lost"
    REQUESTER_BLOCKED = "requester_blocked"
    TOOL_CHANGED = "tool_changed"
