"""Invitations: codes that let people in without an admin deciding about each of them."""

import secrets
from typing import NamedTuple

from bot.chat import signs
from bot.chat.events import Address, Sender
from bot.chat.outgoing import tell
from bot.services import codes, strangers
from bot.services.errors import Refusal, require_admin
from storage import Db, audit, chats, invitations, people
from storage.audit import Detail
from storage.ids import External, Place
from storage.invitations import Invitation
from storage.people import Person
from storage.values import DetailKind, Role
from tools.i18n import _, speaking

DAYS = 7
MOST_PEOPLE = 500  # For one invitation.
MOST_OPEN = 50


class NewInvitation(NamedTuple):
    number: int
    code: str  # It is not stored, so it can be shown only once.


def create(db: Db, by: Person, account: External, places: int) -> NewInvitation:
    """Make an invitation for so many people. `account` is the maker's, and is told who joins."""
    require_admin(by)
    if not 1 <= places <= MOST_PEOPLE:
        raise Refusal(_("An invitation is for 1 to {most} people.", most=MOST_PEOPLE))
    if len(invitations.still_open(db)) >= MOST_OPEN:
        raise Refusal(_("Too many invitations are open. /invite list shows them."))
    invitations.prune(db)
    code = secrets.token_hex(codes.INVITATION_LENGTH // 2)
    number = invitations.add(db, codes.hashed(code), account, places, db.now + DAYS * 86400)
    audit.add(db, "invited", None, by, Detail(DetailKind.INVITATION_FOR, (number, places)))
    return NewInvitation(number, code)


def revoke(db: Db, by: Person, number: int | None) -> list[int]:
    """End one invitation, or all of them if `number` is None. Return the numbers that ended."""
    require_admin(by)
    ending = [one.id for one in invitations.still_open(db) if number in (None, one.id)]
    if not ending:
        raise Refusal(_("No such invitation is open. /invite list shows them."))
    for ended in ending:
        invitations.set_places(db, ended, 0)
        audit.add(db, "uninvited", None, by, Detail(DetailKind.INVITATION, (ended,)))
    return ending


def find(db: Db, code: str, account: External) -> Invitation | None:
    """Return the open invitation with this code, unless this account is barred from it."""
    code_hash = codes.hashed_as_typed(code)
    found = next((one for one in invitations.still_open(db) if one.code_hash == code_hash), None)
    return None if not found or invitations.is_barred(db, found.id, account) else found


def accept(db: Db, invitation: Invitation, sender: Sender, address: Address) -> None:
    """Make a stranger a member by an invitation that `find` gave, and tell its maker."""
    maker = people.meet(db, invitation.maker)
    left = invitation.places_left - 1
    invitations.set_places(db, invitation.id, left)
    person, place = strangers.record(db, sender, address)
    people.change(db, person.id, role=Role.MEMBER)
    detail = Detail(DetailKind.BY_INVITATION, (f"{person.handle} {person.name}", invitation.id))
    audit.add(db, "admitted", None, maker, detail, subject=person.handle)
    strangers.close_cards(db, person, Role.MEMBER, maker)
    tell(db, place, _("You have been let in. Ask me anything."))
    if maker.id == people.OPERATOR:  # Nothing can be sent to the terminal.
        return
    with speaking(maker.language), signs.on(invitation.maker_platform):
        words = _(
            "{name} (id {id}) has joined by invitation {number}. Places left: {left}.",
            name=person.name,
            id=person.handle,
            number=invitation.id,
            left=left,
        )
    tell(db, Place(chats.private(db, maker.id, invitation.maker_platform).id), words)


def bar_listed(db: Db) -> None:
    """Bar everybody whom the settings let in from the invitations that are open now.

    This runs at each start, because changed settings may be about to take any of them out.
    """
    invitations.bar(db, (person.id for person in people.with_roles(db) if person.listed))
