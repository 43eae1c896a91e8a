"""Wraps slack_sdk's Web API client. It returns plain dicts, and raises `PlatformError`s."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from bot.chat.events import Address
from bot.chat.platform import (
    ChatGone,
    MessageGone,
    PlatformError,
    Refused,
    RetryAfter,
    Unavailable,
    WrongToken,
    file_withheld,
)
from bot.platforms.slack import ids
from tools import ToolError
from tools.support.http import Http, read_at_most

Json = dict[str, Any]
T = TypeVar("T")

# The library's log is silenced, since it holds people's messages and the socket's secret URL.
SILENT = logging.Logger("slack_sdk", logging.CRITICAL)
CALL_SECONDS, FILE_SECONDS = 30, 300
LARGEST_DOWNLOAD = 20 << 20  # Bytes.
MOST_REDIRECTS = 3
PAGE = 200  # Messages in one page of a chat's history.
# After one of these errors, the request has certainly not reached Slack.
NOT_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
BAD_TOKEN = (
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
)
NO_CHAT = ("channel_not_found", "not_in_channel", "is_archived", "restricted_action")
NO_MESSAGE = ("message_not_found", "cant_update_message", "edit_window_closed")
OUTAGE = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
WRONG_BOT_TOKEN = "Slack refuses SLACK_BOT_TOKEN. Copy the xoxb- token from the app's Install App."
WRONG_APP_TOKEN = (
    "Slack refuses SLACK_APP_TOKEN. Under the app's Basic Information, generate an xapp- token "
    "with the scope connections:write."
)


class Api:
    def __init__(self, http: Http, url: str, bot_token: str, app_token: str) -> None:
        self._http, self.url, self.app_token = http, url, app_token
        # The library's retries are off, since a retry after a network error could post twice.
        self.client = AsyncWebClient(
            bot_token, url, session=http.to(url), logger=SILENT, retry_handlers=[]
        )
        # The session already has the right proxy. The library's own choice would ignore NO_PROXY.
        self.client.proxy = None

    async def get(self, method: str, **parameters: Any) -> Json:
        async with _translating():
            return _body(
                await self.client.api_call(method, http_verb="GET", params=_given(parameters))
            )

    async def post(self, method: str, **body: Any) -> Json:
        async with _translating():
            return _body(await self.client.api_call(method, json=_given(body)))

    async def log_in(self) -> tuple[Json, list[str]]:
        """Check the bot token, and return the bot's identity and the token's scopes."""
        async with _translating():
            reply = await self.client.auth_test()
        # This is a person's token, with which Sayso would speak as them.
        if not reply.get("bot_id"):
            raise WrongToken(WRONG_BOT_TOKEN)
        return _body(reply), reply.headers.get("x-oauth-scopes", "").replace(",", " ").split()

    async def socket_url(self) -> str:
        """Ask for a URL at which to open a Socket Mode websocket."""
        try:
            async with _translating():
                return str(
                    (await self.client.apps_connections_open(app_token=self.app_token))["url"]
                )
        except (WrongToken, Refused):
            raise WrongToken(WRONG_APP_TOKEN) from None

    async def private_chat(self, account: str) -> Address | None:
        try:
            opened = await self.post("conversations.open", users=account)
        except (Refused, ChatGone):
            return None
        return ids.address(opened["channel"]["id"])

    async def page(self, place: Address, cursor: str | None = None) -> tuple[list[Json], str]:
        """Return one page of messages, and the cursor of the next page ("" after the last).

        A channel is read from its newest message, and a thread from its oldest.
        """
        reply = await self.get(
            "conversations.replies" if place.topic else "conversations.history",
            channel=place.chat.id,
            ts=place.topic or None,
            cursor=cursor,
            limit=PAGE,
        )
        return reply["messages"], reply.get("response_metadata", {}).get("next_cursor", "")

    async def upload(self, to: Address, name: str, content: bytes, blocks: list[Json]) -> str:
        """Share a file with `blocks` as its caption, and return the file's id."""
        async with _translating(FILE_SECONDS):
            reply = await self.client.files_upload_v2(
                channel=to.chat.id,
                thread_ts=to.topic or None,
                filename=name,
                file=content,
                blocks=blocks,
            )
        return str(reply["file"]["id"])

    async def download(self, file_id: str) -> bytes:
        with contextlib.suppress(
            Refused, ToolError, ValueError
        ):  # A malformed URL is a ValueError.
            file = (await self.get("files.info", file=file_id))["file"]
            url = URL(file.get("url_private_download") or file.get("url_private", ""))
            if self._may_have_token(url):  # A shared file can be anywhere, such as on Google Drive.
                return await self._retrieve(url)
        raise file_withheld("Slack")

    async def is_member(self, channel: str) -> bool:
        """Whether Sayso is in a channel. Slack denies that a private one exists if it is not."""
        try:
            found = await self.get("conversations.info", channel=channel)
        except ChatGone:
            return False
        except Refused:
            return True  # Slack does not say, so an answer is worth trying.
        return bool(found["channel"].get("is_member", True))

    async def respond(self, response_url: str, content: Json) -> None:
        """Answer a slash command so that only its sender sees it. This works in any channel."""
        if not self._is_slack_server(URL(response_url)):
            raise Refused("The command's response_url is not Slack's")
        session, body = self._http.to(response_url), content | {"response_type": "ephemeral"}
        async with (
            _translating(),
            session.post(response_url, json=body, allow_redirects=False) as reply,
        ):
            _check_status(reply)

    def _may_have_token(self, url: URL) -> bool:
        """Whether a URL is on slack.com or at the configured API. No other gets the token."""
        is_api = url.absolute and url.origin() == URL(self.url).origin()
        return is_api or _is_under(url, "slack.com")

    def _is_slack_server(self, url: URL) -> bool:
        """Whether a URL is on one of Slack's domains, or on the host of the configured API."""
        api = URL(self.url)
        is_api_host = (url.scheme, url.host) == (api.scheme, api.host)
        return is_api_host or _is_under(url, "slack.com") or _is_under(url, "slack-files.com")

    async def _retrieve(self, url: URL) -> bytes:
        """Fetch a file. Slack redirects some, such as PDFs, to a signed URL on its file host."""
        login = {"Authorization": f"Bearer {self.client.token}"}
        async with _translating(FILE_SECONDS):
            for redirects in range(MOST_REDIRECTS + 1):
                session, headers = (
                    self._http.to(str(url)),
                    login if self._may_have_token(url) else {},
                )
                async with session.get(url, headers=headers, allow_redirects=False) as reply:
                    if not (location := reply.headers.get("Location")):
                        _check_status(reply)
                        if redirects and reply.content_type == "text/html":
                            raise Refused("Slack redirects to its page for logging in")
                        return await read_at_most(reply, LARGEST_DOWNLOAD)
                url = url.join(URL(location, encoded=True))  # Requoting would break the signature.
                if not self._is_slack_server(url):
                    break
        raise Refused("Slack's redirects do not lead to the file")


def _is_under(url: URL, domain: str) -> bool:
    """Whether a URL uses HTTPS, and its host is this domain or a subdomain of it."""
    return url.scheme == "https" and f".{url.host}".endswith(f".{domain}")


def _check_status(reply: aiohttp.ClientResponse) -> None:
    if reply.status != HTTPStatus.OK:
        kind = Unavailable if reply.status >= HTTPStatus.TOO_MANY_REQUESTS else Refused
        raise kind(f"HTTP {reply.status}")


async def past_rate_limit(call: Callable[[], Awaitable[T]]) -> T:
    """Make a call, and wait and retry for as long as it is rate-limited.

    Receiving uses this, since an error there would close the socket and restart the catching up.
    """
    while True:
        try:
            return await call()
        except RetryAfter as error:
            await asyncio.sleep(error.seconds)


def _given(fields: Json) -> Json:
    """Drop the fields that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def _body(reply: AsyncSlackResponse) -> Json:
    assert isinstance(reply.data, dict)
    return reply.data


@contextlib.asynccontextmanager
async def _translating(seconds: float = CALL_SECONDS) -> AsyncIterator[None]:
    """Put a time limit on a request, and turn its errors into `PlatformError`s."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except SlackApiError as error:
        raise _translated(error.response) from None
    except (SlackClientError, aiohttp.ClientError, OSError, AttributeError) as error:
        # The library raises AttributeError for an answer that is not JSON.
        in_doubt = not isinstance(error, NOT_SENT)
        raise Unavailable(type(error).__name__, in_doubt) from None


def _translated(reply: object) -> PlatformError:
    if not isinstance(reply, AsyncSlackResponse):
        return Unavailable("The answer is not Slack's", in_doubt=True)
    code = reply.data.get("error", "") if isinstance(reply.data, dict) else ""
    if reply.status_code == HTTPStatus.TOO_MANY_REQUESTS or code == "ratelimited":
        wait = reply.headers.get("Retry-After", "")
        return RetryAfter(int(wait) if wait.isdecimal() else 30)
    if reply.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return Refused("The request is too large")
    if not code or code in OUTAGE:
        return Unavailable(code or f"HTTP {reply.status_code}", in_doubt=True)
    if code in BAD_TOKEN:
        return WrongToken(WRONG_BOT_TOKEN)
    if code in NO_CHAT:
        return ChatGone(code)
    return MessageGone(code) if code in NO_MESSAGE else Refused(code)
