"""Strangers, and the first admin. Nothing that a stranger writes is kept."""

import secrets

from bot.approval.roles import NAMES
from bot.chat.events import External, Said
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import alert_admins, edit_card, send_card, tell
from bot.commands import invitation_codes, link_codes
from storage import Db, audit, cards, chats, conversations, flags, people, quotas, turns
from storage.flags import Flag
from storage.ids import Place
from storage.people import Person
from storage.values import TRUSTED, Role, TurnKind
from tools.i18n import N_, _, speaking

HOUR = 3600
# However many strangers write, an hour brings at most so many rows and replies, and so many cards.
MOST_REPLIES, MOST_CARDS = 60, 5
MOST_ADMIN_CODES = 32
ADMIN_CODE_LENGTH = 24  # Characters of Base64, which has four for every three bytes.
CROWD = N_(
    "More strangers are writing than I will bring to you. Anyone you expect can tell you their "
    "id, for /allow."
)


def new_admin_code(db: Db, keep_others: bool = False) -> str | None:
    """A code that makes one person an admin, if there is none. Only its hash is stored.

    Each replica prints a code of its own, so it keeps the others'. The first one used ends all.
    """
    if people.admins(db):
        flags.clear(db, Flag.ADMIN_CODE)
        return None
    code = secrets.token_urlsafe(ADMIN_CODE_LENGTH * 3 // 4)
    hashes = [*(admin_hashes(db) if keep_others else ()), link_codes.hashed(code)]
    flags.put(db, Flag.ADMIN_CODE, " ".join(hashes[-MOST_ADMIN_CODES:]))
    return code


def admin_hashes(db: Db) -> list[str]:
    return str(flags.get(db, Flag.ADMIN_CODE) or "").split()


def is_welcome(db: Db, account: External) -> bool:
    """A member or an admin; or anybody, while a code waits to be sent in a private chat."""
    role = person.role if (person := people.find(db, account)) else None
    if role:
        return role in TRUSTED
    return bool(admin_hashes(db) or link_codes.waiting(db) or invitation_codes.open_ones(db))


def claim_admin(db: Db, said: Said) -> bool:
    """Whether this message held the code, and its sender is now the admin."""
    if said.command != "start" or said.address.is_group or not said.text:
        return False
    if link_codes.hashed(said.text) not in admin_hashes(db) or people.admins(db):
        return False
    flags.clear(db, Flag.ADMIN_CODE)
    person, place = record(db, said)
    people.change(db, person.id, role=Role.ADMIN)
    audit.add(db, "promoted", None, person, "by the first-run link")
    tell(db, place, _("You are now my admin."))
    chat = chats.get(db, place.chat)
    conversation = conversations.find(db, place) or conversations.begin(db, chat, place.topic)
    turns.add(db, conversation.id, TurnKind.COMMAND, person.id, "start")  # Gives the welcome.
    return True


def knock(db: Db, known: Person | None, said: Said) -> None:
    """Tell a stranger their id, and ask the admins whether to let them in."""
    if known and known.knocked_at and 0 <= db.now - known.knocked_at < HOUR:
        return
    if not quotas.take(db, "replies to strangers", HOUR, MOST_REPLIES):
        return
    person, place = record(db, said)
    people.change(db, person.id, knocked_at=db.now)
    words = _("This assistant is private, and an admin must let you in. Your id is {id}.")
    tell(db, place, words.format(id=person.handle))
    if cards.of_stranger(db, person.id):
        return
    if not quotas.take(db, "cards for strangers", HOUR, MOST_CARDS):
        alert_admins(db, "crowd", CROWD)
        return
    for admin in people.admins(db):
        place = Place(chats.private(db, admin.id).id)
        card = cards.add(db, place, admin.language, stranger=person.id)
        with speaking(admin.language):
            buttons = [
                Button.of(_("✅ Allow"), Verb.ALLOW, person.id, f"/allow {person.handle}"),
                Button.of(_("🚫 Block"), Verb.BLOCK, person.id, f"/block {person.handle}"),
            ]
            send_card(db, card, Message([_heading(person)], buttons=[buttons]))


def close_cards(db: Db, person: Person, role: Role, by: Person) -> None:
    for card in cards.of_stranger(db, person.id):
        with speaking(card.language):
            outcome = _("Now {role}, decided by {name}.", role=_(NAMES[role]), name=by.label)
            edit_card(db, card, Message([_heading(person), Span(f"\n{outcome}")]))


def record(db: Db, said: Said) -> tuple[Person, Place]:
    """Keep the sender's name and their private chat."""
    person = people.meet(db, said.sender.account)
    language = person.language_with(said.sender.language)
    people.change(db, person.id, name=said.sender.name, language=language)
    people.note_username(db, said.sender.account, said.sender.username)
    chat = chats.meet(db, said.address.chat, person.id)
    chats.change(db, chat.id, reachable=True)
    return people.get(db, person.id), Place(chat.id, said.address.topic)


def _heading(person: Person) -> Span:
    return Span(_("{name} (id {id}) would like to talk to me.", name=person.name, id=person.handle))
