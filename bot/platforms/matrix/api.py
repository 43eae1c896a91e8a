"""The HTTP client for the homeserver. It logs in, and raises failures as `PlatformError`s."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from bot.chat.platform import Refused, RetryAfter, Unavailable, WrongToken
from bot.platforms.matrix.folder import Folder
from tools.support.http import Http
from tools.support.redaction import guard

Json = dict[str, Any]

CLIENT = "_matrix/client/v3"
PAGE = 100  # Events in one page of a room's history.
LARGEST_FILE = 50 << 20  # Synapse's default limit, in bytes.
TIMEOUT = aiohttp.ClientTimeout(sock_connect=15, sock_read=60)


class Rejected(Refused):
    """The homeserver refused a request. `code` is Matrix's error code, such as M_FORBIDDEN."""

    def __init__(self, status: int, code: str) -> None:
        super().__init__(f"The homeserver answered {status} {code}")
        self.status, self.code = status, code


class Api:
    def __init__(self, http: Http, url: str, user: str, password: str, folder: Folder) -> None:
        self.me = self.device = ""  # Both are set by the login, which the first request triggers.
        self._http, self._url, self._folder = http, url.rstrip("/"), folder
        self._user, self._password = user, password
        self._token = self._rejected_token = ""
        self._logging_in = asyncio.Lock()
        self._limited_until = 0.0

    async def call(self, method: str, *path: str, body: Json | None = None, **query: Any) -> Json:
        """Call the client API, and return its JSON. Each part of `path` is quoted."""
        async with self.request(method, CLIENT, *path, json=body, params=query) as response:
            return await _json(response)

    async def events(self, room: str, **query: Any) -> AsyncIterator[Json]:
        """Yield a room's events, page by page. `query` goes to the /messages endpoint."""
        while True:
            page = await self.call("GET", "rooms", room, "messages", limit=PAGE, **query)
            for event in page["chunk"]:
                yield event
            if page.get("end") in (None, query.get("from")):
                return
            query["from"] = page["end"]

    async def put_event(self, room: str, *path: str, content: Json) -> str:
        """Send an event to a room, and return its id.

        All rooms share one rate limit. Once it is hit, nothing is tried until the wait is over.
        """
        if (wait := self._limited_until - time.monotonic()) > 0:
            raise RetryAfter(wait)
        try:
            return str((await self.call("PUT", "rooms", room, *path, body=content))["event_id"])
        except RetryAfter as error:
            self._limited_until = time.monotonic() + error.seconds
            raise

    async def upload(self, content: bytes, media_type: str) -> str:
        """Store a file on the homeserver, and return its mxc:// URL."""
        options = {"data": content, "headers": {"Content-Type": media_type}}
        async with self.request("POST", "_matrix/media/v3", "upload", **options) as response:
            return str((await _json(response))["content_uri"])

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, root: str, *path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Make a request with the access token, logging in first if there is no token yet."""
        async with self._logging_in:
            token = self._token = self._token or await self._log_in()
        options["headers"] = options.get("headers", {}) | {"Authorization": f"Bearer {token}"}
        try:
            async with self._request(method, root, *path, **options) as response:
                yield response
        except Rejected as error:
            if error.code != "M_UNKNOWN_TOKEN":
                raise
            if token == self._token:
                self._token, self._rejected_token = "", token
            raise RetryAfter(1) from None  # The next call logs in again.

    async def _log_in(self) -> str:
        """Return the saved access token, or log in and save a new one.

        Homeservers limit logins strictly, and a new device would have no encryption keys. So the
        token and the device's id are reused across restarts.
        """
        account = [self._url, self._user]
        async with self._folder.lock():
            saved = await self._folder.read("login")
            if saved.get("account") != account or saved["token"] == self._rejected_token:
                saved = await self._new_login(saved.get("device")) | {"account": account}
                await self._folder.write("login", saved)
        guard(saved["token"])
        self.me, self.device = saved["me"], saved["device"]
        return str(saved["token"])

    async def _new_login(self, device: str | None) -> Json:
        body = {
            "type": "m.login.password",
            "identifier": {"type": "m.id.user", "user": self._user},
            "password": self._password,
            "initial_device_display_name": "Sayso",
        } | ({"device_id": device} if device else {})
        try:
            async with self._request("POST", CLIENT, "login", json=body) as response:
                made = await _json(response)
        except Rejected as error:
            raise WrongToken(
                f"Matrix refuses the login. {error}. "
                "Check MATRIX_HOMESERVER, MATRIX_USER and MATRIX_PASSWORD."
            ) from None
        return {"me": made["user_id"], "device": made["device_id"], "token": made["access_token"]}

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, root: str, *path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        steps = [str(URL(self._url)).rstrip("/"), root, *(quote(step, safe="") for step in path)]
        url, session = URL("/".join(steps), encoded=True), self._http.to(self._url)
        try:
            async with session.request(method, url, timeout=TIMEOUT, **options) as response:
                if not response.ok:
                    raise await _error(response)
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(type(error).__name__, in_doubt=True) from None


async def _json(response: aiohttp.ClientResponse) -> Json:
    try:
        answer: Json = json.loads(await response.read())
    except ValueError:
        raise Unavailable("The answer is not JSON. Check MATRIX_HOMESERVER.") from None
    return answer


async def _error(response: aiohttp.ClientResponse) -> Exception:
    """Turn an error response into the `PlatformError` that says whether to retry."""
    status, said = response.status, {}
    with contextlib.suppress(Unavailable):
        said = await _json(response)
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        header = response.headers.get("Retry-After", "")
        seconds = int(header) if header.isdecimal() else 5
        return RetryAfter(said.get("retry_after_ms", seconds * 1000) / 1000)
    # An error without a Matrix code comes from a proxy, as while the homeserver restarts.
    is_final = "errcode" in said or status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or not is_final:
        return Unavailable(f"HTTP {status}", in_doubt=True)
    return Rejected(status, str(said.get("errcode", "")))
