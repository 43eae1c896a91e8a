"""Calls for later, cards for many, standing yeses, and reminders for other people."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, add_filled, add_indexed, create_numbered, need, owner


def upgrade() -> None:
    op.add_column("turns", sa.Column("task", sa.BigInteger))
    op.add_column("turns", sa.Column("run", sa.BigInteger))
    op.add_column("calls", sa.Column("planned", Json))
    op.add_column("calls", sa.Column("not_before", sa.Double))
    add_filled("calls", unasked=(sa.Boolean, "FALSE"))
    op.add_column("reminders", sa.Column("recipient", sa.BigInteger))
    add_indexed("cards", sa.Column("step_id", sa.BigInteger))
    op.add_column("people", sa.Column("mail", sa.Text))
    create_numbered(
        "standings",
        owner("task", "reminders"),
        need("giver", sa.BigInteger),
        need("tool", sa.Text),
        need("fingerprint", sa.Text),
        need("destinations", Json),
        need("sources", Json),
        need("most", sa.Integer),
        need("run", sa.BigInteger),
        need("used", sa.Integer),
        need("expires_at", sa.Double),
        need("warned", sa.Boolean),
    )
