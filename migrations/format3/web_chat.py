"""The web chat's conversations, messages and files."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, create_numbered, need, owner


def upgrade() -> None:
    create_numbered(
        "web_topics",
        sa.Column("chat", Id, sa.ForeignKey("chats.id", ondelete="CASCADE")),
        need("topic", sa.Text),
        need("title", sa.Text),
        sa.Column("titled_at", sa.Double),
        need("changes", sa.BigInteger),
        need("at", sa.Double),
    )
    op.create_index("ix_web_topics_chat_topic", "web_topics", ["chat", "topic"], unique=True)
    create_numbered(
        "web_messages",
        need("topic_id", Id),
        need("key", sa.Text),
        need("version", sa.BigInteger),
        need("is_own", sa.Boolean),
        need("body", sa.JSON),
        sa.Column("at", sa.Double, nullable=False, index=True),
        sa.ForeignKeyConstraint(["topic_id"], ["web_topics.id"], ondelete="CASCADE"),
    )
    op.create_index("ix_web_messages_topic_id_id", "web_messages", ["topic_id", "id"])
    op.create_index(
        "ix_web_messages_topic_id_key", "web_messages", ["topic_id", "key"], unique=True
    )
    create_numbered(
        "web_files",
        owner("message_id", "web_messages"),
        need("name", sa.Text),
        need("size", sa.BigInteger),
        sa.Column("blob", sa.BigInteger, index=True),
        need("content", sa.LargeBinary),
    )
