"""Tokens spent, by UTC day, person and model."""

from sqlalchemy import bindparam, insert, update

from storage.db import Db
from storage.tables import usage

_MORE = (
    update(usage)
    .where(*(usage.c[key] == bindparam(f"the_{key}") for key in ("day", "person", "model")))
    .values({n: usage.c[n] + bindparam(f"more_{n}") for n in ("input", "cached", "output")})
)


def add(db: Db, person: int, model: str, **tokens: int) -> None:
    keys = {"day": int(db.now // 86400), "person": person, "model": model}
    values = {f"the_{k}": v for k, v in keys.items()} | {f"more_{k}": v for k, v in tokens.items()}
    if not db.changed(_MORE, **values):
        db.run(insert(usage), **keys, **tokens)
