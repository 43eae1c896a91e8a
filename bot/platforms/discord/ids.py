"""Converts between Discord's ids and Sayso's.

Each of Discord's ids begins with the time when it was made, so later ones are larger.
"""

import re
from typing import Any

import discord

from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.platform import Named

NAME = "discord"
EPOCH = 1420070400  # The first second of 2015.
SECOND = 1000 << 22  # How much ids grow in one second.
TYPED = re.compile(rf"(?:{NAME}:|<@!?|<(#))([1-9][0-9]{{14,19}})>?", re.IGNORECASE)


def external(id: str | int) -> External:
    return External(NAME, str(int(id)))


def message_ref(channel: str, id: str) -> MessageRef:
    """Refer to a message. Its channel is included, since the group's id cannot locate a thread."""
    return MessageRef(MessageId(f"{channel}/{id}"), int(id))


def located(message: str) -> dict[str, Any]:
    """Turn a stored message id into the parameters of a request about that message."""
    channel, _slash, id = message.partition("/")
    return {"channel_id": channel, "message_id": id}


def first_at(moment: float) -> int:
    """Return the smallest id that Discord could make at this Unix time."""
    return int((moment - EPOCH) * SECOND)


def made_at(id: str) -> float:
    """Return the Unix time at which an id was made."""
    return int(id) / SECOND + EPOCH


def private(channel: str) -> Address:
    return Address(external(channel), is_group=False)


def in_server(channel: discord.abc.Snowflake) -> Address:
    """Return the address of a server's channel (a group) or of a thread (a topic in one)."""
    if isinstance(channel, discord.Thread):
        return Address(external(channel.parent_id), True, str(channel.id))
    return Address(external(channel.id), True)


def channel_of(at: Address) -> str:
    """Return the channel to send to. To Discord, a thread is a channel of its own."""
    return at.topic or at.chat.id


def identify(text: str, client: discord.Client) -> Named | None:
    """Parse the id of a person or a channel, as an admin types it.

    The two look alike, so a plain id counts as a channel's if Sayso can see such a channel.
    """
    if not (found := TYPED.fullmatch(text.strip())):
        return None
    if channel := client.get_channel(int(found[2])):
        return Named(in_server(channel).chat, is_group=True)
    return Named(external(found[2]), is_group=bool(found[1]))
