"""What reaches Sayso, in a form that any platform can give.

Platforms may not import `storage`, so they take its types from here.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from storage.ids import External as External
from storage.ids import MessageId as MessageId
from storage.ids import MessageRef as MessageRef
from storage.values import Attachment as Attachment
from storage.values import AttachmentKind as AttachmentKind
from storage.values import Passage as Passage
from storage.values import PassageKind as PassageKind
from tools.support.redaction import scrub

LONGEST_NAME = 64
PICTURES = ("image/png", "image/jpeg", "image/webp")  # The types that models can see.
# The passages whose source is somebody's name.
NAMED = (PassageKind.REPLY, PassageKind.QUOTE, PassageKind.FORWARD, PassageKind.CONTACT)


def _one_line(name: str) -> str:
    """A person's or a chat's name, short and visible, since it goes onto cards and into prompts."""
    visible = (c if unicodedata.category(c)[0] != "C" else " " for c in scrub(name))
    return " ".join("".join(visible).split())[:LONGEST_NAME].rstrip()


@dataclass(frozen=True)
class Address:
    """A chat, or one topic of it, as its platform knows it."""

    chat: External
    is_group: bool
    topic: str = ""


@dataclass(frozen=True)
class Sender:
    account: External
    name: str
    language: str = ""
    # A channel, or a group's anonymous admins: `account` is that chat's id, and anybody may be
    # behind it.
    is_chat: bool = False
    username: str = ""  # Their @name, on a platform where a typed one comes with no id.

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", _one_line(self.name))


@dataclass(frozen=True)
class Said:
    address: Address
    sender: Sender
    message: MessageRef
    text: str  # The sender's own words; after a command, its arguments.
    command: str = ""
    passages: tuple[Passage, ...] = ()  # What came with the words: a quotation, a location.
    unreadable: bool = False  # It held something that Sayso cannot take in.
    addressed: bool = True  # In a group: a mention, a reply to Sayso, or a command.
    answers: MessageId | None = None  # The message of Sayso's that it replies to.
    regarding: Sender | None = None  # The person whose message or contact it replies to.
    attachments: tuple[Attachment, ...] = ()
    chat_name: str = ""
    at: float = 0  # When it was sent, which after an outage is long before it arrives.
    bulk: bool = False  # One of many that a single gesture sends: a forward, an album.

    def __post_init__(self) -> None:
        passages = (
            p._replace(source=_one_line(p.source)) if p.kind in NAMED else p for p in self.passages
        )
        object.__setattr__(self, "passages", tuple(passages))
        object.__setattr__(self, "chat_name", _one_line(self.chat_name))


@dataclass(frozen=True)
class Edited:
    said: Said  # As it now stands.


@dataclass(frozen=True)
class Pressed:
    address: Address
    sender: Sender
    message: MessageRef
    data: str  # The presser's app sends it, so it can be forged.
    # Whether the platform vouches that the message has such a button. None if it does not say.
    is_genuine: bool | None = None


@dataclass(frozen=True)
class Reacted:
    """Where there are no buttons: ✅ or 🚫 under a message. Only a card's counts."""

    address: Address
    sender: Sender
    message: MessageRef  # The reaction's own id, and its place in the chat.
    to: MessageId
    is_yes: bool


@dataclass(frozen=True)
class Reachable:
    """A person blocked Sayso in their private chat, or stopped blocking it."""

    address: Address
    sender: Sender
    reachable: bool


@dataclass(frozen=True)
class Membership:
    """Sayso was added to a group, or removed from it."""

    address: Address
    sender: Sender
    chat_name: str
    inside: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "chat_name", _one_line(self.chat_name))


class Past(Enum):
    """What somebody who joins a chat can read of the messages from before they came."""

    READABLE = auto()
    ENCRYPTED = auto()  # They get the messages, but need the keys from somebody who was there.
    HIDDEN = auto()


@dataclass(frozen=True)
class Exposed(Membership):
    """Others can now get into what was `sender`'s private chat, so Sayso gives that chat up."""

    chat_name: str = ""
    inside: bool = False
    past: Past = Past.READABLE


@dataclass(frozen=True)
class Moved:
    """A group has a new id."""

    old: External
    new: External


@dataclass(frozen=True)
class Garbled:
    """Something came from this chat that the platform could not make sense of."""

    address: Address


Event = Said | Edited | Pressed | Reacted | Reachable | Membership | Moved | Garbled


def command_in(text: str) -> tuple[str, str]:
    """The command that a text begins with, after ! or /, and the rest. "" if there is none.

    A Chinese keyboard types the wide ！.
    """
    found = re.match(r"\s*[!！/]([A-Za-z]+)(?:\s+|$)", text)
    return (found[1].lower(), text[found.end() :].strip()) if found else ("", text)


def as_ids(arguments: str, mentions: Sequence[tuple[str, External]]) -> str:
    """A command's arguments, or if they only mention people, those people's ids.

    Apps show a mention as a display name, which no command could look up. Each comes as that name
    and its account.
    """
    rest, ids = arguments, []
    for name, account in mentions:
        if name in rest:
            rest = rest.replace(name, "", 1)
            ids.append(account.handle)
    return arguments if rest.strip(" ,:，、") or not ids else " ".join(ids)


def kind_of_file(media_type: str, is_voice: bool = False) -> AttachmentKind:
    """`is_voice`: the sender spoke it just now, so it counts as their own words."""
    if is_voice:
        return AttachmentKind.VOICE
    if media_type.startswith("audio/"):
        return AttachmentKind.RECORDING
    return AttachmentKind.PHOTO if media_type in PICTURES else AttachmentKind.FILE
