"""What a person is in a conversation."""

from typing import NamedTuple

from storage import Db, chats
from storage.chats import Chat
from storage.people import Person
from storage.turns import Details
from storage.values import Role
from tools import Requester
from tools.support.i18n import N_

TRUSTED = (Role.ADMIN, Role.MEMBER)
ADMITTED = (*TRUSTED, Role.GUEST)
NAMES = {
    Role.ADMIN: N_("admin"),
    Role.MEMBER: N_("member"),
    Role.GUEST: N_("guest"),
    Role.STRANGER: N_("stranger"),
    Role.BLOCKED: N_("blocked"),
}


class Seat(NamedTuple):
    """Who asks, and where: all that rules can go by."""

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


def seat_of(db: Db, person: Person, chat: Chat) -> Seat:
    return Seat(role_of(db, person, chat), chat.is_group, (person.handle,), chat.handle)


def spoken_by(person: Person, role: Role) -> Details:
    """For a turn in which the model is told who spoke."""
    return {"author": person.id, "speaker": person.name, "speaker_role": role}


def requester_of(person: Person, role: Role) -> Requester:
    """The person, as a tool sees them."""
    return Requester(person.id, person.name, role, person.language, person.zone)
