"""Brings a database to this release's schema."""

from importlib import resources
from types import ModuleType
from typing import Any

from sqlalchemy import Connection, inspect, text

from storage.engine.db import Db
from storage.tables import metadata

# The newest revision in `migrations/`. With it, a normal start need not import Alembic.
HEAD = "0003"
SCRIPTS = resources.files("migrations")
VERSION_TABLE = "sayso_version"  # It also tells Sayso's store from anybody else's database.


class StoreError(Exception):
    """The database cannot be used. The message is for the operator."""


class Outdated(StoreError):
    """The database is empty or of an older format, and the caller did not allow changing it."""


def upgrade(connection: Connection, backend: ModuleType, migrate: bool) -> None:
    """Create or upgrade the tables. If that is needed and `migrate` is false, raise `Outdated`."""
    if (revision := _revision(connection)) == HEAD:
        return
    if revision is not None and revision not in _known_revisions():
        raise StoreError(
            f"The database was written by a newer Sayso (format {revision}; this one knows up to "
            f"{HEAD}). It was left untouched: upgrade Sayso."
        )
    if not migrate:
        raise Outdated("The database will be set up or upgraded when `sayso run` next starts.")
    with backend.reshaping(Db(connection, 0)):
        backend.prepare(connection)
        if (revision := _revision(connection)) is None:  # Check again under the lock.
            _create(connection)
        elif revision != HEAD:
            backend.keep_copy(connection, revision)
            apply_revisions(connection)


def apply_revisions(connection: Connection) -> None:
    """Run the Alembic revisions that the database lacks."""
    from alembic import command

    command.upgrade(_config(connection), "head")


def _create(connection: Connection) -> None:
    """Create the newest schema without importing Alembic. A test checks that the two agree."""
    metadata.create_all(connection, checkfirst=False)
    connection.execute(text(f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)"))
    connection.execute(text(f"INSERT INTO {VERSION_TABLE} VALUES (:head)"), {"head": HEAD})


def _known_revisions() -> set[str]:
    from alembic.script import ScriptDirectory

    return {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}


def _config(connection: Connection | None = None) -> Any:
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    return config


def _revision(connection: Connection) -> str | None:
    revision: str | None = None
    if inspect(connection).has_table(VERSION_TABLE):
        revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision
