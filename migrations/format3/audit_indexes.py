"""Indexes the audit, so that the console finds a page of it without reading it all."""

from alembic import op


def upgrade() -> None:
    for column in ("at", "request", "tool", "requester", "actor", "subject"):
        op.create_index(f"ix_audit_{column}", "audit", [column])
