"""What Sayso says, in a form that any platform can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from storage.ids import MessageId, Place


class Span(NamedTuple):
    """Only `markdown` is interpreted. Every other style shows its text as it is."""

    text: str
    style: Literal[
        "", "bold", "italic", "code", "pre", "quote", "link", "markdown", "seal", "mention"
    ] = ""
    url: str = ""  # For a `mention`, which notifies somebody: their id on the platform.
    known_links: Sequence[str] = ()  # The keys of the only URLs that may be links in `markdown`.


# It marks Sayso's own lines on cards and receipts. No other span can show it.
SEAL = Span("🔏 ", "seal")


class Verb(StrEnum):
    """What a button does. Buttons outlive releases, so the values never change."""

    APPROVE = "approve"
    APPROVE_ALL = "all"
    ALWAYS = "always"
    DENY = "deny"
    DENY_ALL = "none"
    ONE_BY_ONE = "each"
    EDIT = "edit"
    OPEN = "open"
    UNDO = "undo"
    ALLOW = "allow"
    BLOCK = "block"
    ERASE = "forget"
    KEEP = "keep"
    CANCEL_REMINDER = "cancel"
    DONE = "done"
    SNOOZE = "snooze"


class Button(NamedTuple):
    label: str
    data: str  # What a press brings back: at most 64 bytes.
    typed: str = ""  # The command that does the same, for a platform with no buttons.

    @classmethod
    def of(cls, label: str, verb: Verb, payload: object, typed: str = "") -> "Button":
        return cls(label, f"{verb}:{payload}", typed)

    @property
    def verb(self) -> Verb:
        return Verb(self.data.partition(":")[0])


@dataclass(frozen=True)
class Message:
    spans: Sequence[Span]
    # Stays with the buttons when a long message is split, and is all that an edit can change.
    footer: Sequence[Span] = ()
    buttons: Sequence[Sequence[Button]] = ()
    # Whether a /command in it may be sent with a tap. Only for words that are wholly our own.
    tappable: bool = False
    reply_to: MessageId | None = None
    is_answer: bool = False  # The model's words, which take the place of their preview.
    asks_reply: bool = False
    file_name: str = ""  # Its content is the outbox row's attachment.
    asked_in: Place | None = None  # For a private answer: whom to tell if it cannot be delivered.

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Message":
        typed: dict[str, Any] = {
            "spans": [Span(*span) for span in body.get("spans", ())],
            "footer": [Span(*span) for span in body.get("footer", ())],
            "buttons": [[Button(*button) for button in row] for row in body.get("buttons", ())],
            "asked_in": Place(*body["asked_in"]) if "asked_in" in body else None,
        }
        return cls(**(body | typed))
