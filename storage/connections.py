"""People's own connections, and whom they are shared with.

The connection `main`, which the settings describe, is no row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

from sqlalchemy import ColumnElement, bindparam, delete, false, func, insert, select, update

from storage import flags
from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared, one_of
from storage.flags import Flag
from storage.ids import ChatId, ConnectionId, PersonId
from storage.tables import connections, people, shares
from storage.values import TRUSTED, Capability

MAIN = "main"  # The name of the connection in the settings.


@dataclass(frozen=True, slots=True)
class Connection:
    id: ConnectionId
    owner: PersonId
    brought_by: str  # The owner's account that connected it, as people write it.
    name: str
    address: str
    capabilities: list[Capability]
    secret: bytes  # Its settings and tokens. `tools.connections.vault` opens them.
    version: int  # It grows when the settings in `secret` change.
    shows_busy: bool  # Members may see when its calendar is busy.
    is_refused: bool  # Its login fails, and its owner has been told.


class Access(NamedTuple):
    """A connection as somebody has it in one chat."""

    id: ConnectionId
    owner: PersonId
    name: str
    address: str
    capabilities: list[Capability]
    read_only: bool


class Share(NamedTuple):
    connection_id: ConnectionId
    person_id: PersonId | None  # The person that it is shared with, if it is no group.
    chat_id: ChatId | None  # The group that it is shared with, if it is no person.
    read_only: bool
    account: str = ""  # The person's account that got it. At /link off, it stays with that one.


class Changes(TypedDict, total=False):
    owner: PersonId
    name: str
    capabilities: list[Capability]
    secret: bytes
    version: int
    shows_busy: bool
    is_refused: bool


_COLUMNS = columns(connections, Connection)
# A connection serves nobody while its owner is no member or admin.
_WITH_OWNER = connections.join(people, people.c.id == connections.c.owner)
_SERVES = one_of(people.c.role, TRUSTED)
_ACCESS = select(*(connections.c[name] for name in Access._fields[:-1])).select_from(_WITH_OWNER)
_ACCESS = _ACCESS.where(_SERVES).order_by(connections.c.id)
_SHARED = _ACCESS.add_columns(shares.c.read_only).join(
    shares, shares.c.connection_id == connections.c.id
)
_OWN = Prepared(_ACCESS.add_columns(false()).where(connections.c.owner == bindparam("person")))
_SHARED_WITH_PERSON = Prepared(_SHARED.where(shares.c.person_id == bindparam("person")))
_SHARED_WITH_GROUP = Prepared(_SHARED.where(shares.c.chat_id == bindparam("chat")))
_FIRST = Prepared(select(func.min(connections.c.id)))
_BY_ID = Prepared(select(*_COLUMNS).where(connections.c.id == bindparam("id")))


def add(
    db: Db,
    owner: PersonId,
    brought_by: str,
    name: str,
    address: str,
    capabilities: Sequence[Capability],
    secret: bytes,
) -> Connection:
    row = {"owner": owner, "brought_by": brought_by, "name": name, "address": address}
    adding = insert(connections).returning(*_COLUMNS)
    return db.one(Connection, adding, **row, capabilities=capabilities, secret=secret, at=db.now)


def get(db: Db, id: ConnectionId) -> Connection | None:
    return db.first(Connection, _BY_ID, id=id)


def everyones(db: Db) -> list[Connection]:
    return db.all(Connection, select(*_COLUMNS).order_by(connections.c.id))


def owned_by(db: Db, person: PersonId) -> list[Connection]:
    theirs = select(*_COLUMNS).where(connections.c.owner == person)
    return db.all(Connection, theirs.order_by(connections.c.id))


def showing_busy(db: Db) -> list[Connection]:
    """The connections whose calendars' busy times the members may see."""
    shown = select(*_COLUMNS).select_from(_WITH_OWNER).where(_SERVES, connections.c.shows_busy)
    found = db.all(Connection, shown.order_by(connections.c.id))
    return [one for one in found if Capability.CALENDAR in one.capabilities]


def main_shows_busy(db: Db) -> bool:
    """Whether an admin has let the members see when the calendar of `main` is busy."""
    return bool(flags.get(db, Flag.MAIN_SHOWS_BUSY))


def exist(db: Db) -> bool:
    """Whether anybody has a connection. If not, a turn needs no other query about them."""
    return db.value(_FIRST) is not None


def in_private(db: Db, person: PersonId) -> list[Access]:
    """What a person has in their private chats: their own, and then those shared with them."""
    return db.all(Access, _OWN, person=person) + db.all(Access, _SHARED_WITH_PERSON, person=person)


def in_group(db: Db, chat: ChatId) -> list[Access]:
    """What a group's members and admins have there."""
    return db.all(Access, _SHARED_WITH_GROUP, chat=chat)


def change(db: Db, id: ConnectionId, /, **changes: Unpack[Changes]) -> None:
    db.run(update(connections).where(connections.c.id == id), **changes)


def remove(db: Db, id: ConnectionId) -> None:
    db.run(delete(connections).where(connections.c.id == id))
    db.erased = True


def shared_with(db: Db, person: PersonId | None, chat: ChatId | None) -> list[Connection]:
    """The connections shared with a person or a group, even those that serve nobody just now."""
    ids = select(shares.c.connection_id).where(_is_with(person, chat))
    found = select(*_COLUMNS).where(connections.c.id.in_(ids))
    return db.all(Connection, found.order_by(connections.c.id))


def added_since(db: Db, owner: PersonId, moment: float) -> bool:
    """Whether a person has connected something since that time."""
    newer = select(connections.c.id).where(connections.c.owner == owner, connections.c.at > moment)
    return db.value(newer) is not None


def shares_of(db: Db, id: ConnectionId) -> list[Share]:
    theirs = select(*(shares.c[name] for name in Share._fields)).where(shares.c.connection_id == id)
    return db.all(Share, theirs.order_by(shares.c.id))


def share(db: Db, new: Share) -> None:
    """Add a share, or replace the one with the same person or group."""
    unshare(db, new.connection_id, new.person_id, new.chat_id)
    db.run(insert(shares), **new._asdict())


def unshare(db: Db, id: ConnectionId, person: PersonId | None, chat: ChatId | None) -> bool:
    """Returns whether there was such a share."""
    return db.changed(delete(shares).where(shares.c.connection_id == id, _is_with(person, chat)))


def move_shares(db: Db, old: ChatId, new: ChatId) -> None:
    """Give a group's shares to the chat that it has become. The new chat's own shares stay."""
    already = select(shares.c.connection_id).where(shares.c.chat_id == new)
    moving = update(shares).where(shares.c.chat_id == old, shares.c.connection_id.not_in(already))
    db.run(moving.values(chat_id=new))
    db.run(delete(shares).where(shares.c.chat_id == old))


def _is_with(person: PersonId | None, chat: ChatId | None) -> ColumnElement[bool]:
    return shares.c.person_id == person if chat is None else shares.c.chat_id == chat
