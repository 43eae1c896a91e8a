"""Answers people who have not been let in, and makes the first admin.

Nothing that a stranger writes is stored.
"""

import secrets

from bot.approval.roles import NAMES
from bot.chat.events import Address, Sender
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import alert_admins, edit_card, send_card, tell
from bot.services import codes
from storage import (
    Db,
    audit,
    cards,
    chats,
    conversations,
    flags,
    invitations,
    link_codes,
    people,
    quotas,
    turns,
)
from storage.audit import Detail
from storage.flags import Flag
from storage.ids import External, Place
from storage.people import Person
from storage.values import TRUSTED, DetailKind, Role, TurnKind
from tools.i18n import N_, _, speaking

HOUR = 3600
# However many strangers write, these limit what they cause in an hour.
MOST_REPLIES = 60
MOST_CARDS = 5
MOST_ADMIN_CODES = 32
CROWD = N_(
    "More strangers are writing than I will bring to you. Anyone you expect can tell you their "
    "id, for /allow."
)


def new_admin_code(db: Db, keep_others: bool = False) -> str | None:
    """Make a code that turns its sender into the first admin. Return None if there is an admin.

    Each replica prints a code of its own, so it passes `keep_others`. Using one code cancels all.
    """
    if people.admins(db):
        flags.clear(db, Flag.ADMIN_CODE)
        return None
    code = secrets.token_urlsafe(codes.ADMIN_LENGTH * 3 // 4)
    hashes = [*(codes.admin_hashes(db) if keep_others else ()), codes.hashed(code)]
    flags.put(db, Flag.ADMIN_CODE, " ".join(hashes[-MOST_ADMIN_CODES:]))
    return code


def is_welcome(db: Db, account: External) -> bool:
    """Whether Sayso should accept this account's invitation to a chat.

    Members and admins are welcome. So is a stranger while any code is open, since a code has to be
    sent in a private chat.
    """
    role = person.role if (person := people.find(db, account)) else None
    if role:
        return role in TRUSTED
    return bool(codes.admin_hashes(db) or link_codes.hashes(db) or invitations.still_open(db))


def claim_admin(db: Db, code: str, sender: Sender, address: Address) -> bool:
    """Make the sender the first admin if the code is right. Return whether it was."""
    if codes.hashed(code) not in codes.admin_hashes(db) or people.admins(db):
        return False
    flags.clear(db, Flag.ADMIN_CODE)
    person, place = record(db, sender, address)
    people.change(db, person.id, role=Role.ADMIN)
    audit.add(db, "promoted", None, person, Detail(DetailKind.BY_FIRST_RUN_LINK))
    tell(db, place, _("You are now my admin."))
    chat = chats.get(db, place.chat)
    conversation = conversations.meet(db, chat, place.topic)
    turns.add(db, conversation.id, TurnKind.COMMAND, person.id, "start")  # It sends the welcome.
    return True


def knock(db: Db, known: Person | None, sender: Sender, address: Address) -> None:
    """Tell a stranger their id, and ask the admins whether to let them in."""
    if known and known.knocked_at and 0 <= db.now - known.knocked_at < HOUR:
        return
    if not quotas.take(db, "replies to strangers", HOUR, MOST_REPLIES):
        return
    person, place = record(db, sender, address)
    people.change(db, person.id, knocked_at=db.now)
    words = _("This assistant is private, and an admin must let you in. Your id is {id}.")
    tell(db, place, words.format(id=person.handle))
    if cards.of_stranger(db, person.id):
        return
    if not quotas.take(db, "cards for strangers", HOUR, MOST_CARDS):
        alert_admins(db, "crowd", CROWD)
        return
    for admin in people.admins(db):
        place = chats.private_place(db, admin.id)
        card = cards.add(db, place, admin.language, stranger=person.id)
        with speaking(admin.language):
            buttons = [
                Button.of(_("✅ Allow"), Verb.ALLOW, person.id, f"/allow {person.handle}"),
                Button.of(_("🚫 Block"), Verb.BLOCK, person.id, f"/block {person.handle}"),
            ]
            send_card(db, card, Message([_heading(person)], buttons=[buttons]))


def close_cards(db: Db, person: Person, role: Role, by: Person) -> None:
    """Replace the buttons of the admins' cards about a stranger with what was decided."""
    for card in cards.of_stranger(db, person.id):
        with speaking(card.language):
            outcome = _("Now {role}, decided by {name}.", role=_(NAMES[role]), name=by.label)
            edit_card(db, card, Message([_heading(person), Span(f"\n{outcome}")]))


def record(db: Db, sender: Sender, address: Address) -> tuple[Person, Place]:
    """Store the sender's name, language and private chat. Return the person and that chat."""
    person = people.meet(db, sender.account)
    language = person.language_with(sender.language)
    people.change(db, person.id, name=sender.name, language=language)
    people.note_username(db, sender.account, sender.username)
    chat = chats.meet(db, address.chat, person.id)
    chats.change(db, chat.id, reachable=True)
    return people.get(db, person.id), Place(chat.id, address.topic)


def _heading(person: Person) -> Span:
    return Span(_("{name} (id {id}) would like to talk to me.", name=person.name, id=person.handle))
