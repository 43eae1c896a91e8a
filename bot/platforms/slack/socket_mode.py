"""One connection in Socket Mode. The runtime opens the next, so that each begins by catching up."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator

import aiohttp
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from yarl import URL

from bot.chat.cursor import Cursor
from bot.chat.platform import Inbox, RetryAfter, Unavailable
from bot.platforms.slack.api import CALL_SECONDS, SILENT, Api, Json
from bot.platforms.slack.history import History
from bot.platforms.slack.intake import Intake
from bot.platforms.slack.reading import Reader
from tools.support.http import new_session, proxy_for

log = logging.getLogger(__name__)

CHECK_SECONDS = 1  # How often a quiet socket is checked.
RENEWAL_SECONDS = 0.2
RIVAL = "This Slack app has another connection open. If a program holds it, Sayso misses messages."


class _Client(SocketModeClient):
    """Keeps envelopes in order. The library would run each by itself, and swallow its errors."""

    def __init__(self, api: Api) -> None:
        super().__init__(api.app_token, SILENT, api.client, auto_reconnect_enabled=False)
        self.envelopes: asyncio.Queue[Json] = asyncio.Queue()

    async def enqueue_message(self, message: str) -> None:
        if message.startswith("{"):
            self.envelopes.put_nowait(json.loads(message))


async def listen(api: Api, me: str, started: int, inbox: Inbox) -> None:
    cursor = Cursor.of(await inbox.cursor(), started)
    await inbox.take(None, None, str(cursor))
    reader = Reader(api, me)
    history = History(api, reader, inbox, cursor)
    intake = Intake(api, reader, history, inbox)
    # The socket opens before history is read, so that nothing falls between the two.
    async with _connected(api) as client:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(history.catch_up())
                while True:
                    envelope = await _next(client, inbox)
                    tasks.create_task(_handle(client, intake, envelope))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


@contextlib.asynccontextmanager
async def _connected(api: Api) -> AsyncIterator[_Client]:
    url = await api.socket_url()
    client = _Client(api)
    try:
        await client.aiohttp_client_session.close()  # It knows neither SOCKS nor NO_PROXY.
        client.aiohttp_client_session = new_session(proxy_for(URL(api.url)))
        client.wss_uri, client.proxy = url, None
        try:
            async with asyncio.timeout(CALL_SECONDS):  # The library would try one URL for ever.
                await client.connect()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise Unavailable("The socket does not open") from None
        yield client
    finally:
        await client.close()  # type: ignore[no-untyped-call]


async def _next(client: _Client, inbox: Inbox) -> Json:
    while True:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                envelope = await client.envelopes.get()
        except TimeoutError:
            if not await client.is_connected():
                raise Unavailable("The socket has closed") from None
            envelope = {}
        match envelope:
            case {"type": "disconnect", "reason": "warning" | "refresh_requested"}:
                raise RetryAfter(RENEWAL_SECONDS)  # Slack does this every few hours.
            case {"type": "disconnect"}:
                raise Unavailable(f"Slack closed the socket: {envelope.get('reason')}")
            case {"type": "hello", "num_connections": count} if count > 1:
                log.warning(RIVAL)
        inbox.pulse()
        if "envelope_id" in envelope:
            return envelope


async def _handle(client: _Client, intake: Intake, envelope: Json) -> None:
    await intake.take(envelope)
    with contextlib.suppress(ConnectionError, aiohttp.ClientError):  # Slack will send it again.
        await client.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})
