"""Conversations, with their files and reminders."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import add_indexed, altering, empty_main_topics, rows, set_json

GATHERING_SECONDS = 1.5  # How long format 1 waited for the next piece of a message.


def upgrade() -> None:
    op.drop_index("ix_conversations_platform_chat_topic", "conversations")
    with altering("conversations") as conversations:
        conversations.drop_column("platform")
        conversations.alter_column("chat", nullable=True)
        conversations.alter_column("topic", type_=sa.Text)
        conversations.create_index("ix_conversations_chat_topic", ["chat", "topic"], unique=True)
    empty_main_topics("conversations")
    _gatherings()
    _file_owners()
    add_indexed("reminders", sa.Column("planned_at", sa.Double))
    op.execute("UPDATE reminders SET planned_at = due_at WHERE cron != ''")


def _gatherings() -> None:
    waiting = "SELECT id, gathering FROM conversations WHERE gathering IS NOT NULL"
    as_lists = {
        row: [old["turn"], old["sender"], old["at"], old["until"] - GATHERING_SECONDS, old["until"]]
        for row, old in rows(waiting, "gathering")
    }
    set_json("conversations", "gathering", as_lists)


def _file_owners() -> None:
    """A private chat's files are its person's. The table is large, so it is never made anew."""
    op.add_column("files", sa.Column("owner", sa.BigInteger))
    op.execute(
        "UPDATE files SET owner = chat FROM conversations "
        "WHERE conversations.id = conversation_id AND chat >= 0"
    )
    op.create_index("ix_files_owner_size", "files", ["owner", "size"])
