"""The two places where contacts can be kept."""

import asyncio
import re
import uuid
from collections.abc import Sequence
from typing import Protocol

from storage import Db, Store, contacts
from storage.contacts import Contact
from tools import Result, ToolError
from tools.builtin.contacts import vcards
from tools.connections.dav import ADDRESS_BOOKS, Collection, Dav

MOST_KEPT = 2000
WANTED = ("VERSION", "FN", "N", "ORG", "EMAIL", "TEL")  # Photos would be most of the answer.
# How servers name the book that an account starts with, in its path or to people.
MAIN_NAMES = {"contacts", "default", "card", "addressbook", "address book", "personal"}
# How servers and mail programs mark a book that they fill by themselves.
AUTOMATIC = re.compile(r"collected|recent|suggested|generated|automatic|senders|other.?contacts")


class Book(Protocol):
    async def near(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        """At least all the contacts that have every folded word of one of the searches."""

    async def saved(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        """Like `near`, but only those that a person is known to have saved."""

    async def add(self, new: Sequence[Contact]) -> Result: ...


class OwnBook:
    """In Sayso's store."""

    async def near(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        return await store.read(contacts.everybody)

    async def saved(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        return await self.near(store, searches)

    async def add(self, new: Sequence[Contact]) -> Result:
        def keep(db: Db) -> Result:
            if len(contacts.everybody(db)) + len(new) > MOST_KEPT:
                raise ToolError(f"The address book holds at most {MOST_KEPT} contacts.")
            for contact in new:
                contacts.add(db, contact)
            return Result(f"Added: {len(new)}.")

        return Result(commit=keep)


class ServerBook:
    """On a CardDAV server. Servers do not set accents aside, so the matching is done here."""

    def __init__(self, dav: Dav) -> None:
        self._dav = dav

    async def near(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        return await self._search(await self._dav.collections(ADDRESS_BOOKS), searches)

    async def saved(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        # Any other book may collect senders, under a name that we do not know.
        books = main_books(await self._dav.collections(ADDRESS_BOOKS))
        return await self._search(books, searches) if len(books) == 1 else []

    async def _search(
        self, books: Sequence[Collection], searches: Sequence[Sequence[str]]
    ) -> list[Contact]:
        cards = [one for book in books for one in await self._dav.unless_changed(book, self._cards)]
        return await asyncio.to_thread(list, vcards.read(vcards.holding(cards, searches)))

    async def _cards(self, book: Collection) -> list[vcards.Folded]:
        items = await self._dav.report(book, only=WANTED)
        return await asyncio.to_thread(list, (vcards.folded(item.text) for item in items))

    async def add(self, new: Sequence[Contact]) -> Result:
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
                return Result(f"Only the first {done} of {len(new)} were added. {error}")
        return Result(f"Added to {books[0].name}: {len(new)}.")


def main_books(books: Sequence[Collection]) -> list[Collection]:
    """The account's main address book, or several if nothing tells which of them it is."""

    def names(book: Collection) -> tuple[str, str]:
        return book.url.path.rstrip("/").rpartition("/")[2].lower(), book.name.lower()

    def rank(book: Collection) -> tuple[bool, ...]:
        return book.writable, *(name in MAIN_NAMES for name in names(book))

    by_hand = [book for book in books if not any(map(AUTOMATIC.search, names(book)))]
    best = max(map(rank, by_hand), default=None)
    return [book for book in by_hand if rank(book) == best]
