"""Fetches a URL that a stranger may have chosen: public addresses only, and within limits."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from tools import OutcomeUnknown, ToolError
from tools.support import private_hosts
from tools.support.http import new_session, proxy_for, read_at_most

SECONDS = 20
MOST_REDIRECTS = 5
LARGEST = 20 << 20  # This limits the size after decompression.


class Page(NamedTuple):
    """A downloaded page. `url` is its address after redirects, and `kind` its media type."""

    url: str
    kind: str
    charset: str | None
    content: bytes
    is_private: bool = False  # It was reached only because the operator allows its host.


def parse(text: str) -> URL:
    """Read a URL, refusing one that may not be fetched."""
    try:
        url = URL(text.strip() if "://" in text else f"https://{text.strip()}")
        if url.scheme in ("http", "https") and url.host:
            return url.with_fragment(None)
    except ValueError:
        pass
    raise ToolError("Only http:// and https:// addresses can be read.")


async def fetch(address: str, allowed_hosts: Sequence[str]) -> Page:
    """Download a page, checking each address that it leads to."""
    url = parse(address)
    try:
        async with asyncio.timeout(SECONDS):
            for _hop in range(MOST_REDIRECTS + 1):
                allowed = _is_allowed(url, allowed_hosts)
                async with (
                    await _session(url, allowed) as session,
                    session.get(url, allow_redirects=False) as response,
                ):
                    if response.status // 100 != 3 or "Location" not in response.headers:
                        return (await _read(url, response))._replace(is_private=allowed)
                    url = parse(str(url.join(URL(response.headers["Location"]))))
    except TimeoutError:
        raise ToolError(f"The page did not arrive within {SECONDS} seconds.") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ToolError(f"The page cannot be fetched: {error}") from error
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


async def post(url: URL, form: Mapping[str, str], allowed_hosts: Sequence[str]) -> int:
    """Post a form, and return the answer's status. A redirect is not followed.

    Raises `ToolError` if nothing was sent, and `OutcomeUnknown` if no answer came. Their messages
    hold none of a stranger's words.
    """
    try:
        async with (
            asyncio.timeout(SECONDS),
            await _session(url, _is_allowed(url, allowed_hosts)) as session,
            session.post(url, data=form, allow_redirects=False) as response,
        ):
            return response.status
    except ToolError as error:
        raise ToolError("Its server has a private address, which may not be used.") from error
    except (aiohttp.ClientConnectorError, socket.gaierror, ValueError) as error:
        raise ToolError("Its server cannot be reached safely.") from error
    except (aiohttp.ClientError, OSError) as error:
        raise OutcomeUnknown("Its server did not answer.") from error


def _is_allowed(url: URL, allowed_hosts: Sequence[str]) -> bool:
    return private_hosts.is_listed(url.host or "", url.port, allowed_hosts)


async def _session(url: URL, allowed: bool) -> aiohttp.ClientSession:
    """Make an HTTP session that refuses private addresses, unless the host is `allowed`."""
    proxy, host = proxy_for(url), url.raw_host or ""
    needs_lookup = not allowed and (proxy or private_hosts.may_be_public_name(host))
    found = await private_hosts.look_up(host) if needs_lookup else []
    may_use = await private_hosts.rule_for(host, found)

    def check(address: str) -> None:
        if not (allowed or may_use(address)):
            raise ToolError(f"{url.host} is a private address, which may not be read.")

    def checked_socket(info: Any) -> socket.socket:
        # Check the address that is being connected to, since a second lookup could give another.
        check(info[4][0])
        return socket.socket(*info[:3])

    if not proxy:
        return new_session(None, socket_factory=checked_socket)
    for address in found:
        check(address)
    return new_session(proxy)


async def _read(url: URL, response: aiohttp.ClientResponse) -> Page:
    if not response.ok:
        raise ToolError(f"The server answered {response.status}.")
    content = await read_at_most(response, LARGEST)
    return Page(str(url), response.content_type, response.charset, content)
