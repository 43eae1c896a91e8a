"""Sends requests to Microsoft Graph for one mailbox, within Graph's limits."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from tools.connections.graph import refusals
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.interface import ToolError
from tools.support.http import Http, read_at_most

Json = dict[str, Any]

AT_ONCE = 4  # Graph allows an application so many requests at a time for each mailbox.
TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=60)
LARGEST_ANSWER = 80 << 20  # Bytes.
RETRY_SECONDS = 30  # How long a request may wait in all, when Graph asks for a pause.
MOST_TRIES = 5
BUSY = "Microsoft is too busy just now. Try again in a few minutes."


class Refusal(ToolError):
    """Graph answered that it did not carry the request out."""

    def __init__(self, status: int, code: str, message: str) -> None:
        message = refusals.of_graph(code) or message
        super().__init__(f"Microsoft refused it ({status} {code}). {message}".strip()[:400])
        self.status, self.code = status, code


class NoAnswer(MailboxUnavailable):
    """A request may have reached Graph, but its outcome is not known."""


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes

    def json(self) -> Json:
        try:
            found = json.loads(self.content)
        except ValueError:
            found = None
        if not isinstance(found, dict):
            raise NoAnswer("Microsoft's answer could not be read.")
        return found


def segment(id: str) -> str:
    """Quote an id or a name, so that it stays one part of a path."""
    if not id.strip("."):
        raise ToolError(f"{id!r} is no id.")
    return quote(id, safe="")


class Graph:
    """One is shared by a connection's back ends, so that together they keep to the limits.

    The login's URL names the mailbox: it ends in `/me`, or in `/users/<address>` for a shared one.
    """

    def __init__(self, login: Login, http: Http) -> None:
        self.login, self._http = login, http.guarded(login.guard)
        self._mailbox = str(login.url.with_user(None)).rstrip("/")
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._paused_until = 0.0  # By the monotonic clock.

    def url(self, path: str, query: Mapping[str, str | int] | None = None) -> URL:
        """The address of a path below the mailbox. Quote its ids with `segment`."""
        encoded = "?" + urlencode(query, safe="$", quote_via=quote) if query else ""
        return URL(self._mailbox + path + encoded, encoded=True)

    def link(self, link: str) -> URL:
        """Take a link from an answer, such as a next page's. The token goes to no other host."""
        own = self.login.url
        with contextlib.suppress(ValueError):
            url = URL(link, encoded=True)
            if not url.user and (url.scheme, url.host, url.port) == (
                own.scheme,
                own.host,
                own.port,
            ):
                return url
        raise MailboxUnavailable("Microsoft's answer links to another host.")

    async def get(self, path: str, query: Mapping[str, str | int] | None = None) -> Json:
        return (await self.request("GET", self.url(path, query))).json()

    async def pages(self, url: URL, prefer: str = "") -> AsyncIterator[Json]:
        """Yield each page of a collection. Its items are under "value"."""
        while True:
            yield (page := (await self.request("GET", url, prefer=prefer)).json())
            if not (following := page.get("@odata.nextLink")):
                return
            url = self.link(following)

    async def request(
        self,
        method: str,
        url: URL,
        body: Json | bytes | None = None,
        *,
        expect: int = 200,
        prefer: str = "",
        headers: Mapping[str, str] | None = None,
        first: int | None = None,
    ) -> Answer:
        """Send a request, and require exactly the expected status. `first` is as in `exchange`.

        Raises `Refusal` or `MailboxUnavailable` if nothing was done, and `NoAnswer` if that cannot
        be told. A request that changes something is repeated only when Graph has turned it away.
        """
        preferences = ", ".join(filter(None, ['IdType="ImmutableId"', prefer]))
        sent = {"Prefer": preferences, **(headers or {})}
        give_up = time.monotonic() + RETRY_SECONDS
        for tries in range(1, MOST_TRIES + 1):
            if self._paused_until > give_up:
                break
            answer = await self._authorized(method, url, body, sent, first)
            if answer.status == expect:
                return answer
            if answer.status != 429 and not (method == "GET" and answer.status >= 500):
                raise _error(answer)
            if not answer.headers.get("Retry-After", "").isdecimal():
                self._pause(tries)
        raise MailboxUnavailable(BUSY)

    def _pause(self, seconds: int) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Wait for a free slot, and then for any pause that Graph has asked for meanwhile."""
        async with self._slots:
            waited_until = 0.0
            while waited_until < self._paused_until:
                waited_until = self._paused_until
                if (seconds := waited_until - time.monotonic()) > RETRY_SECONDS:
                    raise MailboxUnavailable(BUSY)
                await asyncio.sleep(max(0, seconds))
            yield

    async def _authorized(
        self,
        method: str,
        url: URL,
        body: Json | bytes | None,
        headers: Mapping[str, str],
        first: int | None = None,
    ) -> Answer:
        """Send a request with the access token, and once more with a new one if it is refused."""
        async with self.login.attempt():
            if not self.login.tokens:
                raise LoginRefused("Nobody has logged in to Microsoft yet: run `sayso connect`.")
            token = ""
            for _attempt in range(2):
                token = await self.login.tokens.get(refused=token)
                bearer = {"Authorization": f"Bearer {token}"}
                answer = await self.exchange(method, url, body, {**headers, **bearer}, first)
                if answer.status != 401:
                    return answer
            error = _error(answer)
            if isinstance(error, Refusal) and refusals.of_graph(error.code):
                raise LoginRefused(str(error))
            raise LoginRefused(f"Microsoft refused the login of {self.login.url.user}.")

    async def exchange(
        self,
        method: str,
        url: URL,
        body: Json | bytes | None,
        headers: Mapping[str, str],
        first: int | None = None,
    ) -> Answer:
        """Send one request just as it is given, with no token and no retry.

        With `first`, only so many bytes of a successful answer are read.
        """
        content: Json = {"json": body} if isinstance(body, dict) else {"data": body}
        session = self._http.to(str(url))
        try:
            async with (
                self._turn(),
                session.request(
                    method, url, headers=headers, allow_redirects=False, timeout=TIMEOUT, **content
                ) as response,
            ):
                asked = response.headers.get("Retry-After", "")
                if response.status >= 429 and asked.isdecimal():
                    self._pause(int(asked))
                if first is not None and response.ok:
                    read = await _beginning(response, first)
                else:
                    read = await read_at_most(response, LARGEST_ANSWER)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise MailboxUnavailable("Microsoft cannot be reached.") from error
        except (aiohttp.ClientError, OSError) as error:
            raise NoAnswer("The connection to Microsoft broke.") from error
        return Answer(response.status, response.headers, read)


async def _beginning(response: aiohttp.ClientResponse, length: int) -> bytes:
    try:
        return await response.content.readexactly(length)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _error(answer: Answer) -> ToolError:
    if not 400 <= answer.status < 500:
        return NoAnswer(f"Microsoft answered with the unexpected status {answer.status}.")
    try:
        said = answer.json()["error"]
        return Refusal(answer.status, str(said["code"]), str(said.get("message", "")))
    except (NoAnswer, LookupError, TypeError):
        return Refusal(answer.status, "", "")
