"""What Sayso says, in a form that any platform can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from storage import Db, outbox
from storage.conversations import Address
from tools import File


class Span(NamedTuple):
    """Only `markdown` is interpreted. Every other style shows its text as it is."""

    text: str
    style: Literal["", "bold", "italic", "code", "pre", "quote", "link", "markdown"] = ""
    url: str = ""


class Button(NamedTuple):
    label: str
    data: str


@dataclass(frozen=True)
class Message:
    spans: Sequence[Span]
    # Stays with the buttons when a long message is split, and is all that an edit can change.
    footer: Sequence[Span] = ()
    buttons: Sequence[Sequence[Button]] = ()
    # Whether a /command in it may be sent with a tap. Only for words that are wholly our own.
    tappable: bool = False
    reply_to: int | None = None
    is_answer: bool = False  # The model's words, which take the place of their preview.
    asks_reply: bool = False
    file_name: str = ""  # Its content is the outbox row's attachment.
    # For a private answer: the group (chat, topic) to tell if the person cannot be written to.
    asked_in: Sequence[int] = ()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Message":
        typed: dict[str, Any] = {
            "spans": [Span(*span) for span in body.get("spans", ())],
            "footer": [Span(*span) for span in body.get("footer", ())],
            "buttons": [[Button(*button) for button in row] for row in body.get("buttons", ())],
        }
        return cls(**(body | typed))


def tell(db: Db, address: Address, message: str | Message, **more: Any) -> None:
    """Queue a message. It is sent if, and only if, the transaction commits."""
    if isinstance(message, str):
        message = Message([Span(message)])
    outbox.add(db, address, message.to_json(), **more)


def send_file(db: Db, address: Address, file: File, asked_in: Sequence[int] = ()) -> None:
    tell(db, address, Message([], file_name=file.name, asked_in=asked_in), attachment=file.content)
