"""Invitations, and the accounts that each one does not let in. Only a code's hash is stored."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import delete, exists, insert, select, update

from storage import people, tables
from storage.engine.db import Db, columns
from storage.ids import External, PersonId
from storage.tables import accounts, invitation_bars, invitations
from storage.values import Role


@dataclass(frozen=True, slots=True)
class Invitation:
    id: int  # The number that admins see.
    code_hash: str
    places_left: int
    expires_at: float
    maker_platform: str
    maker_account: str

    @property
    def maker(self) -> External:
        return External(self.maker_platform, self.maker_account)


def add(db: Db, code_hash: str, maker: External, places: int, expires_at: float) -> int:
    """Store an invitation and return its number."""
    number: int = db.value(
        insert(invitations).returning(invitations.c.id),
        code_hash=code_hash,
        places_left=places,
        expires_at=expires_at,
        maker_platform=maker.platform,
        maker_account=maker.id,
    )
    return number


def still_open(db: Db) -> list[Invitation]:
    """Return the invitations that have places and time left, and whose maker is an admin."""
    row = invitations.c
    maker_is_admin = exists().where(
        accounts.c.platform == row.maker_platform,
        accounts.c.external_id == row.maker_account,
        tables.people.c.id == accounts.c.person_id,
        tables.people.c.role == Role.ADMIN,
    )
    found = select(*columns(invitations, Invitation)).order_by(row.id)
    return db.all(
        Invitation, found.where(row.places_left > 0, row.expires_at > db.now, maker_is_admin)
    )


def hashes(db: Db) -> set[str]:
    """Return the hashes of all stored codes, including those that no longer work."""
    return set(db.column(select(invitations.c.code_hash)))


def set_places(db: Db, number: int, places: int) -> None:
    """Set how many more people an invitation lets in."""
    db.run(update(invitations).where(invitations.c.id == number).values(places_left=places))


def bar(db: Db, person_ids: Iterable[PersonId]) -> None:
    """Keep these people from using the invitations that are open now, by any of their accounts."""
    if not (numbers := [one.id for one in still_open(db)]):
        return
    theirs = {pair for one in person_ids for pair in people.accounts(db, one).items()}
    barred = {tuple(row) for row in db.run(select(invitation_bars))}
    new = [
        {"invitation_id": number, "platform": platform, "external_id": account}
        for number in numbers
        for platform, account in theirs
        if (number, platform, account) not in barred
    ]
    db.insert_all(insert(invitation_bars), new)


def is_barred(db: Db, number: int, account: External) -> bool:
    """Whether this invitation refuses this account."""
    row = invitation_bars.c
    this = (
        row.invitation_id == number,
        row.platform == account.platform,
        row.external_id == account.id,
    )
    return db.value(select(row.invitation_id).where(*this)) is not None


def prune(db: Db) -> None:
    """Delete the invitations that are not open, so that promoting their maker revives none."""
    db.run(delete(invitations).where(invitations.c.id.not_in([one.id for one in still_open(db)])))


def clear(db: Db) -> None:
    """Delete every invitation."""
    db.run(delete(invitations))
