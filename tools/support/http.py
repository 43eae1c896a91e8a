"""HTTP sessions that follow the usual proxy variables, SOCKS included."""

import contextlib
import errno
import socket
import urllib.request
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import aiohttp
from yarl import URL

from tools.interface import ToolError
from tools.support import descriptors, private_hosts
from tools.support.private_hosts import HostGuard, PrivateHost

USER_AGENT = "Sayso/0.1"


def proxy_for(url: URL) -> URL | None:
    """Return the proxy that the environment names for a URL, if any."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def socks_address(proxy: URL) -> URL:
    """Return a SOCKS proxy's address with a port, and with the scheme socks4 or socks5.

    The proxy always resolves host names, so socks5h means socks5 and socks4a means socks4.
    """
    scheme = "socks4" if "4" in proxy.scheme else "socks5"
    return proxy.with_scheme(scheme).with_port(proxy.explicit_port or 1080)


def new_session(
    proxy: URL | None, traces: Sequence[aiohttp.TraceConfig] = (), **connecting: Any
) -> aiohttp.ClientSession:
    """Make a session that keeps no cookies and goes through the given proxy."""
    limit = descriptors.for_a_server()
    if not proxy or "socks" not in proxy.scheme:
        connector = aiohttp.TCPConnector(limit=limit, **connecting)
    else:
        from aiohttp_socks import ProxyConnector

        connector = ProxyConnector.from_url(str(socks_address(proxy)), rdns=True, limit=limit)
        proxy = None  # The connector goes through the proxy, so the session must not.
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": USER_AGENT},
        trace_configs=list(traces),
    )


def _guarded_session(origin: URL, guard: HostGuard) -> aiohttp.ClientSession:
    """Make a session for one server, which checks the server's address at each new connection.

    A proxy looks the host up by itself, so behind one only our own lookup can be checked.
    """
    checked: set[str] = set()

    async def look_up(*_trace: object) -> None:
        try:
            checked.update(await guard.addresses(origin))
        except OSError as error:
            raise ToolError(f"The server's address cannot be found: {error.strerror}") from None

    def checked_socket(info: Any) -> socket.socket:
        # The library looks the host up again, and may have got another answer.
        address = info[4][0]
        if address not in checked and not private_hosts.is_public(address):
            raise OSError(errno.EACCES, str(PrivateHost()))
        return socket.socket(*info[:3])

    trace = aiohttp.TraceConfig()
    trace.on_connection_create_start.append(look_up)
    if proxy := proxy_for(origin):
        return new_session(proxy, [trace])
    return new_session(None, [trace], socket_factory=checked_socket)


async def read_at_most(response: aiohttp.ClientResponse, largest: int) -> bytes:
    """Read a body, and raise `ToolError` if it exceeds `largest` bytes once decompressed."""
    content = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        content += chunk
        if len(content) > largest:
            raise ToolError(f"It is larger than {largest >> 20} MB.")
    return bytes(content)


class Http:
    """Owns the HTTP sessions, one for each server, and closes them.

    Without a guard it trusts every host as one that the operator has named.
    """

    def __init__(self, guard: HostGuard | None = None) -> None:
        self._guard = guard
        self._sessions: dict[URL, aiohttp.ClientSession] = {}
        self._guarded: dict[HostGuard, Http] = {}
        self._cleanup = contextlib.AsyncExitStack()

    def guarded(self, guard: HostGuard | None) -> "Http":
        """Return the sessions for hosts that are under this guard. They close with these."""
        if guard is None or guard == self._guard:
            return self
        if guard not in self._guarded:
            self._guarded[guard] = Http(guard)
            self.on_close(self._guarded[guard].aclose)
        return self._guarded[guard]

    def to(self, url: str) -> aiohttp.ClientSession:
        """Return the session for this URL's server. It is made on first use."""
        origin = URL(url).origin()
        if origin not in self._sessions:
            if self._guard and not self._guard.exempts(origin):
                self._sessions[origin] = _guarded_session(origin, self._guard)
            else:
                self._sessions[origin] = new_session(proxy_for(origin))
            self.on_close(self._sessions[origin].close)
        return self._sessions[origin]

    def on_close(self, close: Callable[[], Awaitable[None]]) -> None:
        """Have another library's client closed together with the sessions."""
        self._cleanup.push_async_callback(close)

    async def aclose(self) -> None:
        await self._cleanup.aclose()
