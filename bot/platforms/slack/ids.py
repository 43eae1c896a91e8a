"""Converts between Slack's ids and Sayso's.

A person's id begins with U or W, a channel's with C or G, and a private chat's with D. A message's
id is its `ts`, the time to the microsecond. A thread's id is that of its first message.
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
    """Convert a `ts` to microseconds. It avoids floats, which could round the last digit."""
    seconds, _dot, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0"))


def now() -> int:
    """Return the current time as a position."""
    return time.time_ns() // 1000


def message_ref(ts: str) -> MessageRef:
    return MessageRef(MessageId(ts), position(ts))


def made_now(id: str) -> MessageRef:
    """Make a reference for something with no `ts`: a slash command, a form or an upload."""
    return MessageRef(MessageId(id), now())


def identify(text: str) -> Named | None:
    """Parse the id of a person or a channel, as an admin types it."""
    if not (found := TYPED.fullmatch(text.strip())):
        return None
    id = found[1].upper()
    return Named(external(id), is_group=id[0] in "CG")
