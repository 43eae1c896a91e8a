"""The events that platforms pass to Sayso, in a form that is the same for all of them.

Platforms may not import `storage`, so the types that they need from it are exported here.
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
    """Shorten a name to one line of visible characters, since it goes onto cards and prompts."""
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
    """Who sent a message or pressed a button."""

    account: External
    name: str
    language: str = ""
    # True for a broadcast channel or a group's anonymous admins. `account` is then that chat's id,
    # and anybody may be behind it.
    is_chat: bool = False
    username: str = ""  # Their @name, on platforms where a typed mention comes without an id.

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", _one_line(self.name))


@dataclass(frozen=True)
class Said:
    """Somebody sent a message or a command."""

    address: Address
    sender: Sender
    message: MessageRef
    text: str  # The sender's own words. For a command, these are its arguments.
    command: str = ""  # The command's name without its sign, or "" for a plain message.
    # What came with the words, such as a quotation or a location.
    passages: tuple[Passage, ...] = ()
    unreadable: bool = False  # It held something that Sayso cannot take in.
    # In a group, it is true only for a mention, a reply to Sayso or a command.
    addressed: bool = True
    answers: MessageId | None = None  # The message of Sayso's that it replies to.
    regarding: Sender | None = None  # The person whose message or contact it replies to.
    attachments: tuple[Attachment, ...] = ()
    chat_name: str = ""
    at: float = 0  # When it was sent. After an outage, that is long before it arrives.
    bulk: bool = False  # It is one of several that were sent together, as forwards or an album.
    is_piped: bool = False  # A program sent it, so it may hold anybody's words.

    def __post_init__(self) -> None:
        passages = (
            p._replace(source=_one_line(p.source)) if p.kind in NAMED else p for p in self.passages
        )
        object.__setattr__(self, "passages", tuple(passages))
        object.__setattr__(self, "chat_name", _one_line(self.chat_name))


@dataclass(frozen=True)
class Edited:
    """Somebody edited a message of theirs."""

    said: Said  # The message after the edit.


@dataclass(frozen=True)
class Pressed:
    """Somebody pressed a button under one of Sayso's messages."""

    address: Address
    sender: Sender
    message: MessageRef
    data: str  # The presser's app sends it, so it can be forged.
    # Whether the platform vouches that the message has such a button. None if it does not say.
    is_genuine: bool | None = None


@dataclass(frozen=True)
class Reacted:
    """Somebody reacted with ✅ or 🚫, on a platform with no buttons. It counts only on a card."""

    address: Address
    sender: Sender
    message: MessageRef  # The id and the position of the reaction itself.
    to: MessageId  # The message that was reacted to.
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


@dataclass(frozen=True)
class Left:
    """Somebody left a group, or was removed from it."""

    chat: External
    account: External


class Past(Enum):
    """What somebody who joins a chat can read of the messages from before they came."""

    READABLE = auto()
    ENCRYPTED = auto()  # They get the messages, but need the keys from somebody who was there.
    HIDDEN = auto()


@dataclass(frozen=True)
class Exposed(Membership):
    """Others can now get into what was `sender`'s private chat, so Sayso stops using it."""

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
    """Something came from this chat that could not be parsed or decrypted."""

    address: Address


Event = Said | Edited | Pressed | Reacted | Reachable | Membership | Left | Moved | Garbled


def command_in(text: str) -> tuple[str, str]:
    """Split a text into its command and the rest. The command is "" if there is none.

    A command begins with / or !, or with the wide ！ that Chinese keyboards type.
    """
    found = re.match(r"\s*[!！/]([A-Za-z]+)(?:\s+|$)", text)
    return (found[1].lower(), text[found.end() :].strip()) if found else ("", text)


def as_ids(arguments: str, mentions: Sequence[tuple[str, External]]) -> str:
    """Replace a command's arguments with people's ids, if the arguments are only mentions.

    Apps write a mention as a display name, which no command could look up. `mentions` pairs each
    such name with its account.
    """
    rest, ids = arguments, []
    for name, account in mentions:
        if name in rest:
            rest = rest.replace(name, "", 1)
            ids.append(account.handle)
    return arguments if rest.strip(" ,:，、") or not ids else " ".join(ids)


def kind_of_file(media_type: str, is_voice: bool = False) -> AttachmentKind:
    """Classify an attachment. With `is_voice`, the sender recorded it, so it is their own words."""
    if is_voice:
        return AttachmentKind.VOICE
    if media_type.startswith("audio/"):
        return AttachmentKind.RECORDING
    return AttachmentKind.PHOTO if media_type in PICTURES else AttachmentKind.FILE
