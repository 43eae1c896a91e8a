"""Flags: the few stored values that apply to the whole bot."""

from enum import StrEnum
from typing import Any

from sqlalchemy import bindparam, delete, select

from storage.engine.db import Db, upsert
from storage.engine.prepared import Prepared
from storage.tables import marks


class Flag(StrEnum):
    PAUSED = "paused"
    ADMIN_CODE = "admin code"  # The hashes of the codes that make the first admin.
    RELOADED = "reloaded"  # It changes whenever the rules and plugins are read again.
    SETTINGS_SAVED = "settings saved"  # It changes whenever the console saves settings.
    OUTAGES = "outages"  # The platforms that are out of service.
    MAIN_SHOWS_BUSY = "main shows busy"  # Members may see when the calendar of `main` is busy.
    BACKUP = "backup"  # When the backup was made. Only a backup has this flag.
    PROBE = "probe"  # Written and deleted at once, to learn whether the disk has room.


_GET = Prepared(select(marks.c.value).where(marks.c.name == bindparam("name")))


def get(db: Db, flag: Flag) -> Any:
    """Return a flag's value, or None if it is not set."""
    return db.value(_GET, name=flag)


def put(db: Db, flag: Flag, value: object) -> None:
    upsert(db, marks, {"name": flag, "value": value})


def clear(db: Db, flag: Flag) -> bool:
    """Unset a flag, and return whether it was set."""
    return db.changed(delete(marks).where(marks.c.name == flag))
