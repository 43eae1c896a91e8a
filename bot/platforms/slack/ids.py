"""Slack's ids. A person's begins with U or W, a channel's with C or G, a private chat's with D.

A message's id is its `ts`, the time to the microsecond, and a thread's is its first message's.
"""

import re
import time

from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.platform import Named

NAME = "slack"
TYPED = re.compile(rf"{NAME}:([UWCG][A-Z0-9]{{2,30}})", re.IGNORECASE | re.ASCII)


def external(id: str) -> External:
    return External(NAME, id)


def address(channel: str, thread: str = "") -> Address:
    return Address(external(channel), not channel.startswith("D"), thread)


def position(ts: str) -> int:
    """In microseconds. A float could round the last digit."""
    seconds, _dot, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0"))


def now() -> int:
    return time.time_ns() // 1000


def message_ref(ts: str) -> MessageRef:
    return MessageRef(MessageId(ts), position(ts))


def made_now(id: str) -> MessageRef:
    """For what has no `ts`: a slash command, a filled-in form, an upload."""
    return MessageRef(MessageId(id), now())


def identify(text: str) -> Named | None:
    if not (found := TYPED.fullmatch(text.strip())):
        return None
    id = found[1].upper()
    return Named(external(id), is_group=id[0] in "CG")
