"""Counts the tokens that were spent, by UTC day, person and model."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select, update

from storage.engine.db import Db
from storage.engine.prepared import Prepared
from storage.ids import PersonId
from storage.tables import usage

DAY = 86400
# This made-up person's rows hold the totals, so that a budget check need not add them up.
EVERYONE = PersonId(-(2**62))
COUNTS = ("requests", "input", "cached", "output", "cache_written")


class Spent(NamedTuple):
    day: int
    person: PersonId
    model: str
    requests: int
    input: int  # It includes the tokens that were read from the cache or written to it.
    cached: int
    output: int
    cache_written: int


_TODAYS = (
    usage.c.day == bindparam("today"),
    (usage.c.person == bindparam("who")) | (usage.c.person == EVERYONE),
    usage.c.model == bindparam("name"),
)
_MORE = Prepared(
    update(usage)
    .where(*_TODAYS)
    .values({n: usage.c[n] + bindparam(f"more_{n}") for n in COUNTS})
    .returning(usage.c.person)
)
_ADD = Prepared(insert(usage))


def today(db: Db) -> int:
    """Return the number of the current UTC day, counted from 1970."""
    return int(db.now // DAY)


def add(
    db: Db,
    person: PersonId,
    model: str,
    *,
    input: int,
    cached: int,
    output: int,
    cache_written: int = 0,
) -> None:
    """Count one request, for the person and in the totals."""
    keys = {"today": today(db), "who": person, "name": model}
    counts = dict(zip(COUNTS, (1, input, cached, output, cache_written), strict=True))
    more = {f"more_{name}": count for name, count in counts.items()}
    for missing in {person, EVERYONE}.difference(db.column(_MORE, **keys, **more)):
        db.run(_ADD, day=today(db), person=missing, model=model, **counts)


def transfer(db: Db, giver: PersonId, taker: PersonId) -> None:
    """Move all of one person's usage to another person."""
    both = usage.c.person.in_([giver, taker])
    sums = (func.sum(usage.c[name]) for name in COUNTS)
    totals = (
        select(usage.c.day, usage.c.model, *sums).where(both).group_by(usage.c.day, usage.c.model)
    )
    rows = [
        {
            "day": day,
            "person": taker,
            "model": model,
            **dict(zip(COUNTS, map(int, counts), strict=True)),
        }
        for day, model, *counts in db.run(totals)
    ]
    db.run(delete(usage).where(both))
    db.insert_all(insert(usage), rows)


def spent_today(person: Any) -> Any:
    """Make a subquery for a person's tokens today. The outer statement must bind `today`."""
    theirs = usage.c.day == bindparam("today"), usage.c.person == person
    return (
        select(func.coalesce(func.sum(usage.c.input + usage.c.output), 0))
        .where(*theirs)
        .scalar_subquery()
    )


def since(db: Db, day: int, person: PersonId | None = None) -> list[Spent]:
    """Return the usage from a day on, of one person or of each person."""
    whose = usage.c.person != EVERYONE if person is None else usage.c.person == person
    return db.all(
        Spent, select(*(usage.c[name] for name in Spent._fields)).where(usage.c.day >= day, whose)
    )


def heaviest(db: Db, day: int, skip: int, limit: int) -> dict[PersonId, list[Spent]]:
    """Return people's usage from a day on, beginning with whoever has used the most tokens."""
    counted = usage.c.day >= day, usage.c.requests > 0
    ranked = (
        select(usage.c.person)
        .where(*counted, usage.c.person != EVERYONE)
        .group_by(usage.c.person)
        .order_by(func.sum(usage.c.input + usage.c.output).desc(), usage.c.person)
    )
    found: dict[PersonId, list[Spent]] = {
        person: [] for person in db.column(ranked.offset(skip).limit(limit))
    }
    theirs = select(*(usage.c[name] for name in Spent._fields)).where(usage.c.person.in_(found))
    for row in db.all(Spent, theirs.where(*counted)):
        found[row.person].append(row)
    return found


def by_day(db: Db, days: int) -> dict[int, int]:
    """Return the total tokens of each of the last `days` days, oldest first."""
    first = today(db) - days + 1
    tokens = dict.fromkeys(range(first, first + days), 0)
    for row in since(db, first, EVERYONE):
        tokens[row.day] = tokens.get(row.day, 0) + row.input + row.output
    return tokens
