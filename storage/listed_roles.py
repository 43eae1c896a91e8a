"""Applies the roles that the settings list.

A role given in the chat stays until the settings say something new about that person or group.
"""

from collections.abc import Collection, Iterable

from sqlalchemy import Table, select, update

from storage import chats, people, tables
from storage.engine.db import Db
from storage.ids import External
from storage.values import Role


def rank(role: Role | None) -> int:
    """Order roles by their rights: an admin is 2, a member is 1, and anybody else is 0."""
    if role == Role.ADMIN:
        return 2
    return 1 if role == Role.MEMBER else 0


def highest(roles: Iterable[Role | None]) -> Role | None:
    """Return the highest role, which is what a person with several listed accounts gets."""
    return max(roles, key=rank, default=None)


def apply(
    db: Db,
    admins: Collection[External],
    members: Collection[External],
    groups: Collection[External],
) -> None:
    """Give the listed people and groups their roles, and take them from those no longer listed."""
    known = {(a.platform, a.external_id): a.person_id for a in db.run(select(tables.accounts))}
    new = {account for account in (*members, *admins) if account[:2] not in known}
    known |= {account[:2]: id for account, id in zip(new, people.add(db, new), strict=True)}
    roles = {known[account[:2]]: Role.MEMBER for account in members}
    _relist(db, tables.people, roles | {known[account[:2]]: Role.ADMIN for account in admins})
    allowed = (chats.meet(db, group) for group in groups)
    _relist(db, tables.chats, {chat.moved_to or chat.id: Role.MEMBER for chat in allowed})


def _relist(db: Db, table: Table, listed: dict[int, Role]) -> None:
    """Update the rows whose listed role has changed since the last start."""
    changes: dict[tuple[Role | None, Role | None], list[int]] = {}
    for id, role, was_listed in db.run(select(table.c.id, table.c.role, table.c.listed)):
        if (now_listed := listed.get(id)) != was_listed:
            stays_blocked = now_listed is None and role == Role.BLOCKED
            changes.setdefault((role if stays_blocked else now_listed, now_listed), []).append(id)
    for (role, now_listed), ids in changes.items():
        db.run(update(table).where(table.c.id.in_(ids)), role=role, listed=now_listed)
