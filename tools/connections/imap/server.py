"""Keeps all the logins on one IMAP server, together, under that server's limit.

Dovecot as it is installed serves 100 TLS connections, and people's own mail programs need some of
them. The limits here add up to 80. Nothing is shared between two servers, so a dead one holds up
no other.
"""

import asyncio
import contextlib
import imaplib
import socket
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from yarl import URL

from tools.connections.imap.client import Client

MOST_WAITING = 50  # Connections that wait for new mail. Further mailboxes are polled.
MOST_WORKING = 10  # Jobs at once for tools, and as many again for watches.
MOST_SPARE = 10  # Open connections that nobody is using.
SPARE_SECONDS = 60.0  # How long such a connection stays open.
SLOW_SECONDS = 5.0  # A job that takes longer lets the next one start.
# These services limit each login, but not how many logins come from one address.
LARGE_SERVICES = ("imap.gmail.com", "outlook.office365.com")
FAILURES = (imaplib.IMAP4.error, OSError)  # What the client raises about a server.


class Gate:
    """Lets a few jobs run at once. A slow one stops counting, as only its mailbox may be stuck."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MOST_WORKING)

    @contextlib.asynccontextmanager
    async def entered(self) -> AsyncIterator[None]:
        await self._slots.acquire()
        with contextlib.ExitStack() as slot:  # It releases once, however often it is closed.
            slot.callback(self._slots.release)
            slot.callback(asyncio.get_running_loop().call_later(SLOW_SECONDS, slot.close).cancel)
            yield


class _Spare(NamedTuple):
    owner: object
    expiry: asyncio.TimerHandle


class Server:
    """What the logins on one host and port have in common."""

    def __init__(self, host: str) -> None:
        self.for_tools = Gate()
        self.for_watches = Gate()
        self._is_large = host in LARGE_SERVICES
        self._waiting = 0
        self._spares: dict[Client, _Spare] = {}  # The oldest comes first.

    @contextlib.contextmanager
    def place_to_wait(self) -> Iterator[bool]:
        """Yield whether one more connection may stay open to wait for mail."""
        if self._waiting >= MOST_WAITING and not self._is_large:
            yield False
            return
        self._waiting += 1
        try:
            yield True
        finally:
            self._waiting -= 1

    def keep(self, client: Client, owner: object) -> None:
        """Keep a connection open for a while, for its owner's next job."""
        expiry = asyncio.get_running_loop().call_later(SPARE_SECONDS, self._drop, client)
        self._spares[client] = _Spare(owner, expiry)
        if len(self._spares) > MOST_SPARE and not self._is_large:
            self._drop(next(iter(self._spares)))

    def take(self, owner: object) -> Client | None:
        """Hand back the connection that was last kept for this owner, if it is still open."""
        for client, spare in reversed(list(self._spares.items())):
            if spare.owner is owner:
                self._spares.pop(client).expiry.cancel()
                return client
        return None

    def drop_all(self, owner: object) -> None:
        while client := self.take(owner):
            hang_up(client)

    def drop_others(self, owner: object) -> None:
        """Close everybody else's spare connections, to make room for this owner."""
        for client, spare in list(self._spares.items()):
            if spare.owner is not owner:
                self._drop(client)

    def _drop(self, client: Client) -> None:
        if spare := self._spares.pop(client, None):
            spare.expiry.cancel()
            hang_up(client)


_servers: weakref.WeakValueDictionary[tuple[str, int], Server] = weakref.WeakValueDictionary()


def server_at(url: URL) -> Server:
    host = url.host or ""
    port = url.explicit_port or (993 if url.scheme == "imaps" else 143)
    return _servers.setdefault((host, port), Server(host))


def interrupt(client: Client) -> None:
    """Make whatever is reading from a connection fail at once."""
    with contextlib.suppress(OSError):
        client.socket().shutdown(socket.SHUT_RDWR)


def hang_up(client: Client) -> None:
    """Close a connection without waiting for the server."""
    interrupt(client)  # Closing alone would wait for a thread that is still reading.
    with contextlib.suppress(*FAILURES):
        client.shutdown()
