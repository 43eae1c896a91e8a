"""Stores what a call's plan adds, what its result holds, and who is correcting a request."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, add_filled, create_numbered, need, owner


def upgrade() -> None:
    add_filled("calls", item=(sa.Text, "''"), is_listing=(sa.Boolean, "FALSE"))
    op.add_column("cards", sa.Column("editor", sa.BigInteger))
    op.add_column("audit", sa.Column("looked_up", Json))
    create_numbered(
        "planned_files",
        owner("call_id", "calls"),
        need("name", sa.Text),
        need("content", sa.LargeBinary),
        sa.Column("blob", sa.BigInteger, index=True),
    )
