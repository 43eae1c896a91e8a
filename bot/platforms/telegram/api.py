"""python-telegram-bot's `Bot`, on our aiohttp sessions: plain dicts, and the seam's errors."""

import asyncio
import contextlib
import datetime
import logging
import re
import warnings
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import telegram
from telegram import error as errors
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBUserWarning
from yarl import URL

from bot.chat.platform import (
    ChatGone,
    ChatMoved,
    MessageGone,
    PlatformError,
    Refused,
    RetryAfter,
    Unavailable,
    WrongToken,
)
from bot.platforms.telegram import ids, local_files
from tools.i18n import _
from tools.support.http import Http

log = logging.getLogger(__name__)

Json = dict[str, Any]

TELEGRAMS_HOST = "api.telegram.org"
SILENCE_SECONDS = 30.0  # After this long without an answer, a request counts as hung.
NEVER_LEFT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
NO_CHAT = ("chat not found", "not enough rights")
# A group may forbid one kind of message, such as photos, and still take text.
KIND_FORBIDDEN = re.compile(r"(?i)not enough rights to send (?!text)|chat_send_(?!plain)\w+_forb")
# These find fault with the request itself, but the library takes them for an outage.
UNFIT = (
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
NO_MESSAGE = (
    "message to edit not found",
    "message can't be edited",
    "message to delete not found",
)
WRONG_TOKEN = "Telegram refuses TELEGRAM_BOT_TOKEN. Get the bot's token from @BotFather."
UNSHARED = (
    "The server at TELEGRAM_API_URL named a file on its disk that Sayso cannot read as this bot's. "
    "Let Sayso read that server's folder at the same path, or run the server without --local."
)


class Conflict(Unavailable):
    """Another program is taking the bot's updates."""


class _NotSent(errors.NetworkError):
    """No connection was made, so the request certainly had no effect."""


class Api:
    def __init__(self, http: Http, url: str, token: str) -> None:
        # Raw calls are deliberate: the typed ones fail a whole batch for one unknown update.
        warnings.filterwarnings("ignore", "Please use 'Bot", PTBUserWarning)
        warnings.filterwarnings("ignore", ".*retry_after.*timedelta")
        logging.getLogger("telegram").setLevel(logging.WARNING)  # Its debug lines hold the token.
        request = _Request(http.to(url))
        self._bot = telegram.Bot(token, f"{url}/bot", f"{url}/file/bot", request, request)
        self._is_self_hosted = (URL(url).host or "").rstrip(".") != TELEGRAMS_HOST

    async def call(
        self, method: str, *, silence: float = SILENCE_SECONDS, **parameters: Any
    ) -> Any:
        with _translating(to_chat="chat_id" in parameters):
            return await self._bot.do_api_request(method, parameters, read_timeout=silence)

    async def download(self, file_id: str) -> bytes:
        """The file's URL or path holds the token, so it never leaves this class."""
        try:
            file = await self.call("getFile", file_id=file_id)
            with _translating(to_chat=False):
                path = file["file_path"]
                if self._is_self_hosted and Path(path).is_absolute():
                    return await self._read_local(path)
                return await self._retrieve(path)
        except Refused as error:
            if says(error, "too big"):
                words = _("It is larger than 20 MB, which is all that Telegram lets me download.")
            else:
                words = _("Telegram did not give it to me. Please send it again.")
            raise Refused(words) from None

    async def _read_local(self, path: str) -> bytes:
        content = await asyncio.to_thread(local_files.read, path, self._bot.token)
        if content is not None:
            return content
        try:
            return await self._retrieve(path)  # A web server in front of it may serve the folder.
        except (errors.InvalidToken, errors.Forbidden, errors.BadRequest):  # A 404 is the first.
            log.warning(UNSHARED)
            raise Refused(UNSHARED) from None

    async def _retrieve(self, path: str) -> bytes:
        url = f"{self._bot.base_file_url}/{path}"
        return await self._bot.request.retrieve(url, read_timeout=SILENCE_SECONDS)


def says(error: Exception, *signs: str) -> bool:
    """Telegram tells its refusals apart only by their wording."""
    return any(sign in str(error).lower() for sign in signs)


@contextlib.contextmanager
def _translating(to_chat: bool) -> Iterator[None]:
    try:
        yield
    except errors.TelegramError as error:
        raise _translated(error, to_chat) from None
    except (LookupError, TypeError, AttributeError):
        raise Unavailable("The answer is not the Bot API's", in_doubt=True) from None


def _translated(error: errors.TelegramError, to_chat: bool) -> PlatformError:
    match error:
        case errors.RetryAfter(retry_after=wait):
            return RetryAfter(
                wait.total_seconds() if isinstance(wait, datetime.timedelta) else wait
            )
        case errors.ChatMigrated():
            return ChatMoved(ids.external(error.new_chat_id))
        case errors.InvalidToken():
            return WrongToken(WRONG_TOKEN)
        case errors.Conflict():
            return Conflict(error.message)
        case errors.Forbidden() | errors.BadRequest() if KIND_FORBIDDEN.search(error.message):
            return Refused(error.message)
        case errors.Forbidden() if to_chat:
            return ChatGone(error.message)
        case errors.BadRequest() if to_chat and says(error, *NO_CHAT):
            return ChatGone(error.message)
        case errors.BadRequest() if says(error, *NO_MESSAGE):
            return MessageGone(error.message)
        case errors.BadRequest():
            return Refused(error.message)
    return Unavailable(error.message, in_doubt=not isinstance(error, _NotSent))


class _Request(BaseRequest):
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @property
    def read_timeout(self) -> float:
        return SILENCE_SECONDS

    async def initialize(self) -> None:
        """The session belongs to `Http`, which opens and closes it."""

    shutdown = initialize

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = SILENCE_SECONDS,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        timeout = aiohttp.ClientTimeout(total=300, connect=10, sock_read=read_timeout)
        try:
            async with self._session.request(
                method, url, timeout=timeout, **_body(request_data)
            ) as reply:
                status, pieces = reply.status, [piece async for piece in reply.content.iter_any()]
        except NEVER_LEFT as error:
            raise _NotSent(type(error).__name__) from None
        except Exception as error:  # Its text may hold the URL, and the URL holds the token.
            raise errors.NetworkError(type(error).__name__) from None
        if status in UNFIT:
            raise errors.BadRequest(f"{status} {HTTPStatus(status).phrase}")
        is_large = sum(map(len, pieces)) > 1 << 20  # Then joining them would hold up other chats.
        return status, await asyncio.to_thread(b"".join, pieces) if is_large else b"".join(pieces)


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
