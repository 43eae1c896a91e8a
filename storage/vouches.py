"""An index of the destinations that somebody has vouched for. Cards do not warn of them."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, or_, select

from storage.engine.db import Db
from storage.engine.prepared import Prepared
from storage.ids import ConversationId, PersonId, TurnId
from storage.tables import people, vouches
from storage.values import OriginKind, Role


class Vouch(NamedTuple):
    kind: OriginKind
    source: str  # A person's name, or a directory's.


_WEAKEST_FIRST = [OriginKind.DIRECTORY, OriginKind.APPROVED, OriginKind.TYPED]
_ADD = Prepared(insert(vouches))
_FORGET_TYPED = Prepared(
    delete(vouches).where(
        vouches.c.turn_id == bindparam("turn"), vouches.c.kind == OriginKind.TYPED
    )
)
_NAME = func.coalesce(func.nullif(people.c.name, ""), people.c.handle, vouches.c.source)
_FIND = (
    select(vouches.c.key, vouches.c.kind, func.max(_NAME))
    .outerjoin(people, people.c.id == vouches.c.person_id)
    .where(vouches.c.conversation_id == bindparam("conversation"))
    .where(vouches.c.key.in_(bindparam("keys", expanding=True)))
    .where(or_(vouches.c.person_id.is_(None), people.c.role.in_([Role.ADMIN, Role.MEMBER])))
    .group_by(vouches.c.key, vouches.c.kind)
)


def add(
    db: Db,
    conversation_id: ConversationId,
    turn_id: TurnId,
    keys: Collection[str],
    kind: OriginKind,
    by: PersonId | str,
) -> None:
    """`by` is the person who typed or approved them, or the directory that lists them."""
    who = {"person_id": None, "source": by} if isinstance(by, str) else {"person_id": by}
    same = {"conversation_id": conversation_id, "turn_id": turn_id, "kind": kind} | who
    db.insert_all(_ADD, [same | {"key": key} for key in keys])


def forget_typed(db: Db, turn_id: TurnId) -> None:
    db.run(_FORGET_TYPED, turn=turn_id)


def find(db: Db, conversation_id: ConversationId, keys: Collection[str]) -> dict[str, Vouch]:
    """The strongest vouch for each key. A person's counts only while they are a member or admin."""
    found = db.run(_FIND, conversation=conversation_id, keys=list(keys))
    rows = sorted(found, key=lambda row: _WEAKEST_FIRST.index(row[1]))
    return {key: Vouch(kind, source) for key, kind, source in rows}
