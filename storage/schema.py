"""Brings a database to this release's schema."""

from importlib import resources
from types import ModuleType

from sqlalchemy import Connection, inspect, text

from storage.db import Db

# The newest revision in `migrations/`. Knowing it spares a normal start the import of Alembic.
HEAD = "0001"
SCRIPTS = resources.files("migrations")
VERSION_TABLE = "sayso_version"  # It also tells Sayso's store from anybody else's database.


class StoreError(Exception):
    """The database cannot be used. The message is for the operator."""


class Outdated(StoreError):
    """It is empty or of an older format, and the caller did not want it changed."""


def upgrade(connection: Connection, backend: ModuleType, migrate: bool) -> None:
    if (revision := _revision(connection)) == HEAD:
        return
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if revision is not None and revision not in known:
        raise StoreError(
            f"The database was written by a newer Sayso (format {revision}; this one knows up to "
            f"{HEAD}). It was left untouched: upgrade Sayso."
        )
    if not migrate:
        raise Outdated("The database will be set up or upgraded when `sayso run` next starts.")
    with backend.transaction(Db(connection, 0)):
        if (revision := _revision(connection)) not in (None, HEAD):  # Again, now under the lock.
            backend.keep_copy(connection, revision)
        backend.prepare(connection)
        command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    revision: str | None = None
    if inspect(connection).has_table(VERSION_TABLE):
        revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return revision
