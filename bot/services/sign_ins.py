"""Signs people in to the console with one-time links, and lists and ends their sign-ins."""

import secrets
from typing import NamedTuple

from bot.services import codes
from bot.services.errors import Refusal, require_admin
from storage import Db, audit, consoles, made_accounts, people, sign_ins
from storage.audit import Detail
from storage.people import Person
from storage.sign_ins import Link, SignIn
from storage.values import TRUSTED, DetailKind, Role
from tools.i18n import _

SIGN_IN_PATH = "/sign-in"
FIRST_PAGE = "/chat"
LINK_PREFIX = "sayso"


class SignedIn(NamedTuple):
    person: Person
    sign_in: SignIn


def console_url(db: Db) -> str:
    """Return the address at which some process serves the console, or refuse with the reason."""
    if not (console := consoles.best(db)):
        raise Refusal(_("The console is turned off. An admin can turn it on with SAYSO_CONSOLE."))
    if not console.is_served:
        raise Refusal(
            _(
                "The console is not running, because its port is taken or cannot be used. An "
                "admin can choose another with SAYSO_CONSOLE."
            )
        )
    return console.url


def new_link(db: Db, url: str, person: Person, page: str = FIRST_PAGE, platform: str = "") -> str:
    """Make a one-time link to a page of the console at `url`. `platform` is where it is given.

    The token is in the fragment, which browsers send to no server and so to no proxy's log.
    """
    if person.role not in TRUSTED:
        raise Refusal(_("The console is only for members and admins."))
    token = new_link_token()
    sign_ins.add_link(db, codes.hashed(token), Link(person.id, platform, page))
    return f"{url}{SIGN_IN_PATH}#{token}"


def new_link_token() -> str:
    return LINK_PREFIX + secrets.token_hex(16)  # `codes` knows it by this shape, and hides it.


def token_of_link(typed: str) -> str:
    return typed.strip().rpartition("#")[2]


def first_admin(db: Db) -> Person:
    """Return the admin whom the command line signs in. If there is no admin, make one."""
    if admins := people.admins(db):
        return admins[0]
    person = people.meet(db, made_accounts.OWNER)
    people.change(db, person.id, role=Role.ADMIN, name=person.name or "Admin")
    audit.add(db, "promoted", None, person, Detail(DetailKind.BY_FIRST_RUN_LINK))
    return people.get(db, person.id)


def link_in(db: Db, typed: str) -> Link | None:
    """Return the link that somebody gave whole or as its token, if it still works."""
    link = sign_ins.find_link(db, _hash_of_link(typed))
    return link if link and people.get(db, link.person_id).role in TRUSTED else None


def spend_link(db: Db, typed: str, browser: str) -> tuple[str, str] | None:
    """Use a link up. Return the new sign-in's token and the link's page, or None if it is void."""
    if not (link := link_in(db, typed)):
        return None
    sign_ins.remove_link(db, _hash_of_link(typed))
    token = secrets.token_urlsafe(32)
    sign_ins.add(db, codes.hashed(token), link, browser)
    return token, link.page


def _hash_of_link(typed: str) -> str:
    return codes.hashed(token_of_link(typed))


def identify(db: Db, token: str) -> SignedIn | None:
    """Return who holds a sign-in's token, if they are a member or an admin at this moment."""
    if not (sign_in := sign_ins.find(db, codes.hashed(token))):
        return None
    person = people.get(db, sign_in.person_id)
    return SignedIn(person, sign_in) if person.role in TRUSTED else None


def visible_to(db: Db, reader: Person) -> list[SignedIn]:
    """List the reader's own sign-ins, or for an admin everybody's."""
    found = sign_ins.of(db, None if reader.role == Role.ADMIN else reader.id)
    return [SignedIn(people.get(db, one.person_id), one) for one in found]


def revoke(db: Db, sign_in_id: int, by: Person) -> None:
    """End a sign-in. Only an admin may end another person's."""
    if sign_in := sign_ins.get(db, sign_in_id):
        if sign_in.person_id != by.id:
            require_admin(by)
        sign_ins.remove(db, sign_in.id)
