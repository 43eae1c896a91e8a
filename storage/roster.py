"""Lists people for the admins, a page at a time."""

from sqlalchemy import case, exists, func, or_, select

from storage.engine.db import Db
from storage.people import COLUMNS, OPERATOR, Person
from storage.tables import accounts, cards, people
from storage.values import Role

_ALL = select(*COLUMNS).where(people.c.id != OPERATOR, people.c.speaks_for.is_(None))


def get(db: Db, person_id: int) -> Person | None:
    """Return somebody whose role an admin may change, if there is such a person."""
    return db.first(Person, _ALL.where(people.c.id == person_id))


def page(db: Db, sought: str, skip: int, limit: int) -> list[Person]:
    """Return those who have a role or are in the settings: admins first, and then by name.

    With `sought`, return only those whose name, id or @name contains it.
    """
    chosen = _ALL.where(or_(people.c.role.is_not(None), people.c.listed.is_not(None)))
    is_role = ((people.c.role == role, rank) for rank, role in enumerate((Role.ADMIN, Role.MEMBER)))
    order = case(*is_role, else_=2), people.c.name == "", func.lower(people.c.name), people.c.id
    chosen = chosen.order_by(*order)
    if not sought:
        return db.all(Person, chosen.offset(skip).limit(limit))
    written = accounts.c.platform + ":" + accounts.c.external_id
    by_account = select(accounts.c.person_id).where(
        written.icontains(sought, autoescape=True)
        | accounts.c.username.icontains(sought.removeprefix("@"), autoescape=True)
    )
    holders = set(db.column(by_account))
    # SQLite ignores the case of ASCII letters only, so the names are compared here.
    names = db.mapping(chosen.with_only_columns(people.c.id, people.c.name))
    ids = [
        id for id, name in names.items() if id in holders or sought.casefold() in name.casefold()
    ]
    return db.all(Person, chosen.where(people.c.id.in_(ids[skip : skip + limit])))


def waiting(db: Db, limit: int) -> list[Person]:
    """Return the strangers who have asked to be let in, the latest first."""
    carded = exists().where(cards.c.stranger == people.c.id)
    asks = people.c.knocked_at.is_not(None), or_(carded, people.c.knocked_at > db.now - 86400)
    chosen = _ALL.where(people.c.role.is_(None), *asks)
    return db.all(Person, chosen.order_by(people.c.knocked_at.desc()).limit(limit))
