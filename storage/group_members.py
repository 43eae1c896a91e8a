"""The members who have written to Sayso in a group, and are not known to have left it.

A row names an account rather than a person, so it stays true when accounts are linked or unlinked.
"""

from sqlalchemy import bindparam, delete, select

from storage.engine.db import Db, upsert
from storage.engine.prepared import Prepared
from storage.ids import ChatId, External, PersonId
from storage.tables import accounts, chats, group_members
from storage.values import Role

_ROW = group_members.c
_IS_THEIRS = (accounts.c.platform == _ROW.platform) & (accounts.c.external_id == _ROW.external_id)
_GROUPS = Prepared(
    select(chats.c.id, chats.c.role)
    .select_from(accounts.join(group_members, _IS_THEIRS).join(chats, chats.c.id == _ROW.chat_id))
    .where(accounts.c.person_id == bindparam("person"))
)


def add(db: Db, group: ChatId, account: External) -> None:
    row = {"platform": account.platform, "external_id": account.id, "chat_id": group}
    upsert(db, group_members, row)


def remove(db: Db, group: ChatId, account: External) -> None:
    theirs = _ROW.platform == account.platform, _ROW.external_id == account.id
    db.run(delete(group_members).where(_ROW.chat_id == group, *theirs))


def clear(db: Db, group: ChatId) -> None:
    db.run(delete(group_members).where(_ROW.chat_id == group))


def move(db: Db, old: ChatId, new: ChatId) -> None:
    members = select(_ROW.platform, _ROW.external_id).where(_ROW.chat_id == old)
    for account in db.all(External, members):
        add(db, new, account)
    clear(db, old)


def groups_of(db: Db, person_id: PersonId) -> tuple[ChatId, ...]:
    """Return the allowed groups that a person is in."""
    roles = db.mapping(_GROUPS, person=person_id)
    return tuple(group for group, role in roles.items() if role == Role.MEMBER)
