"""A backup of the whole home, as a zip file, and `sayso restore` for either kind of backup."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from bot.runtime import process
from bot.services import library
from bot.settings import Settings, SettingsError, load
from storage import StoreError
from storage.engine import backups
from storage.engine.safety_copies import REPLACED, SIDE_FILES
from storage.engine.store import is_shared
from tools.builtin.skills import folders as skills
from tools.connections.vault import KEY_FILE

STORE = "sayso.db"
FILES = (".env", "sayso.toml", "mcp.json", "apis.json", KEY_FILE)
FOLDERS = ("plugins", "tokens", "matrix", skills.FOLDER, library.FOLDER)


def back_up_all(settings: Settings, target: Path) -> None:
    """Write the store, settings, plugins and keys to a new zip file that only we can read."""
    if target.exists():
        raise StoreError(f"{target} exists already.")
    try:
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=target.parent) as folder:
            store = Path(folder, STORE)
            draft = Path(folder, "draft.zip")
            asyncio.run(backups.backup(settings.store_url, store))
            draft.touch(mode=0o600)
            with zipfile.ZipFile(
                draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
            ) as archive:
                archive.write(store, STORE)
                # The key in use may be only in the environment, which no backup has.
                if key := settings.secret_key.get_secret_value():
                    archive.writestr(KEY_FILE, f"{key}\n")
                for file in _files_of(settings.home):
                    name = file.relative_to(settings.home)
                    if not (key and name == Path(KEY_FILE)):
                        archive.write(_snapshot(file, Path(folder)), name)
            draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"The backup failed: {error}") from error


def _files_of(home: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    found = [home / name for name in FILES] + skills.files_to_back_up(home, fail)
    for top in filter(Path.is_dir, (home / name for name in FOLDERS if name != skills.FOLDER)):
        for folder, _folders, names in os.walk(top, onerror=fail, followlinks=True):
            if Path(folder).name != "__pycache__":
                found += (Path(folder, name) for name in names if not name.endswith(SIDE_FILES))
    return filter(Path.is_file, found)


def _snapshot(file: Path, scratch: Path) -> Path:
    """Return a consistent copy of a SQLite database, which may be in use, or else the file."""
    with file.open("rb") as stream:
        if stream.read(16) != b"SQLite format 3\0":
            return file
    (copy := scratch / "copy").unlink(missing_ok=True)
    with (
        contextlib.closing(sqlite3.connect(file)) as old,
        contextlib.closing(sqlite3.connect(copy)) as new,
    ):
        old.backup(new)
    return copy


def restore(backup: Path) -> Path | None:
    """Restore a backup. Return the folder that keeps what was replaced, if anything was."""
    environment = dict(os.environ)  # Copy it now, before `load` adds the current .env to it.
    settings = load()
    home = settings.home
    url = settings.store_url
    store = process.place_of_store(settings)
    try:
        with (
            process.all_stopped(store),
            tempfile.TemporaryDirectory(prefix=".restore-", dir=home) as folder,
        ):
            staged = Path(folder)
            moves = {}
            if _stage(backup, staged):
                _check_settings(staged, settings, environment)
                moves = {home / name: staged / name for name in (*FILES, *FOLDERS)}
            asyncio.run(backups.check_backup(staged / STORE, backup.stat().st_mtime))
            if is_shared(url):  # `move` requires an empty database, so no bot can be using it.
                asyncio.run(backups.move(staged / STORE, url))
            else:
                moves |= {Path(f"{store}{e}"): staged / f"{STORE}{e}" for e in ("", *SIDE_FILES)}
            return _swap(moves, home)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise StoreError(f"{backup} was not restored: {error}") from error


def _stage(backup: Path, staged: Path) -> bool:
    """Unpack a backup into a folder. Return whether it is a backup of the whole home."""
    with backup.open("rb") as stream:
        is_archive = stream.read(2) == b"PK"
    if not is_archive:
        shutil.copyfile(backup, staged / STORE)
        # A database copied by hand has its latest changes in the -wal file.
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{backup}-wal", staged / f"{STORE}-wal")
        return False
    with zipfile.ZipFile(backup) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        for member in members:
            if not _is_backup_member(member.filename):
                raise StoreError(f"{backup} is not a backup: it holds {member.filename!r}.")
            if member.flag_bits & 1:
                raise StoreError(f"{backup} is encrypted, which no backup of Sayso's is.")
        if STORE not in archive.namelist():
            raise StoreError(f"{backup} is not a backup: it has no {STORE}.")
        if sum(member.file_size for member in members) > shutil.disk_usage(staged).free:
            raise StoreError(f"The disk has no room for what {backup} holds.")
        for member in members:  # Each member is extracted as a plain file, never as a link.
            is_program = member.external_attr >> 16 & 0o100
            Path(archive.extract(member, staged)).chmod(0o700 if is_program else 0o600)
    return True


def _is_backup_member(name: str) -> bool:
    """Whether a path in an archive is one that a backup may hold."""
    parts = PurePosixPath(name).parts
    is_in_folder = len(parts) > 1 and parts[0] in FOLDERS
    return name in (STORE, *FILES) or (is_in_folder and ".." not in parts and "\\" not in name)


def _check_settings(staged: Path, present: Settings, environment: dict[str, str]) -> None:
    """Check that the backup's settings load, and that they name the current store.

    Otherwise a backup could choose which database it replaces.
    """
    os.environ.clear()
    os.environ.update(environment, SAYSO_HOME=str(staged))
    try:
        restored = load()
    except SettingsError as error:
        raise SettingsError(f"The backup's settings cannot be used. {error}") from None
    finally:
        os.environ["SAYSO_HOME"] = str(present.home)
    url = restored.database_url or f"sqlite:///{present.home / STORE}"
    if url != present.store_url:
        raise StoreError(
            "The backup's settings name another database than this home's. Nothing was changed. "
            "Say which is meant: set SAYSO_DATABASE_URL in the environment, for this command "
            "and for Sayso afterwards."
        )


def _swap(moves: dict[Path, Path], home: Path) -> Path | None:
    """Set the current files aside and move the staged ones in. A failure undoes every move."""
    kept = None
    with contextlib.ExitStack() as undo:
        for place in filter(os.path.lexists, moves):
            prefix = time.strftime(REPLACED)
            kept = kept or Path(tempfile.mkdtemp(prefix=prefix, dir=home))
            shutil.move(place, kept / place.name)
            undo.callback(shutil.move, kept / place.name, place)
        for place, staged in moves.items():
            if staged.exists():
                shutil.move(staged, place)
                undo.callback(shutil.move, place, staged)
        undo.pop_all()
    return kept
