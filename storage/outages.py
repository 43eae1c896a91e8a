"""Which platforms are out of service, as the process that listens to them last found."""

from storage import flags
from storage.engine.db import Db
from storage.flags import Flag


def current(db: Db) -> list[str]:
    """Return the names of the platforms that are out of service."""
    return [name for name in flags.get(db, Flag.OUTAGES) or () if name in db.platforms]


def note(db: Db, platform: str, is_out: bool) -> None:
    """Record that a platform has gone out of service or come back."""
    before = set(flags.get(db, Flag.OUTAGES) or ())
    if (platform in before) != is_out:
        flags.put(db, Flag.OUTAGES, sorted(before ^ {platform}))
