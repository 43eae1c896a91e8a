"""What a person is in a conversation."""

from typing import NamedTuple

from bot.chat.written_ids import external_id
from storage import Db, chats, people
from storage.chats import Chat
from storage.ids import External, PersonId
from storage.people import Person
from storage.turns import Details
from storage.values import Role
from tools import Requester
from tools.i18n import N_

NAMES = {
    Role.ADMIN: N_("admin"),
    Role.MEMBER: N_("member"),
    Role.GUEST: N_("guest"),
    Role.STRANGER: N_("stranger"),
    Role.BLOCKED: N_("blocked"),
}

_rules_name_people = False


class Seat(NamedTuple):
    """Who asks, and where: all that rules can go by."""

    person: PersonId
    role: Role
    in_group: bool = False
    accounts: tuple[str, ...] = ()  # The person's ids,
    chat: str = ""  # and the chat's, as people write them.


def role_of(db: Db, person: Person | None, chat: Chat) -> Role:
    """In a group that is not allowed, everybody is a stranger. None is somebody never met."""
    own = person.role if person else None
    if person and person.speaks_for is not None:  # Anybody could be behind a chat's voice.
        own = Role.BLOCKED if chats.get(db, person.speaks_for).role == Role.BLOCKED else None
    if own == Role.BLOCKED or not chat.is_group:
        return own or Role.STRANGER
    return (own or Role.GUEST) if chat.role == Role.MEMBER else Role.STRANGER


def accounts_of(db: Db, person: Person) -> list[External]:
    found = sorted(people.accounts(db, person.id).items())
    return [external_id(f"{platform}:{id}") for platform, id in found]


def prepare_seats(rules_name_people: bool) -> None:
    """A seat holds a person's linked accounts only if a rule may ask, since that takes a query."""
    global _rules_name_people
    _rules_name_people = rules_name_people


def seat_of(db: Db, person: Person, chat: Chat) -> Seat:
    linked = accounts_of(db, person) if _rules_name_people else ()
    handles = tuple(dict.fromkeys([person.handle, *(account.handle for account in linked)]))
    return Seat(person.id, role_of(db, person, chat), chat.is_group, handles, chat.handle)


def spoken_by(person: Person, role: Role) -> Details:
    """For a turn in which the model is told who spoke."""
    return {"author": person.id, "speaker": person.name, "speaker_role": role}


def requester_of(person: Person, role: Role) -> Requester:
    """The person, as a tool sees them."""
    return Requester(person.id, person.name, role, person.language, person.zone)
