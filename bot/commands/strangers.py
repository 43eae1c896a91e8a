"""Strangers, and the first admin. Nothing that a stranger writes is kept."""

import hashlib
import secrets

from bot.agent.failures import alert_admins
from bot.approval.roles import NAMES
from bot.chat.events import Said
from bot.chat.messages import Button, Message, Span, tell
from storage import Db, audit, cards, marks, people
from storage.conversations import TELEGRAM, Address
from storage.people import Person, Role
from tools.support.i18n import N_, _, speaking

ADMIN_CODE = "admin code"
HOUR = 3600
# However many strangers write, an hour brings at most so many rows and replies, and so many cards.
MOST_REPLIES, MOST_CARDS = 60, 5
CROWD = N_(
    "More strangers are writing than I will bring to you. Anyone you expect can tell you their "
    "id, for /allow."
)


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
    if marks.get(db, ADMIN_CODE) != _hashed(said.text) or people.admins(db):
        return False
    marks.clear(db, ADMIN_CODE)
    people.change(db, said.sender.id, role=Role.ADMIN, name=said.sender.name, reachable=True)
    audit.add(db, "promoted", None, people.get(db, said.sender.id), "by the first-run link")
    tell(db, said.address, _("You are now my admin. Ask me anything."))
    return True


def knock(db: Db, person: Person, said: Said) -> None:
    if person.knocked_at and 0 <= db.now - person.knocked_at < HOUR:
        return
    if not marks.within_quota(db, "replies to strangers", MOST_REPLIES, HOUR):
        return
    sender = said.sender
    people.change(
        db, person.id, name=sender.name, language=sender.language, reachable=True, knocked_at=db.now
    )
    words = _("This assistant is private, and an admin must let you in. Your id is {id}.")
    tell(db, said.address, words.format(id=person.id))
    if cards.of_stranger(db, person.id):
        return
    if not marks.within_quota(db, "cards for strangers", MOST_CARDS, HOUR):
        alert_admins(db, "crowd", CROWD)
        return
    for admin in people.admins(db):
        card = cards.add(db, Address(TELEGRAM, admin.id), admin.language, stranger=person.id)
        with speaking(admin.language):
            buttons = [
                Button(_("✅ Allow"), f"allow:{person.id}"),
                Button(_("🚫 Block"), f"block:{person.id}"),
            ]
            tell(
                db,
                card.address,
                Message(_heading(db, person.id), buttons=[buttons]),
                card_id=card.id,
            )


def close_cards(db: Db, person_id: int, role: Role, by: Person) -> None:
    for card in cards.of_stranger(db, person_id):
        with speaking(card.language):
            outcome = _("Now {role}, decided by {name}.", role=_(NAMES[role]), name=by.label)
            message = Message([*_heading(db, person_id), Span(f"\n{outcome}")])
        tell(db, card.address, message, card_id=card.id, is_edit=True)


def _heading(db: Db, person_id: int) -> list[Span]:
    name = people.get(db, person_id).name
    return [Span(_("{name} (id {id}) would like to talk to me.", name=name, id=person_id))]


def _hashed(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()
