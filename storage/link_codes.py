"""The one-time codes of /link, at most one for each account. Only a code's hash is stored."""

from sqlalchemy import ColumnElement, and_, delete, insert, select

from storage.engine.db import Db
from storage.ids import External
from storage.tables import link_codes

MINUTES = 10  # How long a code works.


def add(db: Db, code_hash: str, maker: External) -> None:
    """Store a code in place of its maker's earlier one, and delete those that have expired."""
    cancel(db, maker)
    db.run(delete(link_codes).where(~_is_open(db)))
    db.run(
        insert(link_codes),
        platform=maker.platform,
        external_id=maker.id,
        code_hash=code_hash,
        expires_at=db.now + MINUTES * 60,
    )


def hashes(db: Db) -> set[str]:
    """Return the hashes of the codes that still work."""
    return set(db.column(select(link_codes.c.code_hash).where(_is_open(db))))


def maker_of(db: Db, code_hash: str) -> External | None:
    """Return the account that made a code, if the code still works."""
    maker = select(link_codes.c.platform, link_codes.c.external_id)
    return db.first(External, maker.where(link_codes.c.code_hash == code_hash, _is_open(db)))


def cancel(db: Db, maker: External) -> None:
    """Delete this account's code, if it has one."""
    theirs = link_codes.c.platform == maker.platform, link_codes.c.external_id == maker.id
    db.run(delete(link_codes).where(*theirs))


def _is_open(db: Db) -> ColumnElement[bool]:
    # The upper bound keeps a clock that was set back from lengthening a code's life.
    return and_(link_codes.c.expires_at > db.now, link_codes.c.expires_at <= db.now + MINUTES * 60)
