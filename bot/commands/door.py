"""Strangers, and the first admin. Nothing that a stranger writes is kept."""

import hashlib
import secrets

from bot.events import Said
from bot.messages import tell
from bot.words import _
from storage import Db, audit, marks, people
from storage.people import Role

ADMIN_CODE = "admin code"


def new_admin_code(db: Db) -> str | None:
    """A code that makes one person an admin, if there is none. Only its hash is stored."""
    if people.admins(db):
        marks.clear(db, ADMIN_CODE)
        return None
    code = secrets.token_urlsafe(18)
    marks.put(db, ADMIN_CODE, _hashed(code))
    return code


def claim_admin(db: Db, said: Said) -> bool:
    if said.command != "start" or said.address.is_group or not said.text:
        return False
    if marks.get(db, ADMIN_CODE) != _hashed(said.text) or not marks.clear(db, ADMIN_CODE):
        return False
    people.change(db, said.sender.id, role=Role.ADMIN, name=said.sender.name, reachable=True)
    audit.add(db, "promoted", None, people.get(db, said.sender.id), "by the first-run link")
    tell(db, said.address, _("You are now my admin. Ask me anything."))
    return True


def knock(db: Db, said: Said) -> None:
    if marks.once(db, f"stranger {said.sender.id}", within=3600):
        words = _("This assistant is private. To be let in, give its admin your id: {id}")
        tell(db, said.address, words.format(id=said.sender.id))


def _hashed(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()
