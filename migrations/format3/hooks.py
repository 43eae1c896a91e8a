"""A task can be a hook's, and hooks' deliveries wait in a table of their own."""

import sqlalchemy as sa

from migrations.format2.ddl import add_indexed, create_numbered, need


def upgrade() -> None:
    add_indexed("reminders", sa.Column("hook", sa.Text))
    create_numbered(
        "hook_deliveries",
        need("hook", sa.Text, index=True),
        need("text", sa.Text),
        need("restored", sa.Boolean),
        sa.Column("retry_at", sa.Double),
        need("given_up", sa.Boolean),
    )
