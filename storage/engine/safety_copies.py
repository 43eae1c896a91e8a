"""The copies of the store that Sayso makes by itself, before an upgrade or a restore.

What people erase is not erased from these copies, so the copies expire. They are recognised by the
exact names that Sayso gives them, so the operator's own backups are never deleted.
"""

import contextlib
import glob
import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import text

from storage.engine.db import Db
from storage.engine.store import Store

log = logging.getLogger(__name__)

DAYS = 14
USUAL_NAME = "sayso.db"
SIDE_FILES = ("-wal", "-shm", "-journal")  # SQLite keeps these beside a database.
REPLACED = "replaced-%Y%m%d-%H%M%S-"  # The start of a restore folder's name, for `strftime`.

# PostgreSQL does not record when a schema was made, so we keep the date in its comment.
_SCHEMAS = text(
    "SELECT nspname, obj_description(oid, 'pg_namespace') FROM pg_namespace "
    "WHERE nspname ~ '^sayso_format_[0-9]{4}$' AND pg_has_role(nspowner, 'USAGE') ORDER BY nspname"
)
_DATED = "Sayso deletes this copy. It has known of it since Unix time "


class Copy(NamedTuple):
    name: str
    made_at: float
    file: Path | None = None  # None for a schema on PostgreSQL.

    @property
    def expires_at(self) -> float:
        return self.made_at + DAYS * 86400


def find(db: Db, home: Path) -> list[Copy]:
    """List the safety copies that exist now."""
    if db.connection.dialect.name == "sqlite":
        return list(_files(home, Path(db.connection.engine.url.database or "")))
    schemas = [Copy(name, _date_in(comment) or db.now) for name, comment in db.run(_SCHEMAS)]
    return [*schemas, *_files(home, home / USUAL_NAME)]  # SQLite may have been used earlier.


async def expire(store: Store, home: Path) -> None:
    """Delete the expired copies. One that cannot be deleted is tried again next time."""
    if store.is_shared:
        await store.write(_date_schemas)
    for copy in await store.read(find, home):
        if copy.expires_at > store.clock():
            continue
        try:
            if copy.file:
                _delete(copy.file)
            else:
                await store.write(_drop_schema, copy.name)
        except OSError as error:
            log.warning("The expired copy %s could not be deleted: %s", copy.name, error)
        else:
            log.info("The copy %s was %d days old, and is deleted.", copy.name, DAYS)


def _files(home: Path, store: Path) -> Iterator[Copy]:
    upgraded = f"{glob.escape(store.name)}.format-{'[0-9]' * 4}"
    for file in sorted([*store.parent.glob(upgraded), *store.parent.glob(f"{upgraded}.part")]):
        with contextlib.suppress(FileNotFoundError):  # Another process has just deleted it.
            yield Copy(file.name, file.stat().st_mtime, file)
    for folder in sorted(home.glob("replaced-*")):
        file, made_at = folder / store.name, _restored_at(folder)
        if made_at and file.is_file() and file.resolve() != store.resolve():
            yield Copy(f"{folder.name}/{file.name}", made_at, file)


def _restored_at(folder: Path) -> float | None:
    """Return when a restore made this folder, or None if no restore did.

    The file's own date is of no use, since the file was only moved there.
    """
    if found := re.fullmatch(r"(replaced-\d{8}-\d{6}-)\w{8}", folder.name):
        with contextlib.suppress(ValueError, OSError):
            return min(time.mktime(time.strptime(found[1], REPLACED)), folder.stat().st_mtime)
    return None


def _delete(file: Path) -> None:
    """Delete a copy. A restore's folder stays if it also holds settings or plugins."""
    for ending in (*SIDE_FILES, ""):
        Path(f"{file}{ending}").unlink(missing_ok=True)
    if _restored_at(file.parent) and not any(file.parent.iterdir()):
        file.parent.rmdir()


def _date_in(comment: str | None) -> int | None:
    found = re.fullmatch(rf"{re.escape(_DATED)}(\d+)", comment or "")
    return int(found[1]) if found else None


def _date_schemas(db: Db) -> None:
    """Write today's date on each undated schema. Its days are counted from then."""
    for name, comment in db.run(_SCHEMAS):
        if not _date_in(comment):
            db.run(text(f"COMMENT ON SCHEMA {name} IS '{_DATED}{int(db.now)}'"))


def _drop_schema(db: Db, name: str) -> None:
    db.run(text(f"DROP SCHEMA IF EXISTS {name} CASCADE"))
