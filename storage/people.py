"""Who is who."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import bindparam, case, delete, exists, insert, select

from storage.db import Db, columns, upsert
from storage.tables import cards, people, turns

OPERATOR = 0  # Whoever sits at the terminal.
PLACEHOLDERS = (1087968824, 136817688, 777000)  # Telegram's stand-ins for senders that are chats.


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
    language_chosen: bool = False
    zone: str = ""
    role: str | None = None
    listed: str | None = None
    reachable: bool = False
    knocked_at: float | None = None
    moved_to: int | None = None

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


def with_roles(db: Db) -> list[Person]:
    have = people.c.role.is_not(None), people.c.id != OPERATOR
    return db.all(Person, _ALL.where(*have).order_by(people.c.id))


def prune_strangers(db: Db) -> None:
    """A stranger who never got in is forgotten after a day, or with a card after a month."""
    carded = exists().where(cards.c.stranger == people.c.id)
    spoke = exists().where(turns.c.requester == people.c.id)
    old = people.c.knocked_at < db.now - 86400 * case((carded, 30), else_=1)
    db.run(delete(people).where(people.c.role.is_(None), people.c.listed.is_(None), old, ~spoke))


def apply_settings(db: Db, listed: Mapping[int, Role]) -> None:
    """The later word holds: a role given in the chat stays until that id's setting changes."""
    known = {person.id: person for person in db.all(Person, _ALL)}
    listed = {(known[i].moved_to if i in known else None) or i: r for i, r in listed.items()}
    if new := [{"id": i, "role": r, "listed": r} for i, r in listed.items() if i not in known]:
        db.connection.execute(insert(people), new)
    for person in known.values():
        role = listed.get(person.id)
        if role != person.listed:
            stays_blocked = role is None and person.role == Role.BLOCKED
            change(db, person.id, listed=role, role=person.role if stays_blocked else role)
