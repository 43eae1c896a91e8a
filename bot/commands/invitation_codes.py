"""The codes of /invite, while they are open. Only their hashes are stored."""

import secrets
from typing import NamedTuple

from bot.commands.link_codes import hashed, hashed_as_typed
from storage import Db, marks, people
from storage.ids import External
from storage.marks import Mark
from storage.values import Role

DAYS = 7


class Invitation(NamedTuple):
    number: int
    digest: str
    left: int  # How many more people it lets in.
    ends: float
    maker: External


def open_ones(db: Db) -> list[Invitation]:
    """An invitation holds only while its maker is an admin."""
    return [
        Invitation(number, digest, left, ends, External(*maker))
        for number, digest, left, ends, maker in _stored(db)[1]
        if left and db.now < ends and _is_admin(db, External(*maker))
    ]


def make(db: Db, maker: External, count: int) -> tuple[int, str]:
    """Returns its number and its code."""
    number, code = _stored(db)[0] + 1, secrets.token_hex(12)
    new = Invitation(number, hashed(code), count, db.now + DAYS * 86400, maker)
    marks.put(db, Mark.INVITATIONS, [number, [*open_ones(db), new]])
    return number, code


def find(db: Db, typed: str) -> Invitation | None:
    digest = hashed_as_typed(typed)
    return next((one for one in open_ones(db) if one.digest == digest), None)


def set_left(db: Db, number: int, left: int) -> None:
    kept = [one._replace(left=left) if one.number == number else one for one in open_ones(db)]
    marks.put(db, Mark.INVITATIONS, [_stored(db)[0], kept])


def prune(db: Db) -> None:
    """Forget those that are not open, so that promoting their maker again does not revive them."""
    marks.put(db, Mark.INVITATIONS, [_stored(db)[0], open_ones(db)])


def _stored(db: Db) -> tuple[int, list[Invitation]]:
    """The last number that was given out, and the invitations."""
    last, rows = marks.get(db, Mark.INVITATIONS) or (0, [])
    return last, [Invitation(*row) for row in rows]


def _is_admin(db: Db, account: External) -> bool:
    person = people.find(db, account)
    return person is not None and person.role == Role.ADMIN
