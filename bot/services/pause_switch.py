"""The switch with which an admin stops every side effect, in all chats."""

from bot.services.errors import require_admin
from storage import Db, audit, flags
from storage.flags import Flag
from storage.people import Person


def is_paused(db: Db) -> bool:
    """Whether an admin has paused Sayso."""
    return bool(flags.get(db, Flag.PAUSED))


def pause(db: Db, by: Person) -> None:
    """Stop all side effects until an admin resumes them."""
    require_admin(by)
    flags.put(db, Flag.PAUSED, True)
    audit.add(db, "paused", None, by)


def resume(db: Db, by: Person) -> None:
    """Allow side effects again. If Sayso is not paused, nothing is recorded."""
    require_admin(by)
    if flags.clear(db, Flag.PAUSED):
        audit.add(db, "resumed", None, by)
