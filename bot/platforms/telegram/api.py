"""Sets up python-telegram-bot's `Bot`, translates its errors into ours, and downloads files."""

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
from telegram import Bot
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
from bot.platforms.telegram import fields, ids
from bot.platforms.telegram.fields import Json
from tools.i18n import _
from tools.support.http import Http

log = logging.getLogger(__name__)

TELEGRAMS_HOST = "api.telegram.org"
READ_TIMEOUT = 30.0  # After this many seconds without an answer, a request counts as hung.
LARGEST_DOWNLOAD = 20 << 20  # Bytes.
CONNECTION_ERRORS = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
NO_CHAT = ("chat not found", "not enough rights")
# A group may forbid one kind of message, such as photos, and still take text.
KIND_FORBIDDEN = re.compile(r"(?i)not enough rights to send (?!text)|chat_send_(?!plain)\w+_forb")
# These statuses mean that the request is at fault, but the library reports them as an outage.
BAD_REQUEST_STATUSES = (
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
FOLDER_NOT_SHARED = (
    "The server at TELEGRAM_API_URL named a file on its disk that Sayso cannot read as this bot's. "
    "Let Sayso read that server's folder at the same path, or run the server without --local."
)


class Conflict(Unavailable):
    """Another program is taking the bot's updates."""


class _NotSent(errors.NetworkError):
    """No connection was made, so the request certainly had no effect."""


def make_bot(http: Http, url: str, token: str) -> Bot:
    """Returns a `Bot` for the server at `url`. It needs neither initializing nor shutting down."""
    # `get_raw_updates` says why it avoids `Bot.get_updates`.
    warnings.filterwarnings("ignore", "Please use 'Bot.getUpdates'", PTBUserWarning)
    warnings.filterwarnings("ignore", ".*retry_after.*timedelta")  # We accept either type.
    logging.getLogger("telegram").setLevel(logging.WARNING)  # Its debug lines hold the token.
    request = _Request(http.to(url))
    return Bot(
        token,
        base_url=f"{url}/bot",
        base_file_url=f"{url}/file/bot",
        request=request,
        get_updates_request=request,
    )


async def get_raw_updates(
    bot: Bot, offset: int | None, poll_seconds: int, read_timeout: float
) -> list[Json]:
    """Polls for updates, and returns them unparsed.

    This is our only raw request. `Bot.get_updates` parses the whole batch at once, so one bad
    update would block all the others for good.
    """
    parameters = {
        "offset": offset,
        "timeout": poll_seconds,
        "allowed_updates": list(fields.UPDATE_KINDS),
    }
    with translating_errors():
        updates: list[Json] = await bot.do_api_request(
            "getUpdates", parameters, read_timeout=read_timeout
        )
    return updates


async def download(bot: Bot, file_id: str) -> bytes:
    """Returns a file's content. Its URL or path holds the token, so no error mentions either.

    `File.download_as_bytearray` is not used, because it reads any path on our disk that the server
    names, whatever its size.
    """
    try:
        with translating_errors():
            file = await bot.get_file(file_id)
            if not file.file_path:
                raise Unavailable("Telegram did not say where the file is", in_doubt=True)
            path = file.file_path.removeprefix(f"{bot.base_file_url}/")
            if _is_self_hosted(bot) and Path(path).is_absolute():
                return await _download_local(bot, path)
            return await _retrieve(bot, path)
    except Refused as error:
        if says(error, "too big"):
            words = _("It is larger than 20 MB, which is all that Telegram lets me download.")
        else:
            words = _("Telegram did not give it to me. Please send it again.")
        raise Refused(words) from None


def _is_self_hosted(bot: Bot) -> bool:
    return (URL(bot.base_url).host or "").rstrip(".") != TELEGRAMS_HOST


async def _retrieve(bot: Bot, path: str) -> bytes:
    return await bot.request.retrieve(f"{bot.base_file_url}/{path}")


async def _download_local(bot: Bot, path: str) -> bytes:
    """A Bot API server that runs with `--local` serves no files. It names a path on its disk."""
    content = await asyncio.to_thread(_read_own_file, path, bot.token)
    if content is not None:
        return content
    try:
        return await _retrieve(bot, path)  # A web server in front of it may serve the folder.
    except (errors.InvalidToken, errors.Forbidden, errors.BadRequest):  # A 404 is InvalidToken.
        log.warning(FOLDER_NOT_SHARED)
        raise Refused(FOLDER_NOT_SHARED) from None


def _read_own_file(path: str, token: str) -> bytes | None:
    """Returns the file's content, or None if it is unreadable or does not belong to this bot.

    The server keeps a bot's files in subfolders of a folder that is named after its token, with ~
    in place of the colon on some file systems. Its own database lies beside those subfolders.
    """
    folder_names = {token, token.replace(":", "~")}
    try:
        file = Path(path).resolve(strict=True)
        if folder_names.isdisjoint(file.parts[:-2]) or not file.is_file():
            return None
        with file.open("rb") as opened:
            content = opened.read(LARGEST_DOWNLOAD + 1)
    except (OSError, ValueError, RuntimeError):  # A loop of symbolic links is a RuntimeError.
        return None
    if len(content) > LARGEST_DOWNLOAD:
        raise Refused("The file is too big")
    return content


def says(error: Exception, *phrases: str) -> bool:
    """Whether the error has one of the phrases. Telegram's refusals differ only in wording."""
    return any(phrase in str(error).lower() for phrase in phrases)


@contextlib.contextmanager
def translating_errors(*, to_chat: bool = False) -> Iterator[None]:
    """Raises the library's errors as `PlatformError`s. Every call to the `Bot` runs inside it.

    Pass `to_chat` for a request that is aimed at a chat, where a refusal may mean that it is gone.
    """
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
    """Sends the library's requests through our aiohttp session.

    They then follow Sayso's proxy settings, and no log line or error shows a URL with the token.
    """

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    @property
    def read_timeout(self) -> float:
        return READ_TIMEOUT

    async def initialize(self) -> None:
        """The session belongs to `Http`, which opens and closes it."""

    async def shutdown(self) -> None:
        """There is nothing of our own to close."""

    @staticmethod
    def parse_json_payload(payload: bytes) -> Json:
        """Drops the fields of a result that we do not read.

        Otherwise one that the library cannot parse would make a sent message count as failed, and
        it would be sent again.
        """
        answer = BaseRequest.parse_json_payload(payload)
        result = answer.get("result")
        if isinstance(result, dict):
            for sign, wanted in fields.RESULTS.items():
                if sign in result:
                    return answer | {"result": wanted.select(result)}
        return answer

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = BaseRequest.DEFAULT_NONE,
        write_timeout: Any = None,
        connect_timeout: Any = None,
        pool_timeout: Any = None,
    ) -> tuple[int, bytes]:
        if read_timeout is BaseRequest.DEFAULT_NONE:
            read_timeout = self.read_timeout
        timeout = aiohttp.ClientTimeout(total=300, connect=10, sock_read=read_timeout)
        try:
            async with self._session.request(
                method, url, timeout=timeout, **_body(request_data)
            ) as reply:
                status = reply.status
                pieces = [piece async for piece in reply.content.iter_any()]
        except CONNECTION_ERRORS as error:
            raise _NotSent(type(error).__name__) from None
        except Exception as error:  # Its text may hold the URL, and the URL holds the token.
            raise errors.NetworkError(type(error).__name__) from None
        if status in BAD_REQUEST_STATUSES:
            raise errors.BadRequest(f"{status} {HTTPStatus(status).phrase}")
        if sum(map(len, pieces)) > 1 << 20:  # Joining this much would hold up other chats.
            return status, await asyncio.to_thread(b"".join, pieces)
        return status, b"".join(pieces)


def _body(data: RequestData | None) -> Json:
    """Returns aiohttp's arguments for the body: JSON, or a form if there are files."""
    if data is None:
        return {}
    if not data.contains_files:
        return {"json": data.parameters}
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, kind) in data.multipart_data.items():
        form.add_field(
            field, content, filename=re.sub(r'[\x00-\x1f"\\/]', "_", name), content_type=kind
        )
    return {"data": form}
