"""Tells public addresses from private ones, for hosts that the operator has not named."""

import asyncio
import errno
import ipaddress
import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from yarl import URL

from tools.interface import ToolError

# These carry an IPv4 address in their last 32 bits, and may be routed to it.
IPV4_IN_IPV6 = [ipaddress.ip_network(net) for net in ("::ffff:0:0/96", "64:ff9b::/96", "::/96")]
# A "fake IP" proxy answers every lookup with an address from here, and connects by name itself.
FAKE_IPS = ipaddress.ip_network("198.18.0.0/15")
# This name is looked up, never fetched, to tell such a proxy from a real network in that range.
PUBLIC_NAME = "example.com"
PRIVATE_DOMAINS = {"arpa", "corp", "home", "internal", "intranet", "lan", "local", "localdomain"}
PRIVATE_DOMAINS |= {"localhost", "private"}
DEFAULT_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465, "http": 80, "https": 443}
CONNECT_SECONDS = 10  # For each of a host's addresses.


class PrivateHost(ToolError):
    """It names no host, since its reader may be somebody with whom a connection is shared."""

    def __init__(self) -> None:
        super().__init__(
            "The server has a private address, which a member's connection may not use. "
            "An admin can allow it with SAYSO_CONNECT_ALLOW."
        )


class Endpoint(NamedTuple):
    """The part of a server's URL that says where a connection goes."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: URL) -> "Endpoint":
        return cls(url.scheme, url.raw_host or "", url.explicit_port or DEFAULT_PORTS[url.scheme])


@dataclass(frozen=True)
class HostGuard:
    """Keeps the hosts that a member names, or that their servers point to, on the internet."""

    allowed: tuple[str, ...] = ()  # Hosts, `host:port`s and globs that may be private.
    operators: frozenset[Endpoint] = frozenset()  # The very servers that the operator has named.

    @classmethod
    def allowing(cls, hosts: Iterable[str], urls: Iterable[str]) -> "HostGuard":
        return cls(tuple(hosts), frozenset(Endpoint.of(URL(url)) for url in urls))

    def exempts(self, url: URL) -> bool:
        endpoint = Endpoint.of(url)
        return endpoint in self.operators or is_listed(url.host or "", endpoint.port, self.allowed)

    async def addresses(self, url: URL) -> list[str]:
        """Look a server up. Raises `PrivateHost` if any of its addresses may not be used."""
        host = url.raw_host or ""
        try:
            found = await look_up(host)
        except UnicodeError:
            raise OSError(errno.EINVAL, "That is no host name") from None
        if not self.exempts(url) and not all(map(await rule_for(host, found), found)):
            raise PrivateHost
        return found

    async def connect(self, url: URL) -> socket.socket:
        """Open a socket to an address that was checked, since a second lookup could give another.

        Raises `PrivateHost` or `OSError`.
        """
        loop, port = asyncio.get_running_loop(), Endpoint.of(url).port
        failure = OSError("It has no address.")
        for address in await self.addresses(url):
            try:
                return await _connected(loop, address, port)
            except TimeoutError:
                failure = TimeoutError("It did not answer in time.")
            except OSError as error:
                failure = error
        raise failure


async def _connected(loop: asyncio.AbstractEventLoop, address: str, port: int) -> socket.socket:
    opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        opened.setblocking(False)
        async with asyncio.timeout(CONNECT_SECONDS):
            await loop.sock_connect(opened, (address, port))
    except BaseException:
        opened.close()
        raise
    return opened


def is_public(text: str) -> bool:
    """Whether an address is on the public internet."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in carrier for carrier in IPV4_IN_IPV6):
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        elif address.sixtofour or address.teredo or address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def is_listed(host: str, port: int | None, allowed: Sequence[str]) -> bool:
    """Whether a server is among the hosts, `host:port`s and globs of a setting."""
    return any(fnmatchcase(name, one) for name in (host, f"{host}:{port}") for one in allowed)


async def rule_for(host: str, found: Sequence[str]) -> Callable[[str], bool]:
    """Return the test that this host's addresses must pass. `found` is what a lookup gave."""
    is_faked = (
        may_be_public_name(host) and any(map(_is_fake_ip, found)) and await _has_fake_ip_proxy()
    )
    return lambda address: is_public(address) or (is_faked and _is_fake_ip(address))


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None)
    return list(dict.fromkeys(str(info[4][0]) for info in found))


def may_be_public_name(host: str) -> bool:
    """Whether a host is a domain name that could be public.

    IP addresses, single-word names and names such as printer.local are not.
    """
    rest, _dot, top = host.rstrip(".").rpartition(".")
    return bool(rest) and top[:1].isalpha() and top not in PRIVATE_DOMAINS


def _is_fake_ip(address: str) -> bool:
    return ipaddress.ip_address(address) in FAKE_IPS


async def _has_fake_ip_proxy() -> bool:
    """Whether even a well-known public name resolves to a fake address."""
    try:
        return any(map(_is_fake_ip, await look_up(PUBLIC_NAME)))
    except OSError:
        return False
