"""The members and admins, as their colleagues name them when they look for a free time."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Text, cast, select

from storage import connections, people, tables
from storage.engine.db import Db
from storage.ids import ConnectionId, PersonId
from storage.people import Person
from storage.values import TRUSTED, Capability, Role

_CAPABILITIES = cast(tables.connections.c.capabilities, Text)
_FIRST_CALENDAR = (
    select(tables.connections.c.id).where(_CAPABILITIES.contains(Capability.CALENDAR)).limit(1)
)


class Colleague(NamedTuple):
    """A member or admin. Among their calendars, None stands for `main`."""

    person: Person
    ids: set[str]  # Their accounts' ids, as people write them. All these names are in lower case.
    usernames: set[str]
    addresses: set[str]
    calendars: list[ConnectionId | None]
    shown: list[ConnectionId | None]  # The calendars whose busy times the members may see.


class _Account(NamedTuple):
    person_id: PersonId
    platform: str
    external_id: str
    username: str | None


def have_calendars(db: Db) -> bool:
    """Whether somebody has connected a calendar, or an admin has shown `main`'s busy times."""
    return db.value(_FIRST_CALENDAR) is not None or connections.main_shows_busy(db)


def everybody(db: Db, main_has_calendar: bool) -> list[Colleague]:
    """List the members and admins. `main`'s calendar is that of each admin who has no other."""
    found = {
        person.id: Colleague(person, {person.handle.lower()}, set(), set(), [], [])
        for person in people.with_roles(db)
        if person.role in TRUSTED
    }
    accounts = select(*(tables.accounts.c[name] for name in _Account._fields))
    for account in db.all(_Account, accounts.where(tables.accounts.c.person_id.in_(found))):
        found[account.person_id].ids.add(f"{account.platform}:{account.external_id}".lower())
        if account.username:
            found[account.person_id].usernames.add(account.username)
    owned = defaultdict(list)
    for connection in connections.everyones(db):
        owned[connection.owner].append(connection)
    shown: set[ConnectionId | None] = {one.id for one in connections.showing_busy(db)}
    if connections.main_shows_busy(db):
        shown.add(None)
    for one in found.values():
        theirs = owned[one.person.id]
        addresses = [connection.address for connection in theirs] or [one.person.mail or ""]
        one.addresses.update(address.lower() for address in addresses if address)
        one.calendars.extend(c.id for c in theirs if Capability.CALENDAR in c.capabilities)
        if main_has_calendar and one.person.role == Role.ADMIN and not one.calendars:
            one.calendars.append(None)
        one.shown.extend(id for id in one.calendars if id in shown)
    return list(found.values())
