"""The messages that Sayso sends, in a form that any platform can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from storage.ids import MessageId, Place


class Span(NamedTuple):
    """A piece of a message in one style. Only `markdown` is parsed; the rest is shown as it is."""

    text: str
    style: Literal[
        "", "bold", "italic", "code", "pre", "quote", "link", "markdown", "seal", "mention"
    ] = ""
    url: str = ""  # A link's URL. For a `mention`, it is the account of the person to notify.
    # In `markdown`, only the URLs with these keys (see `urls.key`) may become links.
    known_links: Sequence[str] = ()


# The seal identifies Sayso's own lines on cards and receipts. No other span can show it.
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
    SHOW = "show"
    UNDO = "undo"
    ALLOW = "allow"
    BLOCK = "block"
    ERASE = "forget"
    KEEP = "keep"
    CANCEL_REMINDER = "cancel"
    DONE = "done"
    SNOOZE = "snooze"
    TICK = "tick"
    SHOW_LIST = "list"
    SHARE = "share"
    DISCONNECT = "disconnect"


class Button(NamedTuple):
    label: str
    data: str  # The platform sends this back on a press. It has at most 64 bytes.
    typed: str = ""  # The command that does the same, for a platform with no buttons.

    @classmethod
    def of(cls, label: str, verb: Verb, payload: object, typed: str = "") -> "Button":
        return cls(label, f"{verb}:{payload}", typed)

    @property
    def verb(self) -> Verb:
        return Verb(self.data.partition(":")[0])


@dataclass(frozen=True)
class Message:
    """One message, which a platform may split into several parts."""

    spans: Sequence[Span]
    # The footer stays with the buttons when a long message is split. Edits change that part.
    footer: Sequence[Span] = ()
    buttons: Sequence[Sequence[Button]] = ()
    # Whether a tap on a /command in the text may send it. Set it only if Sayso wrote all the text.
    tappable: bool = False
    reply_to: MessageId | None = None
    is_answer: bool = False  # It is the model's answer, and replaces that answer's preview.
    asks_reply: bool = False  # The person's app should open a reply to it.
    file_name: str = ""  # The file's content is stored as the outbox row's attachment.
    # For a private answer: the chat to tell if the answer cannot be delivered.
    asked_in: Place | None = None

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
