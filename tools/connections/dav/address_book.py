"""The `AddressBook` back end for a CardDAV server."""

import asyncio
import re
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from storage.contacts import Contact
from tools.connections import vcards
from tools.connections.address_book import Addition, Query, matching
from tools.connections.dav.client import ADDRESS_BOOKS, Collection, Dav, Item
from tools.connections.login import Login
from tools.interface import ToolError
from tools.support.http import Http
from tools.support.text import fold

WANTED = ("VERSION", "FN", "N", "ORG", "EMAIL", "TEL")  # Photos would be most of the answer.
# What servers call a user's first address book, in its path or its display name.
MAIN_NAMES = {"contacts", "default", "card", "addressbook", "address book", "personal"}
# How servers and mail programs name a book that they fill automatically.
AUTOMATIC = re.compile(r"collected|recent|suggested|generated|automatic|senders|other.?contacts")


class _Card(NamedTuple):
    """A vCard that is ready to be searched."""

    text: str
    folded: str


class DavAddressBook:
    """The address books that one login has on a CardDAV server.

    A server's own search does not ignore accents, so the cards are cached and searched here.
    """

    def __init__(self, login: Login, http: Http) -> None:
        self.identity = login.identity
        self._dav = Dav(login, http)

    async def search(self, queries: Sequence[Query], *, saved_only: bool = False) -> list[Contact]:
        books = await self._dav.collections(ADDRESS_BOOKS)
        if saved_only:
            # Any book but the main one may collect senders, under a name that we do not know.
            books = main_books(books)
            if len(books) != 1:
                return []
        cards = [one for book in books for one in await self._dav.unless_changed(book, self._cards)]
        return await asyncio.to_thread(_search, cards, queries)

    async def add(self, new: Sequence[Contact]) -> Addition:
        books = main_books(await self._dav.collections(ADDRESS_BOOKS))
        if not (books and books[0].writable):
            raise ToolError("The account has no address book that can be written to.")
        for done, contact in enumerate(new):
            uid = str(uuid.uuid4())
            try:
                await self._dav.put(books[0], f"{uid}.vcf", vcards.write(contact, uid), None)
            except ToolError as error:
                if not done:
                    raise
                return Addition(done, books[0].name, failure=str(error))
        return Addition(len(new), books[0].name)

    async def _cards(self, book: Collection) -> list[_Card]:
        return await asyncio.to_thread(_searchable, await self._dav.report(book, only=WANTED))


def _searchable(items: Sequence[Item]) -> list[_Card]:
    texts = (vcards.without_pictures(item.text) for item in items)
    return [_Card(text, fold(text)) for text in texts]


def _search(cards: Sequence[_Card], queries: Sequence[Query]) -> list[Contact]:
    # Parsing is slow, so only cards whose raw text has all the words of a query are parsed.
    folded = [[fold(word) for word in query] for query in queries]
    likely = (
        card.text
        for card in cards
        if any(all(word in card.folded for word in query) for query in folded)
    )
    return matching(vcards.read(likely), queries)


def main_books(books: Sequence[Collection]) -> list[Collection]:
    """Pick the main address book. Return several if nothing tells which of them it is."""

    def names(book: Collection) -> tuple[str, str]:
        return book.url.path.rstrip("/").rpartition("/")[2].lower(), book.name.lower()

    def rank(book: Collection) -> tuple[bool, ...]:
        return book.is_own, book.writable, *(name in MAIN_NAMES for name in names(book))

    by_hand = [book for book in books if not any(map(AUTOMATIC.search, names(book)))]
    best = max(map(rank, by_hand), default=None)
    return [book for book in by_hand if rank(book) == best]
