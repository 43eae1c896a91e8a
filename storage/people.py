"""People, and the accounts that they have on the platforms."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypedDict, Unpack

from sqlalchemy import bindparam, case, delete, exists, insert, select, update

from storage import tables
from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared
from storage.ids import ChatId, External, PersonId
from storage.tables import cards, chats, conversations, outbox, people, turns
from storage.values import Role

OPERATOR = PersonId(0)  # Whoever sits at the terminal.
BARE_BITS = 52  # No id that is written as a bare number has more.

_default_zone = ""


@dataclass(frozen=True, slots=True)
class Person:
    id: PersonId
    handle: str  # Their id, as people write it.
    name: str = ""
    language: str = ""
    language_chosen: bool = False
    zone: str = ""  # Their own, or else the default.
    role: Role | None = None
    listed: Role | None = None  # The role that the settings gave at the last start.
    knocked_at: float | None = None  # When they were last answered as a stranger.
    speaks_for: ChatId | None = None  # Set for a channel or a group's anonymous admins.
    mail: str | None = None  # Where replies to their mail are to go.
    signature: str | None = None  # The lines that end each of their mails.

    def __post_init__(self) -> None:
        if not self.zone:
            object.__setattr__(self, "zone", _default_zone)

    @property
    def label(self) -> str:
        return self.name or self.handle

    def language_with(self, of_app: str) -> str:
        """Return the language they chose, or else their app's, or else the last one known."""
        return self.language if self.language_chosen else of_app or self.language


class Changes(TypedDict, total=False):
    name: str
    language: str
    language_chosen: bool
    zone: str
    role: Role | None
    listed: Role | None
    knocked_at: float
    mail: str | None
    signature: str | None


COLUMNS = columns(people, Person)
_ALL = select(*COLUMNS)
_BY_ID = Prepared(_ALL.where(people.c.id == bindparam("id")))
_CHANGE = Prepared(update(people).where(people.c.id == bindparam("person")))
_ACCOUNTS = Prepared(
    select(tables.accounts.c.platform, tables.accounts.c.external_id).where(
        tables.accounts.c.person_id == bindparam("person")
    )
)
_BY_ACCOUNT = Prepared(
    _ALL.join(tables.accounts).where(
        tables.accounts.c.platform == bindparam("platform"),
        tables.accounts.c.external_id == bindparam("id"),
    )
)
_ACCOUNT = tables.accounts.c
_RENAME = update(tables.accounts).where(_ACCOUNT.platform == bindparam("on"))
_TAKE_USERNAME = Prepared(
    _RENAME.where(_ACCOUNT.external_id == bindparam("who"))
    .where(_ACCOUNT.username.is_distinct_from(bindparam("name")))
    .values(username=bindparam("name"))
)
_FREE_USERNAME = Prepared(
    _RENAME.where(_ACCOUNT.external_id != bindparam("who"))
    .where(_ACCOUNT.username == bindparam("name"))
    .values(username=None)
)


def use_default_zone(zone: str) -> None:
    """Set the time zone of everybody who has chosen none. It is not written to their row."""
    global _default_zone
    _default_zone = zone


def default_zone() -> str:
    return _default_zone


def own_zone(db: Db, person_id: PersonId) -> str:
    """Return the time zone that a person chose, which is empty if they use the default."""
    return db.value(select(people.c.zone).where(people.c.id == person_id)) or ""


def number_for(external: External) -> int:
    """Choose a new person's or chat's id: the platform's bare number, or else a random one."""
    return int(external.id) if external.is_bare else 1 << BARE_BITS | secrets.randbits(BARE_BITS)


def get(db: Db, person_id: PersonId) -> Person:
    """Return a person. One who is no longer stored comes back with only their id."""
    return db.first(Person, _BY_ID, id=person_id) or Person(person_id, str(person_id))


def find(db: Db, account: External) -> Person | None:
    return db.first(Person, _BY_ACCOUNT, platform=account.platform, id=account.id)


def meet(db: Db, account: External, speaks_for: ChatId | None = None) -> Person:
    """Return the person with this account, adding them if they are new."""
    return find(db, account) or get(db, add(db, [account], speaks_for)[0])


def add(db: Db, new: Collection[External], speaks_for: ChatId | None = None) -> list[PersonId]:
    """Add a person for each of these accounts, and return their ids."""
    ids = {account: PersonId(number_for(account)) for account in new}
    rows = [{"id": i, "handle": a.handle, "speaks_for": speaks_for} for a, i in ids.items()]
    db.insert_all(insert(people), rows)
    rows = [{"platform": a.platform, "external_id": a.id, "person_id": i} for a, i in ids.items()]
    db.insert_all(insert(tables.accounts), rows)
    return list(ids.values())


def accounts(db: Db, person_id: PersonId) -> dict[str, str]:
    """Return a person's id on each platform, without the accounts that Sayso made for them."""
    found = db.all(External, _ACCOUNTS, person=person_id)
    return {account.platform: account.id for account in found if not account.is_made}


def made_accounts(db: Db, person_id: PersonId) -> list[External]:
    """Return the accounts that Sayso made for a person."""
    return [one for one in db.all(External, _ACCOUNTS, person=person_id) if one.is_made]


def account_on(db: Db, person: Person, platform: str) -> External:
    """Return the account that speaks for a person on `web` or `api`. It may not be stored yet."""
    return External(platform, accounts(db, person.id).get(platform, person.handle))


def note_username(db: Db, account: External, username: str) -> None:
    """Record an account's @name, and take it from any account that had it before."""
    username = username.lower()
    if username and db.changed(_TAKE_USERNAME, on=account.platform, who=account.id, name=username):
        db.run(_FREE_USERNAME, on=account.platform, who=account.id, name=username)


def with_username(db: Db, platform: str, username: str) -> Person | None:
    row = tables.accounts.c
    holds = row.platform == platform, row.username == username.lower()
    return db.first(Person, _ALL.join(tables.accounts).where(*holds))


def change(db: Db, person_id: PersonId, /, **changes: Unpack[Changes]) -> None:
    db.run(_CHANGE, person=person_id, **changes)


def admins(db: Db) -> list[Person]:
    """Return the admins, except the terminal's operator, to whom nothing can be sent."""
    are = people.c.role == Role.ADMIN, people.c.id != OPERATOR
    return db.all(Person, _ALL.where(*are).order_by(people.c.id))


def with_roles(db: Db) -> list[Person]:
    """Return the admins, members and blocked people, except the terminal's operator."""
    have = people.c.role.is_not(None), people.c.id != OPERATOR
    return db.all(Person, _ALL.where(*have).order_by(people.c.id))


def prune_strangers(db: Db) -> None:
    """Forget a stranger after a day, or after a month if the admins were asked about them."""
    carded = exists().where(cards.c.stranger == people.c.id)
    spoke = exists().where(turns.c.requester == people.c.id)
    in_use = (
        exists().where(chats.c.person_id == people.c.id, table.c.chat == chats.c.id)
        for table in (conversations, outbox, cards)
    )
    old = people.c.knocked_at < db.now - 86400 * case((carded, 30), else_=1)
    outside = people.c.role.is_(None), people.c.listed.is_(None)
    connected = exists().where(tables.connections.c.owner == people.c.id)
    db.run(delete(people).where(*outside, old, ~spoke, ~connected, *(~used for used in in_use)))
