"""HTTP sessions that follow the usual proxy variables, SOCKS included."""

import urllib.request
from typing import Any

import aiohttp
from yarl import URL

from tools.interface import ToolError

USER_AGENT = "Sayso/0.1"


def proxy_for(url: URL) -> URL | None:
    """The proxy that the environment names for a URL, if any."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def new_session(proxy: URL | None, **connecting: Any) -> aiohttp.ClientSession:
    """A session that keeps no cookies and goes through the given proxy."""
    if not proxy or "socks" not in proxy.scheme:
        connector = aiohttp.TCPConnector(limit=0, **connecting)
    else:
        from aiohttp_socks import ProxyConnector

        # The proxy resolves names either way, so socks5h is socks5 and socks4a is socks4.
        scheme = "socks4" if "4" in proxy.scheme else "socks5"
        address = proxy.with_scheme(scheme).with_port(proxy.explicit_port or 1080)
        connector, proxy = ProxyConnector.from_url(str(address), rdns=True, limit=0), None
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": USER_AGENT},
    )


async def read_at_most(response: aiohttp.ClientResponse, largest: int) -> bytes:
    """The limit counts after decompression."""
    content = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        content += chunk
        if len(content) > largest:
            raise ToolError(f"It is larger than {largest >> 20} MB.")
    return bytes(content)


class Http:
    """A session for each of the servers that the operator named."""

    def __init__(self) -> None:
        self._sessions: dict[URL, aiohttp.ClientSession] = {}

    def to(self, url: str) -> aiohttp.ClientSession:
        origin = URL(url).origin()
        if origin not in self._sessions:
            self._sessions[origin] = new_session(proxy_for(origin))
        return self._sessions[origin]

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()
