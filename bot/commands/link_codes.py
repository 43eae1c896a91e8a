"""The one-time codes of /link, while they wait. Only their hashes are stored."""

import hashlib
import secrets

from storage import Db, flags
from storage.flags import Flag
from storage.ids import External

MINUTES = 10
LENGTH = 20  # Hexadecimal digits.

# For each hash: the account that made the code, and when it runs out.
Waiting = dict[str, tuple[External, float]]


def hashed(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


def hashed_as_typed(typed: str) -> str:
    """For a code in lower case, which people may paste with its formatting."""
    return hashed(typed.strip("`").lower())


def waiting(db: Db) -> Waiting:
    stored = flags.get(db, Flag.LINK_CODES) or {}
    return {
        digest: (External(*maker), ends)
        for digest, (maker, ends) in stored.items()
        if ends - MINUTES * 60 <= db.now < ends  # A clock may be set back.
    }


def make(db: Db, maker: External) -> str:
    """It takes the place of that account's earlier one."""
    code = secrets.token_hex(LENGTH // 2)
    ours = {hashed(code): (maker, db.now + MINUTES * 60)}
    flags.put(db, Flag.LINK_CODES, _without(db, maker) | ours)
    return code


def maker_of(db: Db, typed: str) -> External | None:
    found = waiting(db).get(hashed_as_typed(typed))
    return found[0] if found else None


def cancel(db: Db, maker: External) -> None:
    flags.put(db, Flag.LINK_CODES, _without(db, maker))


def _without(db: Db, maker: External) -> Waiting:
    return {digest: code for digest, code in waiting(db).items() if code[0] != maker}
