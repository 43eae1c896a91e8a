"""The `AddressBook` protocol, and the back end that keeps contacts in Sayso's own store.

tests/connections/test_address_book_contract.py holds every back end to the protocol.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from storage import Db, Store, contacts
from storage.contacts import Contact
from tools.interface import ToolError
from tools.support.text import fold

MOST_STORED = 2000

# Words that must all occur in a contact, each within one of its fields or as a label.
# Case, accents and punctuation do not count.
Query = Sequence[str]


class Addition(NamedTuple):
    """What came of adding contacts."""

    added: int  # How many were added, counted from the first.
    book: str = ""  # The name of the book that they went into, if it has one.
    failure: str = ""  # Why the others were not added.
    # Sayso's own book leaves its write to this function, so that the write commits together with
    # the call's outcome. The caller must run it in a transaction. It may raise `ToolError`.
    commit: Callable[[Db], None] | None = None


class AddressBook(Protocol):
    """The contacts of one connection. Every method raises `ToolError` if it fails."""

    @property
    def identity(self) -> str:
        """The server and user that a yes is given for. It holds no password."""

    async def search(self, queries: Sequence[Query], *, saved_only: bool = False) -> list[Contact]:
        """Find the contacts that match at least one of the queries.

        With `saved_only`, find only those that a person is known to have saved. Some services also
        collect the senders of mail, and being collected must not make a stranger trusted.
        """

    async def add(self, new: Sequence[Contact]) -> Addition:
        """Add contacts to the main book, in order. It raises only if none was added."""


class StoredAddressBook:
    """Sayso's own address book, for an installation that has no server for contacts."""

    identity = ""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def search(self, queries: Sequence[Query], *, saved_only: bool = False) -> list[Contact]:
        everybody = await self._store.read(contacts.everybody)
        return await asyncio.to_thread(matching, everybody, queries)

    async def add(self, new: Sequence[Contact]) -> Addition:
        def commit(db: Db) -> None:
            if len(contacts.everybody(db)) + len(new) > MOST_STORED:
                raise ToolError(f"The address book holds at most {MOST_STORED} contacts.")
            for contact in new:
                contacts.add(db, contact)

        return Addition(len(new), commit=commit)


def matching(candidates: Iterable[Contact], queries: Sequence[Query]) -> list[Contact]:
    """Keep the contacts that match a query. Services search differently, so back ends use this."""
    folded = [[fold(word) for word in query] for query in queries]

    def matches(contact: Contact) -> bool:
        names = (contact.name, contact.nickname, contact.company)
        fields = (*names, *contact.emails, *contact.phones, *contact.streets, contact.birthday)
        text = " ".join(map(fold, fields))  # A folded word has no space, so it spans no two fields.
        # Labels count only as whole words, or a search for Mo would find everybody with a mobile.
        labels = {fold(word) for label in contact.labels.values() for word in label.split()}
        return any(all(word in text or word in labels for word in query) for query in folded)

    return list(filter(matches, candidates))
