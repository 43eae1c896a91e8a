"""Invitations: codes that let people in without an admin deciding about each of them."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from bot.chat import signs
from bot.chat.events import Address, Sender
from bot.chat.outgoing import tell
from bot.chat.platform import HasStartLink, Platform
from bot.services import codes, sign_ins, strangers
from bot.services.errors import Refusal, require_admin
from storage import Db, audit, chats, invitations, people
from storage.audit import Detail
from storage.ids import WEB, External
from storage.invitations import Invitation
from storage.people import Person
from storage.values import DetailKind, Role
from tools.i18n import _, speaking

DAYS = 7
MOST_PEOPLE = 500  # For one invitation.
MOST_OPEN = 50
LONGEST_NAME = 64
WELCOME_PAGE = "/settings/access"  # There a newcomer in a browser says what they are called.


class NewInvitation(NamedTuple):
    number: int
    code: str  # It is not stored, so it can be shown only once.


class WayIn(NamedTuple):
    """How to use an invitation on one platform."""

    title: str
    how: str
    text: str  # A link, or a command to type.
    is_link: bool


def create(db: Db, by: Person, account: External, places: int) -> NewInvitation:
    """Make an invitation for so many people. `account` is the maker's, and is told who joins."""
    return _create(db, by, account, places, secrets.token_hex(codes.INVITATION_LENGTH // 2))


def create_for_browser(db: Db, by: Person, account: External) -> NewInvitation:
    """Make an invitation whose code works as a sign-in link, for somebody with no chat account.

    It has one place. A browser has no id by which to bar it, so with more places somebody who was
    blocked could come back as somebody else.
    """
    return _create(db, by, account, 1, sign_ins.new_link_token())


def _create(db: Db, by: Person, account: External, places: int, code: str) -> NewInvitation:
    require_admin(by)
    if not 1 <= places <= MOST_PEOPLE:
        raise Refusal(_("An invitation is for 1 to {most} people.", most=MOST_PEOPLE))
    if len(invitations.still_open(db)) >= MOST_OPEN:
        raise Refusal(_("Too many invitations are open. /invite list shows them."))
    invitations.prune(db)
    number = invitations.add(db, codes.hashed(code), account, places, db.now + DAYS * 86400)
    audit.add(db, "invited", None, by, Detail(DetailKind.INVITATION_FOR, (number, places)))
    return NewInvitation(number, code)


def platforms_for(platforms: Iterable[Platform]) -> list[Platform]:
    """Return the platforms on which a stranger can send a code. The web chat is not one."""
    return [platform for platform in platforms if platform.name != WEB]


def way_in(platform: Platform, code: str) -> WayIn:
    if isinstance(platform, HasStartLink) and (link := platform.start_link(code)):
        return WayIn(platform.title, _("They open this link:"), link, is_link=True)
    typed = f"{platform.limits.command_sign}start {code}"
    return WayIn(platform.title, _("They send me this in a private chat:"), typed, is_link=False)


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
    person, place = strangers.record(db, sender, address)
    tell(db, place, _("You have been let in. Ask me anything."))
    _admit(db, invitation, person)


def find_for_browser(db: Db, typed: str) -> Invitation | None:
    """Return the open invitation of `create_for_browser` that was given as a link or a code."""
    code = sign_ins.token_of_link(typed)
    if not code.startswith(sign_ins.LINK_PREFIX):  # The codes for chats are hexadecimal.
        return None
    code_hash = codes.hashed(code)
    return next((one for one in invitations.still_open(db) if one.code_hash == code_hash), None)


def accept_in_browser(db: Db, typed: str, browser: str) -> tuple[str, str] | None:
    """Make a new member and sign them in. It returns what `sign_ins.spend_link` does."""
    if not (invitation := find_for_browser(db, typed)):
        return None
    # An id of digits alone would mark an account that Sayso made for somebody else.
    person = people.meet(db, External(WEB, f"u{secrets.token_hex(6)}"))
    _admit(db, invitation, person)
    link = sign_ins.new_link(db, "", people.get(db, person.id), WELCOME_PAGE, WEB)
    return sign_ins.spend_link(db, link, browser)


def is_browser_only(db: Db, person: Person) -> bool:
    """Whether a person has no chat account, which would give them a name and sign-in links."""
    return list(people.accounts(db, person.id)) == [WEB]


def choose_name(db: Db, person: Person, name: str) -> None:
    """Set the name of somebody who came in through a browser."""
    name = " ".join(name.split())
    if not is_browser_only(db, person):
        raise Refusal(_("Your name comes from your chat account."))
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise Refusal(_("A name has 1 to {most} visible characters.", most=LONGEST_NAME))
    people.change(db, person.id, name=name)


def _admit(db: Db, invitation: Invitation, person: Person) -> None:
    maker = people.meet(db, invitation.maker)
    left = invitation.places_left - 1
    invitations.set_places(db, invitation.id, left)
    people.change(db, person.id, role=Role.MEMBER)
    who = f"{person.handle} {person.name}".strip()
    detail = Detail(DetailKind.BY_INVITATION, (who, invitation.id))
    audit.add(db, "admitted", None, maker, detail, subject=person.handle)
    strangers.close_cards(db, person, Role.MEMBER, maker)
    if maker.id == people.OPERATOR:  # Nothing can be sent to the terminal.
        return
    with speaking(maker.language), signs.on(invitation.maker_platform):
        words = _(
            "{name} (id {id}) has joined by invitation {number}. Places left: {left}.",
            name=person.label,
            id=person.handle,
            number=invitation.id,
            left=left,
        )
    tell(db, chats.private_place(db, maker.id, invitation.maker_platform), words)


def bar_listed(db: Db) -> None:
    """Bar everybody whom the settings let in from the invitations that are open now.

    This runs at each start, because changed settings may be about to take any of them out.
    """
    invitations.bar(db, (person.id for person in people.with_roles(db) if person.listed))
