"""The console's one-time links and sign-ins. Only the hash of each token is stored."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, bindparam, delete, insert, select, update

from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared
from storage.ids import PersonId
from storage.tables import sign_in_links, sign_ins

LINK_MINUTES = 10
SIGN_IN_DAYS = 30


@dataclass(frozen=True, slots=True)
class Link:
    person_id: PersonId
    platform: str  # Where the link was given. It is empty for the command line.
    page: str


@dataclass(frozen=True, slots=True)
class SignIn:
    """One browser in which a person is signed in."""

    id: int
    person_id: PersonId
    platform: str  # As for the link that it came from.
    browser: str  # Such as "Firefox, Android".
    began_at: float
    seen_at: float
    expires_at: float


_OPEN = select(*columns(sign_ins, SignIn)).where(sign_ins.c.expires_at > bindparam("now"))
_BY_HASH = Prepared(_OPEN.where(sign_ins.c.token_hash == bindparam("hash")))


def add_link(db: Db, token_hash: str, link: Link) -> None:
    db.run(delete(sign_in_links).where(sign_in_links.c.expires_at <= db.now))
    db.run(
        insert(sign_in_links),
        token_hash=token_hash,
        person_id=link.person_id,
        platform=link.platform,
        page=link.page,
        expires_at=db.now + LINK_MINUTES * 60,
    )


def find_link(db: Db, token_hash: str) -> Link | None:
    """Return a link, if it still works."""
    row = sign_in_links.c
    # The upper bound keeps a clock that was set back from lengthening a link's life.
    is_open = row.expires_at > db.now, row.expires_at <= db.now + (LINK_MINUTES + 1) * 60
    found = select(*columns(sign_in_links, Link)).where(row.token_hash == token_hash, *is_open)
    return db.first(Link, found)


def remove_link(db: Db, token_hash: str) -> None:
    db.run(delete(sign_in_links).where(sign_in_links.c.token_hash == token_hash))


def add(db: Db, token_hash: str, link: Link, browser: str) -> None:
    db.run(delete(sign_ins).where(sign_ins.c.expires_at <= db.now))
    db.run(
        insert(sign_ins),
        token_hash=token_hash,
        person_id=link.person_id,
        platform=link.platform,
        browser=browser,
        began_at=db.now,
        seen_at=db.now,
        expires_at=db.now + SIGN_IN_DAYS * 86400,
    )


def find(db: Db, token_hash: str) -> SignIn | None:
    return db.first(SignIn, _BY_HASH, hash=token_hash, now=db.now)


def get(db: Db, sign_in_id: int) -> SignIn | None:
    return db.first(SignIn, _OPEN.where(sign_ins.c.id == sign_in_id), now=db.now)


def of(db: Db, person_id: PersonId | None) -> list[SignIn]:
    """Return a person's sign-ins, or with None everybody's. The one last seen comes first."""
    chosen = _OPEN.where(*_belonging(sign_ins, person_id))
    return db.all(SignIn, chosen.order_by(sign_ins.c.seen_at.desc()), now=db.now)


def note_seen(db: Db, sign_in_id: int) -> None:
    db.run(update(sign_ins).where(sign_ins.c.id == sign_in_id), seen_at=db.now)


def remove(db: Db, sign_in_id: int) -> None:
    db.run(delete(sign_ins).where(sign_ins.c.id == sign_in_id))


def ascribe(db: Db, person_id: PersonId, platform: str) -> None:
    """Count what the command line gave to a person as given on a platform, so it ends with that."""
    for table in (sign_ins, sign_in_links):
        theirs = table.c.person_id == person_id, table.c.platform == ""
        db.run(update(table).where(*theirs).values(platform=platform))


def end(db: Db, person_id: PersonId | None, platform: str | None = None) -> None:
    """Delete a person's sign-ins and unused links, or with None everybody's.

    With a `platform`, delete only those that were given there.
    """
    for table in (sign_ins, sign_in_links):
        there = [] if platform is None else [table.c.platform == platform]
        db.run(delete(table).where(*_belonging(table, person_id), *there))


def _belonging(table: Table, person_id: PersonId | None) -> list[ColumnElement[bool]]:
    return [] if person_id is None else [table.c.person_id == person_id]
