"""Discord's ids. Each begins with the time when it was made, so later ones are larger."""

import re
from typing import Any

import discord

from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.platform import Named

NAME = "discord"
EPOCH = 1420070400  # The first second of 2015.
SECOND = 1000 << 22  # How much ids grow in one.
TYPED = re.compile(rf"(?:{NAME}:|<@!?|<(#))([1-9][0-9]{{14,19}})>?", re.IGNORECASE)


def external(id: str | int) -> External:
    return External(NAME, str(int(id)))


def message_ref(channel: str, id: str) -> MessageRef:
    """It names the channel too, since a message in a thread cannot be found from its group."""
    return MessageRef(MessageId(f"{channel}/{id}"), int(id))


def located(message: str) -> dict[str, Any]:
    """The parameters that aim a request at a message."""
    channel, _slash, id = message.partition("/")
    return {"channel_id": channel, "message_id": id}


def first_at(moment: float) -> int:
    return int((moment - EPOCH) * SECOND)


def made_at(id: str) -> float:
    return int(id) / SECOND + EPOCH


def private(channel: str) -> Address:
    return Address(external(channel), is_group=False)


def in_server(channel: discord.abc.Snowflake) -> Address:
    """A channel is a group, and its threads are its topics."""
    if isinstance(channel, discord.Thread):
        return Address(external(channel.parent_id), True, str(channel.id))
    return Address(external(channel.id), True)


def channel_of(at: Address) -> str:
    """To Discord, a thread is a channel of its own."""
    return at.topic or at.chat.id


def identify(text: str, client: discord.Client) -> Named | None:
    """People's and channels' ids look alike, so it is a channel's if Sayso can see such a one."""
    if not (found := TYPED.fullmatch(text.strip())):
        return None
    if channel := client.get_channel(int(found[2])):
        return Named(in_server(channel).chat, is_group=True)
    return Named(external(found[2]), is_group=bool(found[1]))
