"""python-telegram-bot's `Bot`, on our aiohttp sessions and with plain dicts in and out."""

import asyncio
import datetime
import logging
import re
import warnings
from typing import Any

import aiohttp
import telegram
from telegram.error import BadRequest, NetworkError, RetryAfter, TelegramError
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBUserWarning

from bot.agent.presence import TOO_LARGE
from tools import ToolError
from tools.support.http import Http
from tools.support.i18n import N_

Json = dict[str, Any]

log = logging.getLogger(__name__)

DOWNLOAD_PAUSES = (0, 1, 4)
PATIENCE = 30.0  # Seconds of silence after which a request counts as hung.


NEVER_LEFT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class NotSent(NetworkError):
    """No connection was made, so the request certainly had no effect."""


class Api:
    def __init__(self, http: Http, url: str, token: str) -> None:
        # Raw calls are deliberate: the typed ones fail a whole batch for one unknown update.
        warnings.filterwarnings("ignore", "Please use 'Bot", PTBUserWarning)
        warnings.filterwarnings("ignore", ".*retry_after.*timedelta")
        request = _Request(http.to(url))
        self._bot = telegram.Bot(token, f"{url}/bot", f"{url}/file/bot", request, request)

    async def call(self, method: str, *, patience: float = PATIENCE, **parameters: Any) -> Any:
        return await self._bot.do_api_request(method, parameters, read_timeout=patience)

    async def download(self, file_id: str) -> bytes:
        """The file's URL holds the token, so it never leaves this method."""
        for pause in DOWNLOAD_PAUSES:
            await asyncio.sleep(pause)
            try:
                path = (await self.call("getFile", file_id=file_id))["file_path"]
                url = f"{self._bot.base_file_url}/{path}"
                return await self._bot.request.retrieve(url, read_timeout=PATIENCE)
            except BadRequest as error:
                if "too big" in error.message.lower():
                    raise ToolError(TOO_LARGE) from None
                break
            except TelegramError as error:
                log.warning("A download failed: %s", error)
        raise ToolError(N_("Telegram did not give it to me. Please send it again."))


def seconds_to_wait(error: RetryAfter) -> float:
    wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, datetime.timedelta) else wait


class _Request(BaseRequest):
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @property
    def read_timeout(self) -> float:
        return PATIENCE

    async def initialize(self) -> None:
        """The session belongs to `Http`, which opens and closes it."""

    shutdown = initialize

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = PATIENCE,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        timeout = aiohttp.ClientTimeout(total=300, connect=10, sock_read=read_timeout)
        try:
            async with self._session.request(
                method, url, timeout=timeout, **_body(request_data)
            ) as reply:
                return reply.status, await reply.read()
        except NEVER_LEFT as error:
            raise NotSent(type(error).__name__) from None
        except Exception as error:  # Its text may hold the URL, and the URL holds the token.
            raise NetworkError(type(error).__name__) from None


def upload(name: str, content: bytes) -> object:
    return telegram.InputFile(content, name)


def _body(data: RequestData | None) -> Json:
    if data is None or not data.contains_files:
        return {"json": data and data.parameters}
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, kind) in data.multipart_data.items():
        form.add_field(
            field, content, filename=re.sub(r'[\x00-\x1f"\\/]', "_", name), content_type=kind
        )
    return {"data": form}
