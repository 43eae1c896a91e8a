"""The `AddressBook` back end for a CardDAV server."""

import asyncio
import re
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from storage.contacts import Contact
from tools.connections import vcards
from tools.connections.address_book import Addition, Query, matching
from tools.connections.dav.client import ADDRESS_BOOKS, Collection, Dav, Item, Listed
from tools.connections.dav.transport import LARGEST_REPLY
from tools.connections.login import Login
from tools.interface import ToolError
from tools.support.http import Http

WANTED = ("VERSION", *vcards.PROPERTIES)  # Some servers send the photos all the same.
BATCH_BYTES = LARGEST_REPLY // 3  # How much is asked for at a time.
ASSUMED_BYTES = 100_000  # A card whose size is not told may have a photo.
# What servers call a user's first address book, in its path or its display name.
MAIN_NAMES = {"contacts", "default", "card", "addressbook", "address book", "personal"}
# How servers and mail programs name a book that they fill automatically.
AUTOMATIC = re.compile(r"collected|recent|suggested|generated|automatic|senders|other.?contacts")


class _Card(NamedTuple):
    """What one version of a file holds."""

    etag: str
    contacts: list[Contact]


class DavAddressBook:
    """The address books that one login has on a CardDAV server.

    A server's own search does not ignore accents, so the cards are cached and searched here.
    """

    def __init__(self, login: Login, http: Http) -> None:
        self.identity = login.identity
        self._dav = Dav(login, http)
        self._read: dict[str, dict[str, _Card]] = {}  # By the book's URL, then the file's name.

    async def search(self, queries: Sequence[Query], *, saved_only: bool = False) -> list[Contact]:
        books = await self._dav.collections(ADDRESS_BOOKS)
        if saved_only:
            # Any book but the main one may collect senders, under a name that we do not know.
            books = main_books(books)
            if len(books) != 1:
                return []
        cards = [one for book in books for one in await self._dav.unless_changed(book, self._cards)]
        return await asyncio.to_thread(matching, cards, queries)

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

    async def _cards(self, book: Collection) -> list[Contact]:
        """Read a book. A large one comes in batches, and only its changed cards come again."""
        files = await self._dav.listing(book)
        if len(list(_batches(files))) <= 1:
            cards = await asyncio.to_thread(_parsed, await self._dav.report(book, only=WANTED))
        else:
            known = self._read.setdefault(str(book.url), {})
            etags = {name: card.etag for name, card in known.items() if card.etag}
            for batch in _batches([one for one in files if etags.get(one.url.name) != one.etag]):
                items = await self._dav.get_many(book, batch, only=WANTED)
                known |= await asyncio.to_thread(_parsed, items)
            cards = {one.url.name: known[one.url.name] for one in files if one.url.name in known}
            self._read[str(book.url)] = dict(cards)
        return [contact for card in cards.values() for contact in card.contacts]


def _batches(files: Sequence[Listed]) -> Iterator[list[Listed]]:
    batch: list[Listed] = []
    total = 0
    for file in files:
        size = file.size or ASSUMED_BYTES
        if batch and total + size > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(file)
        total += size
    if batch:
        yield batch


def _parsed(items: Sequence[Item]) -> dict[str, _Card]:
    return {item.name: _Card(item.etag, list(vcards.read([item.text]))) for item in items}


def main_books(books: Sequence[Collection]) -> list[Collection]:
    """Pick the main address book. Return several if nothing tells which of them it is."""

    def names(book: Collection) -> tuple[str, str]:
        return book.url.path.rstrip("/").rpartition("/")[2].lower(), book.name.lower()

    def rank(book: Collection) -> tuple[bool, ...]:
        return book.is_own, book.writable, *(name in MAIN_NAMES for name in names(book))

    by_hand = [book for book in books if not any(map(AUTOMATIC.search, names(book)))]
    best = max(map(rank, by_hand), default=None)
    return [book for book in by_hand if rank(book) == best]
