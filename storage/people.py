"""Who is who."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import bindparam, insert, select

from storage.db import Db, columns, upsert
from storage.tables import people

OPERATOR = 0  # Whoever sits at the terminal.


class Role(StrEnum):
    ADMIN = "admin"
    MEMBER = "member"
    GUEST = "guest"
    STRANGER = "stranger"
    BLOCKED = "blocked"


@dataclass(frozen=True, slots=True)
class Person:
    id: int
    name: str = ""
    language: str = ""
    role: str | None = None
    listed: str | None = None
    reachable: bool = False

    @property
    def label(self) -> str:
        return self.name or str(self.id)


_ALL = select(*columns(people, Person))
_ONE = _ALL.where(people.c.id == bindparam("id"))


def get(db: Db, person_id: int) -> Person:
    return db.first(Person, _ONE, id=person_id) or Person(person_id)


def change(db: Db, person_id: int, /, **changes: Any) -> None:
    upsert(db, people, id=person_id, **changes)


def admins(db: Db) -> list[Person]:
    """The admins on Telegram."""
    are = people.c.role == Role.ADMIN, people.c.id != OPERATOR
    return db.all(Person, _ALL.where(*are).order_by(people.c.id))


def apply_settings(db: Db, listed: Mapping[int, Role]) -> None:
    """The later word holds: a role given in the chat stays until that id's setting changes."""
    known = {person.id: person for person in db.all(Person, _ALL)}
    if new := [{"id": i, "role": r, "listed": r} for i, r in listed.items() if i not in known]:
        db.connection.execute(insert(people), new)
    for person in known.values():
        role = listed.get(person.id)
        if role != person.listed:
            stays_blocked = role is None and person.role == Role.BLOCKED
            change(db, person.id, listed=role, role=person.role if stays_blocked else role)
