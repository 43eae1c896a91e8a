"""Sayso's own address book, for an installation that has no server for contacts."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import delete, insert, select

from storage.engine.db import Db
from storage.tables import contacts


class Contact(NamedTuple):
    """A person or a company. Waiting requests store these fields in this order."""

    name: str
    emails: Sequence[str] = ()
    phones: Sequence[str] = ()
    company: str = ""
    nickname: str = ""
    streets: Sequence[str] = []  # Postal addresses, each on one line.
    birthday: str = ""  # Such as 1980-01-31, or --01-31 without a year.
    labels: Mapping[str, str] = {}  # What an email, phone or street is for, such as "work fax".


def everybody(db: Db) -> list[Contact]:
    """List all contacts, the oldest first."""
    found = select(*(contacts.c[name] for name in Contact._fields)).order_by(contacts.c.id)
    return db.all(Contact, found)


def add(db: Db, contact: Contact) -> None:
    db.run(insert(contacts), **contact._asdict())


def remove(db: Db, names: Collection[str]) -> None:
    """Delete every contact that has one of these names."""
    db.run(delete(contacts).where(contacts.c.name.in_(names)))
    db.erased = True
