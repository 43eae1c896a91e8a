"""Works out a person's role in a chat, and all else that rules can go by."""

from typing import NamedTuple

from bot.chat.written_ids import external_id
from storage import Db, chats, colleagues, connections, group_members, people
from storage.chats import Chat
from storage.connections import Access
from storage.ids import ChatId, ConnectionId, External, PersonId
from storage.people import Person
from storage.turns import Details
from storage.values import TRUSTED, Role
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
    connections: tuple[Access, ...] = ()  # People's own connections that this person has here.
    has_connected_colleagues: bool = False  # Somebody in the team has a connection of their own.
    sees_colleagues: bool = False  # This person may ask when colleagues are busy.
    connection: Access | None = None  # The one that a call is to use. None stands for `main`.
    groups: tuple[ChatId, ...] = ()  # In a private chat: the groups that this member is in.

    @property
    def connection_id(self) -> ConnectionId | None:
        return self.connection.id if self.connection else None

    def using(self, connection_id: ConnectionId | None) -> "Seat | None":
        """The seat for a call through this connection. None if the person does not have it here."""
        if connection_id is None:
            return self._replace(connection=None)
        found = next((one for one in self.connections if one.id == connection_id), None)
        return found and self._replace(connection=found)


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
    seat = Seat(person.id, role_of(db, person, chat), chat.is_group, handles, chat.handle)
    if seat.role not in TRUSTED:
        return seat
    if not chat.is_group:
        seat = seat._replace(groups=group_members.groups_of(db, person.id))
    if not connections.exist(db):
        return seat._replace(sees_colleagues=connections.main_shows_busy(db))
    seat = seat._replace(sees_colleagues=colleagues.have_calendars(db))
    if chat.is_group:
        here = connections.in_group(db, chat.id)
    else:
        here = connections.in_private(db, person.id)
    return seat._replace(connections=tuple(here), has_connected_colleagues=True)


def spoken_by(person: Person, role: Role) -> Details:
    """For a turn in which the model is told who spoke."""
    return {"author": person.id, "speaker": person.name, "speaker_role": role}
