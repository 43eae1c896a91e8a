"""Sends the HTTP requests of a DAV login, and keeps that login from any other site."""

import base64
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
from yarl import URL

from tools.connections.login import Login, is_loopback
from tools.connections.mailbox import LoginRefused
from tools.interface import OutcomeUnknown, ToolError
from tools.support.http import Http, read_at_most

LARGEST_REPLY = 20 << 20
REPLY_SECONDS = 25
MOST_REDIRECTS = 5
# iCloud keeps each user on a numbered host, which for mainland China is in the second domain.
ICLOUD = (".icloud.com", ".icloud.com.cn")


class Reply(NamedTuple):
    url: URL
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Logs in with every request, and follows redirects."""

    def __init__(self, login: Login, http: Http) -> None:
        self._login = login
        self._http = http.guarded(login.guard)
        self.root = login.url.with_user(None)

    async def request(self, method: str, url: URL, body: str, headers: dict[str, str]) -> Reply:
        """Raises `ToolError`, or `OutcomeUnknown` if a write got no clear answer."""
        async with self._login.attempt():
            return await self._follow(method, url, body, headers)

    async def _follow(self, method: str, url: URL, body: str, headers: dict[str, str]) -> Reply:
        tokens = self._login.tokens
        token = await tokens.get() if tokens else ""
        for _hop in range(MOST_REDIRECTS + 1):
            reply = await self._send(method, url, body, headers, token)
            if reply.status == 401 and tokens:
                token = await tokens.get(refused=token)
                reply = await self._send(method, url, body, headers, token)
            if reply.status == 401:
                raise LoginRefused(f"The server refused the login in {self._login.setting}.")
            if reply.status not in (301, 302, 307, 308) or "Location" not in reply.headers:
                return reply
            url = joined(url, reply.headers["Location"])
        raise ToolError(f"The server in {self._login.setting} redirects without end.")

    async def _send(
        self, method: str, url: URL, body: str, headers: dict[str, str], token: str
    ) -> Reply:
        self._check_destination(url)
        setting = self._login.setting
        login = self._login.url
        # Basic authentication is sent without a challenge, since some servers' 401 names no scheme.
        basic = base64.b64encode(f"{login.user or ''}:{login.password or ''}".encode()).decode()
        usual = {"Authorization": f"Bearer {token}" if token else f"Basic {basic}"}
        if body:
            usual["Content-Type"] = "application/xml; charset=utf-8"
        writes = method in ("PUT", "DELETE")
        try:
            async with self._http.to(str(url)).request(
                method,
                url,
                data=body.encode() or None,
                headers=usual | headers,
                allow_redirects=False,
                middlewares=[_only_once] if writes else None,
                timeout=aiohttp.ClientTimeout(REPLY_SECONDS),
            ) as response:
                content = b"" if writes else await read_at_most(response, LARGEST_REPLY)
        except aiohttp.ClientConnectorError as error:
            cause = self._login.cause(error)
            raise ToolError(f"The server in {setting} cannot be reached: {cause}") from error
        except (aiohttp.ClientError, OSError) as error:
            failure = OutcomeUnknown if writes else ToolError
            raise failure(f"The server in {setting} did not answer.") from error
        if writes and response.status in (500, 502, 504):
            raise OutcomeUnknown(f"The server in {setting} answered {response.status}.")
        answered = response.headers.copy()
        answered["DAV"] = ",".join(answered.getall("DAV", []))  # It may come on several lines.
        return Reply(url, response.status, answered, content)

    def _check_destination(self, url: URL) -> None:
        """Refuse to send the login without TLS, except on loopback, or to another site."""
        host, own = url.host or "", self.root.host or ""
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(host)):
            raise ToolError(f"{self._login.setting} must use https, except on this machine.")
        sites = ICLOUD if own.endswith(ICLOUD) else f".{own}"
        if (host, url.port) != (own, self.root.port) and not host.endswith(sites):
            raise ToolError(
                f"The server in {self._login.setting} points to {url.host_port_subcomponent}. "
                "The login is not sent there unless the setting names it."
            )


def joined(base: URL, link: str) -> URL:
    """Resolve a link that the server gave, leaving out any login in it."""
    try:
        return base.join(URL(link)).with_user(None)
    except ValueError:
        raise ToolError("The server named an address that cannot be read.") from None


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a write after a hang-up, and the repeat's 412 would hide that it worked."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise OutcomeUnknown("The server hung up without an answer.") from error
