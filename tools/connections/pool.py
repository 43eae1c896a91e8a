"""Opens the connection that a call uses, and keeps it for the next call."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from storage import Store, connections
from storage.connections import Connection
from storage.ids import ConnectionId
from storage.values import Capability
from tools.connections import oauth
from tools.connections.address_book import AddressBook
from tools.connections.addresses import bare_address
from tools.connections.calendar import Calendar
from tools.connections.correspondents import Correspondents
from tools.connections.dav.address_book import DavAddressBook
from tools.connections.dav.calendar import DavCalendar
from tools.connections.graph.address_book import GraphAddressBook
from tools.connections.graph.calendar import GraphCalendar
from tools.connections.graph.client import Graph
from tools.connections.graph.mailbox import GraphMailbox
from tools.connections.graph.sender import GraphSender
from tools.connections.graph.setting import GRAPH, mailbox_of
from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.login import Login
from tools.connections.mailbox import Mailbox, MailSender
from tools.connections.smtp import SmtpSender
from tools.connections.stored_logins import DISCONNECTED, RefusalRecord, StoredLogins, TellOwner
from tools.connections.vault import Vault
from tools.interface import Context, ToolError
from tools.support.http import Http
from tools.support.private_hosts import HostGuard

IDLE_SECONDS = 900.0  # Longer than any call may take, so that none loses its connection.
SWEEP_SECONDS = 30.0

CAPABILITIES = {
    "SAYSO_IMAP_URL": [Capability.MAILBOX],
    "SAYSO_SMTP_URL": [Capability.SENDER],
    "SAYSO_CALDAV_URL": [Capability.CALENDAR],
    "SAYSO_CARDDAV_URL": [Capability.ADDRESS_BOOK],
    GRAPH: [Capability.MAILBOX, Capability.SENDER, Capability.CALENDAR, Capability.ADDRESS_BOOK],
}


def capabilities_of(settings: Mapping[str, str]) -> list[Capability]:
    """What a connection with these settings can do."""
    return [one for name, given in CAPABILITIES.items() if name in settings for one in given]


@dataclass(frozen=True)
class Backends:
    """One connection's back ends. Making them contacts no server."""

    id: ConnectionId | None  # None for `main`.
    sender_line: str  # The From line of its mail, which may have a name before the address.
    mailbox: Mailbox | None
    sender: MailSender | None
    calendar: Calendar | None
    address_book: AddressBook | None

    @property
    def address(self) -> str:
        return self.sender_line and bare_address(self.sender_line)

    @cached_property
    def correspondents(self) -> Correspondents:
        return Correspondents(self.mailbox, self.address_book)

    def close(self) -> None:
        """Hang up. Only a mailbox keeps sockets of its own between calls."""
        self.correspondents.close()
        if self.mailbox:
            self.mailbox.close()


def backends_for(
    id: ConnectionId | None,
    settings: Mapping[str, str],
    http: Http,
    login_for: Callable[[str, str], Login],
) -> Backends:
    """Make the back ends that these settings name. `login_for` takes a setting's name and URL.

    Each `Login` says whether its host is trusted, or under the guard against private addresses.
    """
    logins = {name: login_for(name, url) for name, url in settings.items() if name in CAPABILITIES}
    sender_line = settings.get("SAYSO_MAIL_FROM", "")
    if login := logins.get(GRAPH):
        return _graph_backends(id, sender_line or mailbox_of(login.url), Graph(login, http))
    imap, smtp = logins.get("SAYSO_IMAP_URL"), logins.get("SAYSO_SMTP_URL")
    caldav, carddav = logins.get("SAYSO_CALDAV_URL"), logins.get("SAYSO_CARDDAV_URL")
    address = sender_line and bare_address(sender_line)
    mailbox = ImapMailbox(imap) if imap else None
    sender = SmtpSender(smtp, mailbox) if smtp else None
    calendar = DavCalendar(caldav, http, sender, address) if caldav else None
    address_book = DavAddressBook(carddav, http) if carddav else None
    return Backends(id, sender_line, mailbox, sender, calendar, address_book)


def _graph_backends(id: ConnectionId | None, sender_line: str, graph: Graph) -> Backends:
    """Make a Microsoft account's back ends. They share one `Graph`, and so its rate limits."""
    mailbox = GraphMailbox(graph)
    sender = GraphSender(graph)

    calendar = GraphCalendar(graph, mailbox_of(graph.login.url))

    address_book = GraphAddressBook(graph)
    return Backends(id, sender_line, mailbox, sender, calendar, address_book)


@dataclass
class _Entry:
    backends: Backends
    used_at: float = 0.0  # By the monotonic clock.


class Pool:
    """It holds no rights: the caller has checked that the connection may be used.

    A person's back ends report refused logins by themselves. The owner is told once, and the caller
    gets a `LoginRefused` that anybody may read.
    """

    def __init__(
        self, main: Backends, vault: Vault, http: Http, guard: HostGuard | None = None
    ) -> None:
        self.main, self.vault, self._http = main, vault, http
        self.guard = guard or HostGuard()  # For the servers that members have named.
        self._tell_owner: TellOwner = lambda db, row: None
        # The key has the row's version, so a call that is under way can finish with its old login.
        self._open: dict[tuple[ConnectionId, int], _Entry] = {}

    @contextlib.asynccontextmanager
    async def running(self, store: Store, tell_owner: TellOwner) -> AsyncIterator[None]:
        """Close idle back ends during the `with` block, and all of them after it."""

        async def sweep() -> None:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                await self.close_idle(store)

        self._tell_owner = tell_owner
        sweeping = asyncio.create_task(sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            while self._open:
                self._open.popitem()[1].backends.close()
            await oauth.finish_refreshes()

    async def of(self, context: Context) -> Backends:
        """The back ends of the connection that a call uses."""
        return await self.open(context.store, context.connection_id)

    async def open(self, store: Store, id: ConnectionId | None) -> Backends:
        """Raises `ToolError` if the connection is gone, or its secrets cannot be read.

        Work that outlasts `IDLE_SECONDS` must call it again now and then, as the watcher does.
        """
        if id is None:
            return self.main
        if not (row := await store.read(connections.get, id)):
            raise ToolError(DISCONNECTED)
        if not (entry := self._open.get((id, row.version))):
            settings, login_for = self.logins_of(store, row)
            entry = _Entry(backends_for(id, settings, self._http, login_for))
            self._open[id, row.version] = entry
        entry.used_at = time.monotonic()
        return entry.backends

    def logins_of(
        self, store: Store, row: Connection
    ) -> tuple[Mapping[str, str], Callable[[str, str], Login]]:
        """Return a row's settings, and what makes a login of each. Refusals are recorded."""
        logins = StoredLogins(store, self.vault, self._http, row, self.guard)
        record = RefusalRecord(store, self.vault, row, self._tell_owner)
        return logins.settings, partial(logins.login_for, observer=record)

    async def close_idle(self, store: Store) -> None:
        """Close and drop the back ends that nobody has used for a while, or whose row is gone."""
        for (id, version), entry in list(self._open.items()):
            is_gone = not await store.read(connections.get, id)
            is_idle = time.monotonic() - entry.used_at >= IDLE_SECONDS
            if is_gone or is_idle:
                self._open.pop((id, version), None)
                entry.backends.close()
