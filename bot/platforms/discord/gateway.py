"""One session on Discord's gateway, which the library resumes after a short break.

Discord resets the token of a bot that begins 1,000 sessions in a day. It also tells how many are
left, so a crash loop backs off with nothing to store, on any number of machines.
"""

import asyncio
import logging

from discord.gateway import DiscordWebSocket
from yarl import URL

from bot.chat.platform import Inbox, Unavailable
from bot.platforms.discord.api import Api, Json, translating

log = logging.getLogger(__name__)

FREE_SESSIONS = 30  # A day. These begin at once.
SPARE_SESSIONS = 100  # These are never used.
PULSE_SECONDS = 20


def pause(limit: Json) -> float:
    """Seconds before the next session: those that are left are spread over the rest of the day."""
    if limit["total"] - limit["remaining"] < FREE_SESSIONS:
        return 0
    return float(limit["reset_after"] / 1000 / max(limit["remaining"] - SPARE_SESSIONS, 1))


async def hold_session(api: Api, inbox: Inbox) -> None:
    """Events go to the client's `receive`. It ends only with an error."""
    await api.log_in()  # The operator may have changed what the bot may read.
    gateway = await api.call("GET", "/gateway/bot")
    with translating():
        seconds, url = pause(gateway["session_start_limit"]), URL(gateway["url"])
    if seconds:
        log.warning("Sayso has connected to Discord often today, so it waits %.0f s.", seconds)
    while seconds > 0:
        inbox.pulse()  # A restart for ill health would only begin the wait again.
        await asyncio.sleep(min(seconds, PULSE_SECONDS))
        seconds -= PULSE_SECONDS
    DiscordWebSocket.DEFAULT_GATEWAY = url
    try:
        with translating():
            await api.client.connect(reconnect=False)
    finally:
        await api.client.close()
    raise Unavailable("The gateway ended the session")
