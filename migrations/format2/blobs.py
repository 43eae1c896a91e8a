"""Large content in pieces. What format 1 kept stays in its own row."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import add_indexed, create_numbered, need, owner


def upgrade() -> None:
    create_numbered(
        "blobs",
        sa.Column("conversation_id", sa.BigInteger),
        need("size", sa.BigInteger),
        need("at", sa.Double),
    )
    create_numbered("blob_pieces", owner("blob_id", "blobs"), need("content", sa.LargeBinary))
    for name in ("content_blob", "text_blob", "database_blob"):
        add_indexed("files", sa.Column(name, sa.BigInteger))
    op.add_column("outbox", sa.Column("blob", sa.BigInteger))
