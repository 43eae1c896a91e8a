"""Finds out whom a connection's owner has written to, and which domains they know.

A card waits for these answers, so each lookup is bounded and cached. One that takes too long goes
on in the background, and serves the next card.
"""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from tools.connections.address_book import AddressBook
from tools.connections.mailbox import Mailbox
from tools.documents.mail import Mail
from tools.interface import ToolError

log = logging.getLogger(__name__)

WAIT_SECONDS = 4.0  # How long a caller waits for one lookup.
LOOKUP_SECONDS = 120.0  # How long a lookup may go on in the background.
FOUND_SECONDS = 600.0  # How long an answer is kept.
NOT_FOUND_SECONDS = 60.0  # The same for an empty answer, or a failure.
MOST_CACHED = 1000
AT_ONCE = 2  # How many searches for an address run together, so that the tools get their turn.
MOST_CANDIDATES = 25  # How many of the latest mails to one address are examined.
MOST_FOR_DOMAINS = 1000  # Known domains are taken from so many of the latest sent mails.
BEGINNING = 65_536  # How many bytes of a mail are searched for an answer to an invitation.

# Sayso puts one of these in the Message-ID of each mail. It is the only header of ours that every
# service shows in Sent.
VOUCHING_MARK, NOT_VOUCHING_MARK = "v.sayso", "n.sayso"
_ROUTINE_SUBJECT = re.compile(
    r"(?i)unsubscribe|(accepted|declined|tentative(ly accepted)?|automatic reply|read):"
)
_ROUTINE_CONTENT = re.compile(rb'(?i)method[=:]"?(reply|counter)\b')


def vouches(mail: Mail) -> bool:
    """Tell by its headers whether a sent mail shows that its author trusts the recipients."""
    if f".{VOUCHING_MARK}@" in mail.message_id:
        return True
    # A reply of Sayso's from before the marks may have been a polite "No." to a stranger.
    is_sayso_reply = ".sayso@" in mail.message_id and mail.header("In-Reply-To")
    return not (
        f".{NOT_VOUCHING_MARK}@" in mail.message_id
        or is_sayso_reply
        or not re.match(r"(?i)no\b|$", mail.header("Auto-Submitted"))
        or mail.header("Precedence").lower() in ("auto_reply", "bulk", "junk")
        or mail.header("X-Autoreply")
        or mail.header("Content-Type").lower().startswith(("multipart/report", "text/calendar"))
        or _ROUTINE_SUBJECT.match(mail.subject)
        or "unsubscribe" in mail.header("To").lower()
    )


def normalized(address: str) -> str:
    """Spell an address or a domain in lower case, with the domain in ASCII."""
    user, at, domain = address.lower().rpartition("@")
    with contextlib.suppress(UnicodeError):
        domain = domain.encode("idna").decode()
    return user + at + domain


def domains_of(addresses: Iterable[str]) -> set[str]:
    return {normalized(one).rpartition("@")[2] for one in addresses if "@" in one}


async def domains_in(book: AddressBook) -> set[str]:
    """List the domains of the contacts that a person has saved."""
    everybody = await book.search([[]], saved_only=True)
    return domains_of(address for contact in everybody for address in contact.emails)


def _recipients(mail: Mail) -> set[str]:
    return {normalized(one) for name in ("To", "Cc", "Bcc") for _, one in mail.addresses(name)}


class _Lookup(NamedTuple):
    task: asyncio.Task[set[str] | None]
    began_at: float  # By the monotonic clock.

    @property
    def is_stale(self) -> bool:
        if not self.task.done():
            return False
        lifetime = FOUND_SECONDS if self.task.result() else NOT_FOUND_SECONDS
        return time.monotonic() - self.began_at >= lifetime


class Correspondents:
    """The people and domains that one connection knows. A failing server raises nothing here."""

    def __init__(self, mailbox: Mailbox | None, address_book: AddressBook | None) -> None:
        self._mailbox, self._address_book = mailbox, address_book
        self._lookups: dict[str, _Lookup] = {}
        self._searches = asyncio.Semaphore(AT_ONCE)

    async def has_written_to(self, address: str) -> bool | None:
        """Tell whether Sent has a mail that vouches for an address. None if that is not known."""
        if not (mailbox := self._mailbox):
            return False
        address = normalized(address)

        async def search() -> set[str]:
            async with self._searches:
                candidates = await mailbox.sent(MOST_CANDIDATES, to=address)
            for mail in candidates:
                if address in _recipients(mail.headers) and vouches(mail.headers):
                    # Only its content shows an invitation's answer in any language.
                    raw = (await mailbox.contents([mail], BEGINNING)).get(mail.id)
                    if raw and vouches(Mail(raw)) and not _ROUTINE_CONTENT.search(raw):
                        return {address}
            return set()

        found = await self._cached(f"to {address}", search)
        return None if found is None else bool(found)

    async def sent_domains(self) -> set[str]:
        """List the domains that the latest sent mails vouch for."""
        if not (mailbox := self._mailbox):
            return set()

        async def search() -> set[str]:
            mails = (mail.headers for mail in await mailbox.sent(MOST_FOR_DOMAINS))
            addresses = (one for mail in mails if vouches(mail) for one in _recipients(mail))
            return await asyncio.to_thread(domains_of, addresses)

        return await self._cached("sent domains", search) or set()

    async def contact_domains(self) -> set[str]:
        """List the domains in the connection's address book."""
        if not (book := self._address_book):
            return set()
        return await self._cached("contact domains", lambda: domains_in(book)) or set()

    def close(self) -> None:
        while self._lookups:
            self._lookups.popitem()[1].task.cancel()

    async def _cached(self, key: str, search: Callable[[], Awaitable[set[str]]]) -> set[str] | None:
        lookup = self._lookups.get(key)
        if not lookup or lookup.is_stale:
            self._lookups.pop(key, None)
            if len(self._lookups) >= MOST_CACHED:
                self._lookups.pop(next(iter(self._lookups))).task.cancel()
            lookup = _Lookup(asyncio.create_task(_attempt(search)), time.monotonic())
            self._lookups[key] = lookup
        # A lookup that has used up its time holds up no second card.
        if not lookup.task.done():
            seconds_left = lookup.began_at + WAIT_SECONDS - time.monotonic()
            await asyncio.wait([lookup.task], timeout=max(seconds_left, 0))
        return lookup.task.result() if lookup.task.done() and not lookup.task.cancelled() else None


async def _attempt(search: Callable[[], Awaitable[set[str]]]) -> set[str] | None:
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            return await search()
    except (ToolError, TimeoutError) as error:
        log.warning("Known correspondents could not be looked up: %s", type(error).__name__)
    except Exception:
        log.exception("Known correspondents could not be looked up.")
    return None
