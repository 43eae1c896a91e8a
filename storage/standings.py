"""Standing yeses: each lets one task use one tool, with the same arguments, in every run."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

from sqlalchemy import ColumnElement, delete, insert, select, update

from storage.engine.db import Db, columns
from storage.ids import ConnectionId, PersonId, TurnId
from storage.tables import standings


class Cover(NamedTuple):
    """What a call must have in common with the one that the yes was given for."""

    task: int
    tool: str
    fingerprint: str
    destinations: list[str]
    arguments: dict[str, Any]
    connection_id: ConnectionId | None


@dataclass(frozen=True, slots=True)
class Standing:
    id: int
    task: int
    tool: str
    fingerprint: str
    destinations: list[str]
    arguments: dict[str, Any]
    connection_id: ConnectionId | None
    giver: PersonId
    sources: list[str]  # The private sources that a call's prompt may hold.
    most: int  # How many calls it covers in a run.
    run: TurnId  # The latest run that used it.
    used: int  # How often that run used it.
    expires_at: float
    warned: bool  # Its giver was told that it lapses soon.


class Changes(TypedDict, total=False):
    run: TurnId
    used: int
    warned: bool


def _find(db: Db, *conditions: ColumnElement[bool]) -> list[Standing]:
    found = select(*columns(standings, Standing)).where(*conditions)
    return db.all(Standing, found.order_by(standings.c.id))


def add(
    db: Db,
    cover: Cover,
    giver: PersonId,
    sources: list[str],
    most: int,
    run: TurnId,
    expires_at: float,
) -> int:
    """The run in which it is given has had its calls."""
    more = {"giver": giver, "sources": sources, "most": most, "used": most, "run": run}
    adding = insert(standings).returning(standings.c.id)
    return int(db.value(adding, **cover._asdict(), **more, expires_at=expires_at))


def everyones(db: Db) -> list[Standing]:
    return _find(db, standings.c.expires_at > db.now)


def of_task(db: Db, task: int) -> list[Standing]:
    return _find(db, standings.c.task == task, standings.c.expires_at > db.now)


def holds(db: Db, number: int) -> bool:
    """False once it has been revoked, has lapsed, or has gone with its task."""
    return bool(_find(db, standings.c.id == number, standings.c.expires_at > db.now))


def lapsing(db: Db, before: float) -> list[Standing]:
    """Those whose givers have not been told."""
    return _find(db, standings.c.expires_at < before, ~standings.c.warned)


def change(db: Db, number: int, /, **changes: Unpack[Changes]) -> None:
    db.run(update(standings).where(standings.c.id == number), **changes)


def remove(db: Db, number: int) -> None:
    db.run(delete(standings).where(standings.c.id == number))


def prune(db: Db) -> None:
    db.run(delete(standings).where(standings.c.expires_at <= db.now))


def clear(db: Db) -> None:
    db.run(delete(standings))
