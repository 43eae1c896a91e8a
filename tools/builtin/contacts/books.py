"""The two places where contacts can be kept."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Protocol

from storage import Db, Store, contacts
from storage.contacts import Contact
from tools import Result, ToolError
from tools.builtin.accounts.dav import ADDRESS_BOOKS, Collection, Dav
from tools.builtin.contacts import vcards

MOST_KEPT = 2000
WANTED = ("VERSION", "FN", "N", "ORG", "EMAIL", "TEL")  # Photos would be most of the answer.


class Book(Protocol):
    async def near(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        """At least all the contacts that have every folded word of one of the searches."""

    async def add(self, new: Sequence[Contact]) -> Result: ...


class OwnBook:
    """In Sayso's store."""

    async def near(self, store: Store, searches: Sequence[Sequence[str]]) -> list[Contact]:
        return await store.read(contacts.everybody)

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
        books = await self._dav.collections(ADDRESS_BOOKS)
        cards = [one for book in books for one in await self._dav.unless_changed(book, self._cards)]
        return await asyncio.to_thread(list, vcards.read(vcards.holding(cards, searches)))

    async def _cards(self, book: Collection) -> list[vcards.Folded]:
        items = await self._dav.report(book, only=WANTED)
        return await asyncio.to_thread(list, (vcards.folded(item.text) for item in items))

    async def add(self, new: Sequence[Contact]) -> Result:
        books = [book for book in await self._dav.collections(ADDRESS_BOOKS) if book.writable]
        if not books:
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
