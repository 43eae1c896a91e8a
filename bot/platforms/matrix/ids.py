"""Matrix's ids. A group's chat id is its room's. A private chat's is its person's and its room's.

So a private room that gains a third person becomes another chat, with none of the history.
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
CARD = "card-"  # The transaction id of a message that asks for a yes begins with this,
BATCH = "card-all-"  # and with this if the yes is to several requests.


class Chat(NamedTuple):
    room: str
    person: str = ""  # In a private chat.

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
    """Its transaction id if the event is a card of ours. Only its own device is told that id."""
    transaction = str(event.get("unsigned", {}).get("transaction_id", ""))
    return transaction if transaction.startswith(CARD) else ""


def identify(text: str) -> Named | None:
    found = TYPED.fullmatch(text.strip())
    return Named(external(found[1] or found[2]), is_group=not found[1]) if found else None
