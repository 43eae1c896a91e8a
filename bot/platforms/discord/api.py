"""Wraps discord.py's client. It returns plain dicts, and raises `PlatformError`s."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from http import HTTPStatus
from typing import Any

import aiohttp
import discord
from discord.http import Route
from yarl import URL

from bot.chat.platform import (
    ChatGone,
    MessageGone,
    PlatformError,
    Refused,
    RetryAfter,
    Unavailable,
    WrongToken,
)
from tools.support.http import Http, proxy_for

Json = dict[str, Any]

TIMEOUT = aiohttp.ClientTimeout(total=300, connect=10, sock_read=30)
CLOSE_SECONDS = 2  # How long closing the gateway's socket may take.
PAGE = 100  # Messages in one page of a channel's history.
# Discord's codes for errors.
NO_CHAT = (10003, 10013, 50001, 50007, 50013, 50033, 50278)
NO_MESSAGE = (10008, 50083)  # The message was deleted, or its thread is archived.
WRONG_TOKEN = (
    "Discord refuses DISCORD_BOT_TOKEN. Get a new one from the application's Bot page, at "
    "https://discord.com/developers/applications."
)


class Client(discord.Client):
    """Passes events on raw and in order, so that a malformed one cannot end the session."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_messages=None, max_ratelimit_timeout=30, **options)
        self.receive: Callable[[str, Json], None] = lambda kind, data: None
        # `_connection` is private, so discord.py's version is pinned. Without it, one event that
        # the library cannot parse would drop the session, and messages could be stored out of
        # order.
        parsers = self._connection.parsers
        parsers["READY"] = partial(self._begin, parsers["READY"])
        for kind in ("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE"):
            parsers[kind] = partial(self._pass_on, kind)

    def _begin(self, parse: Callable[[Json], None], data: Json) -> None:
        parse(data)
        self.receive("READY", data)

    def _pass_on(self, kind: str, data: Json) -> None:
        self.receive(kind, data)

    def is_closed(self) -> bool:
        """Make `connect` return when the session ends. The library would reconnect for ever."""
        return self.ws is not None and self.ws.session_id is None

    async def close(self) -> None:
        """Close only the gateway. The HTTP connector belongs to `Http`, and sending continues."""
        if socket := self.ws:
            self.ws = None  # type: ignore[assignment]
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(socket.close(code=1000), CLOSE_SECONDS)


class Api:
    def __init__(self, http: Http, url: str, token: str) -> None:
        logging.getLogger("discord").setLevel(logging.ERROR)  # Lower levels log messages' text.
        Route.BASE = url.rstrip("/")
        proxy = proxy_for(URL(url))
        self._intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
        self.client = Client(
            intents=self._intents,
            connector=http.to(url).connector,  # The connector handles a SOCKS proxy itself.
            proxy=str(proxy) if proxy and "socks" not in proxy.scheme else None,
        )
        self._token, self._has_session = token, False
        self.me: Json = {}
        self.application: Json = {}

    @property
    def reads_all(self) -> bool:
        """Whether the application may read what is not addressed to it in a server."""
        flags = discord.ApplicationFlags
        allowing = flags.gateway_message_content.flag | flags.gateway_message_content_limited.flag
        return bool(self.application.get("flags", 0) & allowing)

    async def log_in(self) -> None:
        """Check the token, and fetch the bot's identity and its application's settings."""
        if not self._has_session:  # Each `login` opens an HTTP session, even if it fails.
            self._has_session = True
            with translating():
                await self.client.login(self._token)
        self.client.http.token = self._token
        self.me = await self.call("GET", "/users/@me")
        self.application = await self.call("GET", "/oauth2/applications/@me")
        # Asking for an intent that was not granted is an error.
        self._intents.message_content = self.reads_all

    async def call(self, method: str, path: str, options: Json | None = None, **ids: Any) -> Any:
        """Call an endpoint. `ids` fill the placeholders in `path`, by which rates are limited."""
        try:
            with translating():
                route = Route(method, path, **ids)
                return await self.client.http.request(route, timeout=TIMEOUT, **options or {})
        except asyncio.CancelledError:
            # If it is cancelled while waiting out a global rate limit, the library never sends
            # again, and Sayso would fall silent. `_global_over` is private, so discord.py's version
            # is pinned.
            self.client.http._global_over.set()
            raise

    async def history(self, channel: str, after: int) -> AsyncIterator[Json]:
        """Yield a channel's messages whose ids are greater than `after`, oldest first."""
        path = "/channels/{channel_id}/messages"
        while True:
            query = {"params": {"after": after, "limit": PAGE}}
            page = await self.call("GET", path, query, channel_id=channel)
            for message in sorted(page, key=lambda message: int(message["id"])):
                after = int(message["id"])
                yield message
            if len(page) < PAGE:
                return

    async def channel(self, id: str) -> Any:
        """Return a channel from the library's cache, or else from Discord."""
        with translating():
            return self.client.get_channel(int(id)) or await self.client.fetch_channel(int(id))

    async def open_private(self, account: str) -> str | None:
        """Return the id of a person's private channel, or None if Discord refuses to open one."""
        try:
            body = {"json": {"recipient_id": account}}
            return str((await self.call("POST", "/users/@me/channels", body))["id"])
        except (ChatGone, Refused):
            return None


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """Turn the library's errors and the network's into `PlatformError`s."""
    try:
        yield
    except (discord.DiscordException, aiohttp.ClientError, OSError) as error:
        raise _translated(error) from None
    except (LookupError, TypeError):
        raise Unavailable("The answer is not Discord's", in_doubt=True) from None


def _translated(error: Exception) -> PlatformError:
    match error:
        case discord.RateLimited():
            return RetryAfter(error.retry_after)
        case discord.LoginFailure() | discord.ConnectionClosed(code=4004):
            return WrongToken(WRONG_TOKEN)
        case discord.ConnectionClosed():
            return Unavailable(f"The gateway closed with code {error.code}")
        case discord.HTTPException(status=HTTPStatus.UNAUTHORIZED):
            return WrongToken(WRONG_TOKEN)
        case discord.HTTPException(status=HTTPStatus.TOO_MANY_REQUESTS):
            return RetryAfter(float(error.response.headers.get("Retry-After", 60)))
        case discord.HTTPException() if error.code in NO_CHAT:
            return ChatGone(error.text)
        case discord.HTTPException() if error.code in NO_MESSAGE:
            return MessageGone(error.text)
        case discord.HTTPException() if error.status < 500:
            return Refused(f"{error.status} {error.text[:200]}")
    # Only the error's type is passed on, since its text may hold an interaction's token.
    return Unavailable(type(error).__name__, in_doubt=True)
