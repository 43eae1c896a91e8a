"""Which platforms are out of service, as the process that listens to them last found."""

from storage import marks
from storage.db import Db
from storage.marks import Mark


def current(db: Db) -> list[str]:
    return [name for name in marks.get(db, Mark.OUTAGES) or () if name in db.platforms]


def note(db: Db, platform: str, is_out: bool) -> None:
    before = set(marks.get(db, Mark.OUTAGES) or ())
    if (platform in before) != is_out:
        marks.put(db, Mark.OUTAGES, sorted(before ^ {platform}))
