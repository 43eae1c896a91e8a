"""Opens the connection that a call uses, and keeps it for the next call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from yarl import URL

from storage import Store, connections
from storage.ids import ConnectionId
from storage.values import Capability
from tools.connections.address_book import AddressBook
from tools.connections.addresses import bare_address
from tools.connections.calendar import Calendar
from tools.connections.dav.address_book import DavAddressBook
from tools.connections.dav.calendar import DavCalendar
from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.login import Login
from tools.connections.mailbox import Mailbox, MailSender
from tools.connections.smtp import SmtpSender
from tools.connections.vault import Vault
from tools.interface import Context, ToolError
from tools.support.http import Http

CAPABILITIES = {
    "SAYSO_IMAP_URL": Capability.MAILBOX,
    "SAYSO_SMTP_URL": Capability.SENDER,
    "SAYSO_CALDAV_URL": Capability.CALENDAR,
    "SAYSO_CARDDAV_URL": Capability.ADDRESS_BOOK,
}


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


def backends_for(
    id: ConnectionId | None,
    settings: Mapping[str, str],
    http: Http,
    login_for: Callable[[str, str], Login],
) -> Backends:
    """Make the back ends that these settings name. `login_for` takes a setting's name and URL."""
    logins = {
        CAPABILITIES[k]: login_for(k, url) for k, url in settings.items() if k in CAPABILITIES
    }
    imap, smtp = logins.get(Capability.MAILBOX), logins.get(Capability.SENDER)
    caldav, carddav = logins.get(Capability.CALENDAR), logins.get(Capability.ADDRESS_BOOK)
    sender_line = settings.get("SAYSO_MAIL_FROM", "")
    address = sender_line and bare_address(sender_line)
    mailbox = ImapMailbox(imap) if imap else None
    sender = SmtpSender(smtp, mailbox) if smtp else None
    calendar = DavCalendar(caldav, http, sender, address) if caldav else None
    address_book = DavAddressBook(carddav, http) if carddav else None
    return Backends(id, sender_line, mailbox, sender, calendar, address_book)


class Pool:
    """It holds no rights: the caller has checked that the connection may be used."""

    def __init__(self, main: Backends, vault: Vault, http: Http) -> None:
        self.main, self.vault, self._http = main, vault, http
        self._open: dict[ConnectionId, tuple[int, Backends]] = {}  # Each with its row's version.

    async def of(self, context: Context) -> Backends:
        """The back ends of the connection that a call uses."""
        return await self.open(context.store, context.connection.id if context.connection else None)

    async def open(self, store: Store, id: ConnectionId | None) -> Backends:
        """Raises `ToolError` if the connection is gone, or its secrets cannot be read."""
        if id is None:
            return self.main
        if not (row := await store.read(connections.get, id)):
            raise ToolError("That connection has been disconnected.")
        if id not in self._open or self._open[id][0] != row.version:
            settings = self.vault.open(row.secret, row.brought_by).settings
            made = backends_for(id, settings, self._http, lambda name, url: Login(name, URL(url)))
            self._open[id] = row.version, made
        return self._open[id][1]
