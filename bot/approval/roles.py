"""Works out a person's role in a chat, and all else that rules can go by."""

from typing import NamedTuple

from bot.chat.written_ids import external_id
from storage import Db, chats, people
from storage.chats import Chat
from storage.ids import External, PersonId
from storage.people import Person
from storage.turns import Details
from storage.values import Role
from tools.i18n import N_

NAMES = {
    Role.ADMIN: N_("admin"),
    Role.MEMBER: N_("member"),
    Role.GUEST: N_("guest"),
    Role.STRANGER: N_("stranger"),
    Role.BLOCKED: N_("blocked"),
}


class Seat(NamedTuple):
    """Who asks, and where: all that rules can go by."""

    person: PersonId
    role: Role
    in_group: bool = False
    accounts: tuple[str, ...] = ()  # The person's ids, as people write them.
    chat: str = ""  # The chat's id, as people write it.


def role_of(db: Db, person: Person | None, chat: Chat) -> Role:
    """A person's role in a chat. `person` is None for somebody whom Sayso has never met.

    In a group that is not allowed, everybody is a stranger.
    """
    own = person.role if person else None
    if person and person.speaks_for is not None:  # Anybody can write in a channel's name.
        own = Role.BLOCKED if chats.get(db, person.speaks_for).role == Role.BLOCKED else None
    if own == Role.BLOCKED or not chat.is_group:
        return own or Role.STRANGER
    return (own or Role.GUEST) if chat.role == Role.MEMBER else Role.STRANGER


def accounts_of(db: Db, person: Person) -> list[External]:
    found = sorted(people.accounts(db, person.id).items())
    return [external_id(f"{platform}:{id}") for platform, id in found]


def seat_of(db: Db, person: Person, chat: Chat) -> Seat:
    linked = accounts_of(db, person)
    handles = tuple(dict.fromkeys([person.handle, *(account.handle for account in linked)]))
    return Seat(person.id, role_of(db, person, chat), chat.is_group, handles, chat.handle)


def spoken_by(person: Person, role: Role) -> Details:
    """For a turn in which the model is told who spoke."""
    return {"author": person.id, "speaker": person.name, "speaker_role": role}
