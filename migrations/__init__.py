"""Alembic revisions. `storage.engine.schema` applies them at start."""
