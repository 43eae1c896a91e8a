"""Runs inside the transaction that `storage.schema` opened, so a failed upgrade changes nothing."""

from alembic import context

from storage.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
