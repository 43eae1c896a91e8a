"""HTTP sessions that follow the usual proxy variables, SOCKS included."""

import contextlib
import urllib.request
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from yarl import URL

from tools.interface import ToolError
from tools.support import descriptors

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


def new_session(proxy: URL | None, **connecting: Any) -> aiohttp.ClientSession:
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
    )


async def read_at_most(response: aiohttp.ClientResponse, largest: int) -> bytes:
    """Read a body, and raise `ToolError` if it exceeds `largest` bytes once decompressed."""
    content = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        content += chunk
        if len(content) > largest:
            raise ToolError(f"It is larger than {largest >> 20} MB.")
    return bytes(content)


class Http:
    """Owns the HTTP sessions, one for each server that the operator named, and closes them."""

    def __init__(self) -> None:
        self._sessions: dict[URL, aiohttp.ClientSession] = {}
        self._cleanup = contextlib.AsyncExitStack()

    def to(self, url: str) -> aiohttp.ClientSession:
        """Return the session for this URL's server. It is made on first use."""
        origin = URL(url).origin()
        if origin not in self._sessions:
            self._sessions[origin] = new_session(proxy_for(origin))
            self.on_close(self._sessions[origin].close)
        return self._sessions[origin]

    def on_close(self, close: Callable[[], Awaitable[None]]) -> None:
        """Have another library's client closed together with the sessions."""
        self._cleanup.push_async_callback(close)

    async def aclose(self) -> None:
        await self._cleanup.aclose()
