"""People's own connections, their shares, and the columns that refer to them."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, add_filled, add_indexed, create_numbered, need, owner


def upgrade() -> None:
    create_numbered(
        "connections",
        owner("owner", "people"),
        need("brought_by", sa.Text),
        need("name", sa.Text),
        need("address", sa.Text),
        need("capabilities", Json),
        need("secret", sa.LargeBinary),
        need("version", sa.Integer),
        need("shows_busy", sa.Boolean),
        need("is_refused", sa.Boolean),
        need("refreshing_until", sa.Double),
        need("at", sa.Double),
    )
    create_numbered(
        "shares",
        owner("connection_id", "connections"),
        owner("person_id", "people", nullable=True),
        owner("chat_id", "chats", nullable=True),
        need("read_only", sa.Boolean),
        need("account", sa.Text),
    )
    for table in ("calls", "watches", "standings"):
        op.add_column(table, sa.Column("connection_id", sa.BigInteger))
    add_indexed("files", sa.Column("connection_id", sa.BigInteger))
    add_filled("calls", is_confidential=(sa.Boolean, "FALSE"))
    add_filled("conversations", summary_resources=(Json, "'[]'"))
