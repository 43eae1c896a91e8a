"""Telegram's ids, which are numbers. A group's is negative, and a private chat has its person's."""

import re
from typing import Any

from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.platform import Named

NAME = "telegram"
PLACEHOLDERS = (1087968824, 136817688, 777000)  # Stand-ins for senders that are chats.
TYPED = re.compile(rf"(?:{NAME}:)?([-−–]?)(\d{{1,18}})", re.IGNORECASE)


def external(number: int) -> External:
    return External(NAME, str(int(number)), is_bare=True)


def address(chat: int, topic: int = 0) -> Address:
    return Address(external(chat), chat < 0, str(int(topic)) if topic else "")


def message_ref(number: int) -> MessageRef:
    return MessageRef(MessageId(str(int(number))), int(number))


def identify(text: str) -> Named | None:
    if not (found := TYPED.fullmatch(text.strip())):
        return None
    number = -int(found[2]) if found[1] else int(found[2])
    return Named(external(number), number < 0) if number and number not in PLACEHOLDERS else None


def where(at: Address) -> dict[str, Any]:
    """The parameters that aim a request at an address."""
    return {"chat_id": int(at.chat.id), "message_thread_id": int(at.topic) if at.topic else None}
