"""What reaches Sayso, in a form that any platform can give."""

from dataclasses import dataclass

from storage.conversations import Address


@dataclass(frozen=True)
class Sender:
    id: int
    name: str
    language: str = ""


@dataclass(frozen=True)
class Said:
    address: Address
    sender: Sender
    message_id: int  # Grows within a chat.
    text: str  # The sender's own words; after a command, its arguments.
    command: str = ""
    context: str = ""  # Other people's words that came with it: a quotation, a forwarded message.
    unreadable: bool = False  # It held something that Sayso cannot take in.


@dataclass(frozen=True)
class Pressed:
    address: Address
    sender: Sender
    message_id: int
    data: str


@dataclass(frozen=True)
class Reachable:
    """A person blocked the bot, or stopped blocking it."""

    sender: Sender
    reachable: bool


Event = Said | Pressed | Reachable
