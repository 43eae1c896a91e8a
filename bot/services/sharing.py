"""Shares people's connections, takes shares back, and disconnects."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.approval.policy import NEVER, Policy
from bot.approval.roles import Seat
from bot.chat import signs
from bot.chat.outgoing import tell
from bot.services import lost_access
from bot.services.errors import Refusal, require_admin
from storage import Db, audit, chats, connections, flags, group_members, people
from storage.chats import Chat
from storage.connections import MAIN, Connection, Share
from storage.flags import Flag
from storage.ids import ChatId, PersonId, Place
from storage.people import Person
from storage.values import TRUSTED, Capability, Role
from tools.i18n import N_, _, speaking

# What a share gives, by whether it is only for reading.
GIVES = {False: N_("reading, sending and making changes"), True: N_("only reading")}
SHARED = N_("{owner} has shared the connection {name} with you. It gives {rights}.")
UNSHARED = N_("The connection {name} is no longer shared with you.")
GIVEN_UP = N_("{receiver} no longer has your connection {name}.")
DISCONNECTED = N_("An admin has disconnected your connection {name}.")


class Receiver(NamedTuple):
    """A person or a group that a connection is shared with."""

    who: Person | Chat
    account: str = ""  # The account that a person was named by. It keeps the share at /link off.

    @property
    def ids(self) -> tuple[PersonId | None, ChatId | None]:
        return (None, self.who.id) if isinstance(self.who, Chat) else (self.who.id, None)


def share(
    db: Db,
    policy: Policy,
    connection: Connection,
    receivers: Sequence[Receiver],
    read_only: bool,
    by: Person,
    answered_in: Chat | None = None,
) -> None:
    """Share a connection with all of these or, if one cannot have it, with none.

    It replaces their earlier shares of it. Each is told, except the group that is `answered_in`.
    """
    require_owner(connection, by)
    for receiver in receivers:
        _check_may_receive(db, connection, receiver)
    for receiver in receivers:
        who = receiver.who
        connections.share(db, Share(connection.id, *receiver.ids, read_only, receiver.account))
        _record(db, "shared to read" if read_only else "shared", connection, by, who)
        if not (answered_in and receiver.ids == (None, answered_in.id)):
            _tell(db, who, SHARED, GIVES[read_only], owner=by.label, name=connection.name)
    lost_access.sweep(db, by, policy)


def _check_may_receive(db: Db, connection: Connection, receiver: Receiver) -> None:
    who = receiver.who
    if who.role not in TRUSTED or (isinstance(who, Chat) and not who.is_group):
        words = _("{name} is no member, admin or allowed group, so nothing is shared.")
        raise Refusal(words.format(name=who.label))
    if receiver.ids == (connection.owner, None):
        raise Refusal(_("That connection is yours already."))
    theirs = connections.shared_with(db, *receiver.ids)
    if isinstance(who, Person):
        theirs += connections.owned_by(db, who.id)
    if any(one.id != connection.id for one in called(connection.name, theirs)):
        words = _(
            "{receiver} already has a connection called {name}, so nothing is shared. One of the "
            "two must be connected under another name."
        )
        raise Refusal(words.format(receiver=who.label, name=connection.name))


def unshare(
    db: Db,
    connection: Connection,
    receivers: Sequence[Receiver],
    by: Person,
    answered_in: Chat | None = None,
) -> None:
    """End these shares or, if one cannot be ended, none.

    The owner can end any. A person can give up their own, and an admin can give up a group's.
    """
    for receiver in receivers:
        is_group = isinstance(receiver.who, Chat)
        if not (by.role == Role.ADMIN if is_group else receiver.who.id == by.id):
            require_owner(connection, by)
        if all(one.id != connection.id for one in connections.shared_with(db, *receiver.ids)):
            words = _("{name} is not shared with {receiver}, so nothing has changed.")
            raise Refusal(words.format(name=connection.name, receiver=receiver.who.label))
    for receiver in receivers:
        _end_share(db, connection, receiver, by)
        if receiver.ids not in ((by.id, None), (None, answered_in and answered_in.id)):
            _tell(db, receiver.who, UNSHARED, name=connection.name)
    lost_access.sweep(db, by)


def give_up_all(db: Db, receiver: Receiver, by: Person | None) -> None:
    """End every share that a person or a group has been given."""
    for connection in connections.shared_with(db, *receiver.ids):
        _end_share(db, connection, receiver, by)
    lost_access.sweep(db, by)


def _end_share(db: Db, connection: Connection, receiver: Receiver, by: Person | None) -> None:
    connections.unshare(db, connection.id, *receiver.ids)
    _record(db, "unshared", connection, by, receiver.who)
    if not by or by.id != connection.owner:
        owner = people.get(db, connection.owner)
        _tell(db, owner, GIVEN_UP, receiver=receiver.who.label, name=connection.name)


def disconnect(db: Db, connection: Connection, by: Person | None) -> None:
    """Delete a connection with its secrets and shares, and end all that rested on it.

    Its owner and the admins may. `by` is None for whoever runs the machine.
    """
    if not by or by.id != connection.owner:
        if by:
            require_admin(by)
        _tell(db, people.get(db, connection.owner), DISCONNECTED, name=connection.name)
    for who, _read_only in receivers_of(db, connection):
        _tell(db, who, UNSHARED, name=connection.name)
    lost_access.leave_to_owner(db, connection)
    connections.remove(db, connection.id)
    _record(db, "disconnected", connection, by)
    lost_access.sweep(db, by)


def show_busy(db: Db, connection: Connection | None, shown: bool, by: Person) -> None:
    """Show the members when a connection's calendar is busy, or hide it. None stands for `main`."""
    event: audit.Event = "busy on" if shown else "busy off"
    if connection:
        require_owner(connection, by)
        connections.change(db, connection.id, shows_busy=shown)
        _record(db, event, connection, by)
    else:
        require_admin(by)
        flags.put(db, Flag.MAIN_SHOWS_BUSY, shown)
        audit.add(db, event, None, by, MAIN)


def busy_words(shown: bool) -> str:
    if shown:
        return _("Members see when its calendar is busy, and never with what.")
    return _("Members do not see when its calendar is busy.")


def receivers_of(db: Db, connection: Connection) -> list[tuple[Person | Chat, bool]]:
    """List whom a connection is shared with, each with whether it is only for reading."""
    found: list[tuple[Person | Chat, bool]] = []
    for one in connections.shares_of(db, connection.id):
        if one.chat_id is not None:
            found.append((chats.get(db, one.chat_id), one.read_only))
        elif one.person_id is not None:
            found.append((people.get(db, one.person_id), one.read_only))
    return found


def possible_receivers(db: Db, owner: Person) -> list[Receiver]:
    """List the other members, and then the owner's groups. An admin knows of every group."""
    others = [one for one in people.with_roles(db) if one.role in TRUSTED and one.id != owner.id]
    theirs = group_members.groups_of(db, owner.id)
    groups = [
        group
        for group in chats.groups(db)
        if group.role in TRUSTED and (owner.role == Role.ADMIN or group.id in theirs)
    ]
    others.sort(key=lambda person: person.label.casefold())
    groups.sort(key=lambda group: group.label.casefold())
    return [*(Receiver(person, person.handle) for person in others), *map(Receiver, groups)]


def held_by(db: Db, person: Person) -> list[Connection]:
    """List a person's own connections and those shared with them, whether or not they serve."""
    return connections.owned_by(db, person.id) + connections.shared_with(db, person.id, None)


def called(name: str, among: Sequence[Connection]) -> list[Connection]:
    """Pick the connections with this name, in any case."""
    return [one for one in among if one.name.casefold() == name.casefold()]


def main_address(policy: Policy, seat: Seat) -> str | None:
    """Return the address of `main`, which may be empty, or None if the person lacks it here."""
    addresses = []
    for tool in policy.tools.values():
        internal = tool.internal
        # Those who can only ask an admin to send from it have not been given it.
        sends_freely = internal.uses == Capability.SENDER and not internal.needs_admin_without
        gives_it = internal.restricted or sends_freely or seat.role == Role.ADMIN
        if internal.uses and gives_it and policy.judge(tool, seat, {}) != NEVER:
            addresses.append(internal.main_address)
    return max(addresses, default=None)


def require_owner(connection: Connection, by: Person) -> None:
    if connection.owner != by.id or by.role not in TRUSTED:
        raise Refusal(_("Only the owner of {name} can do that.", name=connection.name))


def _record(
    db: Db,
    event: audit.Event,
    connection: Connection,
    by: Person | None,
    receiver: Person | Chat | None = None,
) -> None:
    owner = people.get(db, connection.owner)
    detail = " · ".join(filter(None, [connection.name, connection.address, owner.handle]))
    if receiver:
        detail += f" → {receiver.handle} {receiver.name}".rstrip()
    audit.add(db, event, None, by, detail, subject=(receiver or owner).handle)


def _tell(db: Db, who: Person | Chat, words: str, rights: str = "", **values: str) -> None:
    """Tell a person in private, or a group, unless Sayso is closed to them.

    `words` and `rights` are translated here, into the reader's language.
    """
    if who.role not in TRUSTED or who.id == people.OPERATOR:
        return
    chat = who if isinstance(who, Chat) else chats.private(db, who.id)
    with speaking(who.language if isinstance(who, Person) else ""), signs.on(chat.platform):
        tell(db, Place(chat.id), _(words, rights=rights and _(rights), **values))
