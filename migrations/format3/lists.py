"""Lists, their items, the messages that show them, and who is in which group."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, altering, create_numbered, key, need, owner


def upgrade() -> None:
    create_numbered(
        "lists",
        owner("conversation_id", "conversations"),
        need("name", sa.Text),
        need("trusted", sa.Boolean),
    )
    create_numbered(
        "list_items",
        owner("list_id", "lists"),
        need("text", sa.Text),
        need("trusted", sa.Boolean),
        need("author", sa.BigInteger),
        sa.Column("recipient", sa.BigInteger),
        sa.Column("due_at", sa.Double),
        need("zone", sa.Text),
        sa.Column("alert_at", sa.Double, index=True),
        sa.Column("done_at", sa.Double),
    )
    op.create_table(
        "group_members",
        key("platform"),
        key("external_id"),
        sa.Column("chat_id", Id, sa.ForeignKey("chats.id", ondelete="CASCADE"), primary_key=True),
    )
    with altering("cards") as cards:
        cards.add_column(sa.Column("list_id", Id))
        cards.add_column(sa.Column("item_id", sa.BigInteger))
        cards.create_foreign_key(
            "fk_cards_list_id", "lists", ["list_id"], ["id"], ondelete="CASCADE"
        )
        cards.create_index("ix_cards_list_id", ["list_id"])
