"""What reaches Sayso, in a form that any platform can give."""

from dataclasses import dataclass
from typing import NamedTuple

from storage.conversations import Address


@dataclass(frozen=True)
class Sender:
    id: int
    name: str
    language: str = ""


class Attachment(NamedTuple):
    kind: str  # "file", "photo", the sender's own "voice", or somebody else's "recording".
    handle: str  # What the platform downloads it by.
    name: str
    media_type: str
    size: int


@dataclass(frozen=True)
class Said:
    address: Address
    sender: Sender
    message_id: int  # Grows within a chat.
    text: str  # The sender's own words; after a command, its arguments.
    command: str = ""
    context: str = ""  # Other people's words that came with it: a quotation, a forwarded message.
    unreadable: bool = False  # It held something that Sayso cannot take in.
    addressed: bool = True  # In a group: a mention, a reply to Sayso, or a command.
    answers: int | None = None  # The message of Sayso's that it replies to.
    regarding: Sender | None = None  # The person whose message it replies to.
    attachments: tuple[Attachment, ...] = ()
    chat_name: str = ""
    at: float = 0  # When it was sent, which after an outage is long before it arrives.
    bulk: bool = False  # One of many that a single gesture sends: a forward, an album.


@dataclass(frozen=True)
class Edited:
    said: Said  # As it now stands.


@dataclass(frozen=True)
class Pressed:
    address: Address
    sender: Sender
    message_id: int
    data: str  # The presser's app sends it, so it can be forged.
    # Whether the platform vouches that the message has such a button. None if it does not say.
    is_genuine: bool | None = None


@dataclass(frozen=True)
class Reachable:
    """A person blocked the bot, or stopped blocking it."""

    sender: Sender
    reachable: bool


@dataclass(frozen=True)
class Membership:
    """Sayso was added to a group, or removed from it."""

    address: Address
    sender: Sender
    chat_name: str
    inside: bool


@dataclass(frozen=True)
class Migrated:
    old_chat: int
    new_chat: int


Event = Said | Edited | Pressed | Reachable | Membership | Migrated
