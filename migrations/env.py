"""Runs inside the transaction that the store opened, so a failed upgrade changes nothing."""

from alembic import context

from storage.engine.schema import VERSION_TABLE
from storage.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
)
context.run_migrations()
