"""The two places where contacts can be kept."""

from collections.abc import Sequence
from typing import Protocol

from storage import Db, Store, contacts
from storage.contacts import Contact
from tools import Result, ToolError
from tools.builtin.accounts.dav import Dav

MOST_KEPT = 2000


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
        raise NotImplementedError

    async def add(self, new: Sequence[Contact]) -> Result:
        raise NotImplementedError
