"""Converts between Telegram's numeric ids and ours.

A group's id is negative. A private chat has the same id as the person in it.
"""

import re

from telegram.constants import ChatID

from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.platform import Named

NAME = "telegram"
# Telegram names one of these as the sender when a message is sent on behalf of a chat.
PLACEHOLDERS = (ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT)
TYPED_ID = re.compile(rf"(?:{NAME}:)?([-−–]?)(\d{{1,18}})", re.IGNORECASE)


def external(number: int) -> External:
    return External(NAME, str(int(number)), is_bare=True)


def address(chat: int, topic: int = 0) -> Address:
    return Address(external(chat), chat < 0, str(int(topic)) if topic else "")


def message_ref(number: int) -> MessageRef:
    return MessageRef(MessageId(str(int(number))), int(number))


def identify(text: str) -> Named | None:
    """Returns the person or group whose id somebody typed, or None if the text is no id."""
    if not (found := TYPED_ID.fullmatch(text.strip())):
        return None
    minus, digits = found.groups()
    number = -int(digits) if minus else int(digits)
    if number == 0 or number in PLACEHOLDERS:
        return None
    return Named(external(number), number < 0)


def chat_id(at: Address) -> int:
    return int(at.chat.id)


def thread_id(at: Address) -> int | None:
    return int(at.topic) if at.topic else None
