"""API keys, and the questions that scripts have asked."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, Json, create_numbered, need, owner


def upgrade() -> None:
    create_numbered(
        "keys",
        owner("chat_id", "chats"),
        need("secret_hash", sa.Text, unique=True, index=True),
        need("at", sa.Double),
        sa.Column("used_at", sa.Double),
    )
    turn = sa.ForeignKey("turns.id", ondelete="CASCADE")
    op.create_table(
        "script_turns",
        sa.Column("id", Id, turn, primary_key=True, autoincrement=False),
        owner("conversation_id", "conversations"),
        need("fingerprint", sa.Text, index=True),
        sa.Column("idempotency_key", sa.Text, index=True),
        need("messages", Json),
        need("at", sa.Double),
        sa.Column("answered_at", sa.Double),
        sa.Column("held_until", sa.Double, index=True),
    )
