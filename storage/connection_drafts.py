"""The connection that a person has begun to make in the console. Each has at most one."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, delete, insert, select, update

from storage.engine.db import Db
from storage.ids import PersonId
from storage.tables import connection_drafts as drafts

HOUR = 3600  # How long a draft lasts. Making an app password can take a while.
LOGIN_MINUTES = 10  # How long it lasts once an OAuth login has been started.


class Row(NamedTuple):
    id: int
    secret: bytes  # All that the draft says, encrypted.
    state_hash: str


def put(db: Db, person: PersonId, secret: bytes, state_hash: str = "") -> None:
    """Store a draft in place of the person's earlier one. It gets a new id."""
    remove(db, person)
    ends = db.now + (LOGIN_MINUTES * 60 if state_hash else HOUR)
    db.run(insert(drafts), person_id=person, secret=secret, state_hash=state_hash, expires_at=ends)


def get(db: Db, person: PersonId) -> Row | None:
    columns = (drafts.c[name] for name in Row._fields)
    return db.first(Row, select(*columns).where(_is_open(db, person)))


def spend_state(db: Db, person: PersonId, state_hash: str) -> bool:
    """End this person's OAuth login, and return whether it was under way with this state."""
    theirs = update(drafts).where(_is_open(db, person), drafts.c.state_hash == state_hash)
    return db.changed(theirs.values(state_hash="", expires_at=db.now + HOUR))


def remove(db: Db, person: PersonId) -> None:
    db.run(delete(drafts).where(drafts.c.person_id == person))


def prune(db: Db) -> None:
    db.run(delete(drafts).where(drafts.c.expires_at <= db.now))


def _is_open(db: Db, person: PersonId) -> ColumnElement[bool]:
    return and_(drafts.c.person_id == person, drafts.c.expires_at > db.now)
