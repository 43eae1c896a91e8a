"""The codes of /invite, while they are open. Only their hashes are stored."""

import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.commands.link_codes import hashed, hashed_as_typed
from storage import Db, audit, flags, people
from storage.flags import Flag
from storage.ids import External, PersonId
from storage.values import Role

DAYS = 7
LENGTH = 24  # Hexadecimal digits.


class Invitation(NamedTuple):
    number: int
    digest: str
    left: int  # How many more people it lets in.
    ends: float
    maker: External
    barred: Sequence[str] = ()  # The accounts that it does not let in, as `platform:id`.


def open_ones(db: Db) -> list[Invitation]:
    """An invitation holds only while its maker is an admin."""
    return [
        one for one in _stored(db)[1] if one.left and db.now < one.ends and _is_admin(db, one.maker)
    ]


def hashes(db: Db) -> set[str]:
    return {one.digest for one in _stored(db)[1]}


def make(db: Db, maker: External, count: int) -> tuple[int, str]:
    """Returns its number and its code."""
    number, code = _stored(db)[0] + 1, secrets.token_hex(LENGTH // 2)
    new = Invitation(number, hashed(code), count, db.now + DAYS * 86400, maker)
    flags.put(db, Flag.INVITATIONS, [number, [*open_ones(db), new]])
    return number, code


def find(db: Db, typed: str, account: External) -> Invitation | None:
    """The open invitation with this code, if it lets this account in."""
    digest, key = hashed_as_typed(typed), f"{account.platform}:{account.id}"
    found = next((one for one in open_ones(db) if one.digest == digest), None)
    if not found or key in found.barred or _was_demoted_since(db, account, found):
        return None
    return found


def bar(db: Db, person_ids: Iterable[PersonId]) -> None:
    """No invitation that has been made so far lets these people in, by any of their accounts."""
    if invitations := open_ones(db):
        accounts = (pair for one in person_ids for pair in people.accounts(db, one).items())
        keys = {f"{platform}:{id}" for platform, id in accounts}
        kept = [one._replace(barred=sorted({*one.barred, *keys})) for one in invitations]
        flags.put(db, Flag.INVITATIONS, [_stored(db)[0], kept])


def bar_listed(db: Db) -> None:
    """For a start, at which the settings may take out anybody whom they had let in."""
    bar(db, (person.id for person in people.with_roles(db) if person.listed))


def set_left(db: Db, number: int, left: int) -> None:
    kept = [one._replace(left=left) if one.number == number else one for one in open_ones(db)]
    flags.put(db, Flag.INVITATIONS, [_stored(db)[0], kept])


def prune(db: Db) -> None:
    """Forget those that are not open, so that promoting their maker again does not revive them."""
    flags.put(db, Flag.INVITATIONS, [_stored(db)[0], open_ones(db)])


def _stored(db: Db) -> tuple[int, list[Invitation]]:
    """The last number that was given out, and the invitations."""
    last, rows = flags.get(db, Flag.INVITATIONS) or (0, [])
    loaded = (Invitation(*row) for row in rows)
    return last, [one._replace(maker=External(*one.maker)) for one in loaded]


def _was_demoted_since(db: Db, account: External, invitation: Invitation) -> bool:
    """Up to storage format 2 nobody was barred, and only the audit tells who was taken out."""
    if not (person := people.find(db, account)):
        return False
    made_at = invitation.ends - DAYS * 86400
    theirs = audit.rows(db, audit.ids(db, audit.Selection((made_at, invitation.ends), person)))
    return any(row.event == "demoted" and row.at > made_at for row in theirs)


def _is_admin(db: Db, account: External) -> bool:
    person = people.find(db, account)
    return person is not None and person.role == Role.ADMIN
