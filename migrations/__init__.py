"""Alembic revisions. `storage.schema` applies them at start."""
