"""Brings a database to this release's schema."""

from importlib import resources

from sqlalchemy import Connection, inspect, text

from storage import sqlite

# The newest revision in `migrations/`. Knowing it spares a normal start the import of Alembic.
HEAD = "0001"
VERSION_TABLE = "sayso_version"  # It also tells Sayso's store from anybody else's database.


class StoreError(Exception):
    """The database cannot be used. The message is for the operator."""


def upgrade(connection: Connection) -> None:
    revision = _revision(connection)
    if revision == HEAD:
        return
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(resources.files("migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if revision is not None and revision not in known:
        raise StoreError(
            f"The database was written by a newer Sayso (format {revision}; this one knows up to "
            f"{HEAD}). It was left untouched: upgrade Sayso."
        )
    with sqlite.transaction(connection):
        command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    revision: str | None = None
    if inspect(connection).has_table(VERSION_TABLE):
        revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    connection.rollback()
    return revision
