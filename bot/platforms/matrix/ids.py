"""Converts between Matrix's ids and Sayso's.

A group's chat id is its room's id. A private chat's id joins the person's id and the room's. So a
private room that gains a third person becomes another chat, with none of the history.
"""

import re
from typing import NamedTuple

from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.platform import Named
from bot.platforms.matrix.api import Json

NAME = "matrix"
USER = r"@[^\s:]+:[^\s/]+"
TYPED = re.compile(rf"(?:{NAME}:)?({USER})|{NAME}:(!\S+)", re.IGNORECASE)
PRIVATE = re.compile(rf"({USER})/(!.+)")
# The prefixes of the transaction ids of cards: for one request, and for several at once.
CARD = "card-"
BATCH = "card-all-"


class Chat(NamedTuple):
    """A room, seen either as a group or as one person's private chat."""

    room: str
    person: str = ""  # It is empty for a group.

    @classmethod
    def at(cls, address: Address) -> "Chat":
        found = PRIVATE.fullmatch(address.chat.id)
        return cls(found[2], found[1]) if found else cls(address.chat.id)

    def address(self, thread: str = "") -> Address:
        chat_id = f"{self.person}/{self.room}" if self.person else self.room
        return Address(external(chat_id), not self.person, thread)


def external(matrix_id: str) -> External:
    return External(NAME, matrix_id)


def message_ref(event: Json) -> MessageRef:
    return MessageRef(MessageId(event["event_id"]), int(event["origin_server_ts"]))


def card_transaction(event: Json) -> str:
    """Return the event's transaction id if the event is one of Sayso's cards, or else "".

    The homeserver tells that id only to the device that sent the event, so it cannot be forged.
    """
    transaction = str(event.get("unsigned", {}).get("transaction_id", ""))
    return transaction if transaction.startswith(CARD) else ""


def identify(text: str) -> Named | None:
    """Parse the id of a person or a room, as an admin types it."""
    found = TYPED.fullmatch(text.strip())
    return Named(external(found[1] or found[2]), is_group=not found[1]) if found else None
