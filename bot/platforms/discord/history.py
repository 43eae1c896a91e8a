"""Finds what was written while Sayso was down. Discord keeps no queue, so it is read back."""

import contextlib
import logging
from collections.abc import AsyncIterator

from bot.chat.cursor import Cursor
from bot.chat.events import Address
from bot.chat.platform import ChatGone, Inbox, Known, Refused
from bot.platforms.discord import ids
from bot.platforms.discord.api import Api, Json

log = logging.getLogger(__name__)


async def missed(api: Api, inbox: Inbox, cursor: Cursor) -> AsyncIterator[tuple[Address, Json]]:
    for place in await _places(api, await inbox.known()):
        channel = ids.channel_of(place)
        try:
            async for message in api.history(channel, cursor.last_in(channel)):
                inbox.pulse()
                yield place, message
        except (ChatGone, Refused) as error:
            log.info("Discord's channel %s cannot be read: %s", channel, error)
        inbox.pulse()


async def _places(api: Api, known: Known) -> list[Address]:
    """The known ones, and the private chats and threads that may have been begun meanwhile."""
    places = [place for place in known.places if place.chat.id.isdecimal()]
    groups, servers = {place.chat.id for place in places if place.is_group}, set()
    for account in known.accounts:
        if channel := await api.open_private(account):
            places.append(ids.private(channel))
    for group in sorted(groups):
        with contextlib.suppress(ChatGone, Refused):
            if server := getattr(await api.channel(group), "guild", None):
                servers.add(server.id)
    for server in sorted(servers):
        with contextlib.suppress(ChatGone, Refused):
            active = await api.call("GET", "/guilds/{guild_id}/threads/active", guild_id=server)
            places += [
                Address(ids.external(thread["parent_id"]), True, thread["id"])
                for thread in active["threads"]
                if thread["parent_id"] in groups
            ]
    return list(dict.fromkeys(places))
