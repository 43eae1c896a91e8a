"""Checks that a connection to a mailbox, calendar or address book works, and changes nothing."""

from bot.settings import Settings
from tools import ToolError
from tools.connections import smtp
from tools.connections.dav.client import ADDRESS_BOOKS, CALENDARS, Collection, Dav, Kind
from tools.connections.graph import account
from tools.connections.imap.mailbox import check as check_mailbox
from tools.connections.login import Login
from tools.connections.providers import Service
from tools.support.http import Http

TITLES = {
    Service.IMAP: "Mailbox",
    Service.SMTP: "Mail",
    Service.CALDAV: "Calendar",
    Service.CARDDAV: "Contacts",
    Service.GRAPH: "Microsoft Graph",
}


def configured(settings: Settings) -> dict[Service, str]:
    """Return the URL of each service that is set up."""
    urls = {service: getattr(settings, f"{service.name.lower()}_url") for service in TITLES}
    return {service: url for service, url in urls.items() if url}


async def check(login: Login, http: Http) -> str:
    """Log in to a service and describe what was found. Raises `ToolError`."""
    match Service(login.setting):
        case Service.IMAP:
            return await check_mailbox(login)
        case Service.SMTP:
            async with smtp.connected(login):
                return "Connected and logged in. Nothing was sent."
        case Service.CALDAV:
            calendars = await _collections(Dav(login, http), CALENDARS, "calendar")
            return f"Logged in. It has {', '.join(repr(one.name) for one in calendars)}."
        case Service.CARDDAV:
            return await _count_contacts(Dav(login, http))
        case Service.GRAPH:
            return await account.check(login, http)


async def _collections(server: Dav, kind: Kind, noun: str) -> list[Collection]:
    if not (found := await server.collections(kind)):
        raise ToolError(f"The login works, but the account has no {noun}. Make one first.")
    return found


async def _count_contacts(server: Dav) -> str:
    """Count the cards with the query that a search uses, since listing the books proves little."""
    counts = []
    for book in await _collections(server, ADDRESS_BOOKS, "address book"):
        cards = await server.report(book, only=("VERSION", "FN"))
        if not cards and any(name.endswith(".vcf") for name in await server.names(book)):
            raise ToolError(f"{book.name!r} has contacts, but the server's search finds none.")
        counts.append(f"{book.name!r} ({len(cards)} contact{'' if len(cards) == 1 else 's'})")
    return f"Logged in. It has {', '.join(counts)}."
