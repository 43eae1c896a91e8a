"""The inbox, the outbox and cards, in which a platform's ids become text."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, altering, empty_main_topics, key, need, owner, rows, set_json


def upgrade() -> None:
    _inbox()
    op.create_table("cursors", key("source"), need("position", sa.Text))
    _card_parts()
    _cards()
    _outbox()


def _inbox() -> None:
    op.execute("CREATE TABLE old_inbox AS SELECT id, at FROM inbox")
    op.drop_table("inbox")
    op.create_table("inbox", key("platform"), key("event_id"), need("at", sa.Double))
    op.execute("INSERT INTO inbox SELECT 'telegram', CAST(id AS TEXT), at FROM old_inbox")
    op.drop_table("old_inbox")


def _card_parts() -> None:
    """A card was a range of message ids. Where ranges overlap, an id that was stored wins."""
    op.create_table(
        "card_parts", key("chat", sa.BigInteger), key("message_id"), owner("card_id", "cards")
    )
    for stored in ("message_id", "first_message_id"):
        op.execute(
            f"INSERT INTO card_parts SELECT chat, CAST({stored} AS TEXT), min(id) FROM cards "
            f"WHERE {stored} IS NOT NULL GROUP BY chat, {stored} ON CONFLICT DO NOTHING"
        )
    ranges = rows(
        "SELECT id, chat, first_message_id, coalesce(message_id, first_message_id - 1 + "
        "(SELECT max(parts_sent) FROM outbox WHERE card_id = cards.id AND NOT is_edit), 0) "
        "FROM cards WHERE first_message_id IS NOT NULL ORDER BY id"
    )
    parts = [
        {"chat": chat, "message": str(message), "card": card}
        for card, chat, first, last in ranges
        for message in range(first + 1, last + 1)
    ]
    if parts:
        add = "INSERT INTO card_parts VALUES (:chat, :message, :card) ON CONFLICT DO NOTHING"
        op.get_bind().execute(sa.text(add), parts)


def _cards() -> None:
    op.add_column("cards", sa.Column("position", sa.BigInteger))
    op.add_column("cards", sa.Column("is_latest", sa.Boolean))
    op.execute("UPDATE cards SET position = message_id, is_latest = FALSE")
    op.drop_index("ix_cards_chat_message_id", "cards")
    with altering("cards") as cards:
        cards.drop_column("platform")
        cards.drop_column("first_message_id")
        cards.alter_column("topic", type_=sa.Text)
        cards.alter_column("message_id", type_=sa.Text)
        cards.alter_column("is_latest", nullable=False)
        cards.add_column(sa.Column("question_id", Id))
        cards.create_foreign_key(
            "fk_cards_question_id", "questions", ["question_id"], ["id"], ondelete="CASCADE"
        )
        cards.create_index("ix_cards_question_id", ["question_id"])
        cards.create_index("ix_cards_chat_is_latest", ["chat", "is_latest"])
    empty_main_topics("cards")


def _outbox() -> None:
    op.add_column("outbox", sa.Column("in_doubt", sa.Boolean))
    op.add_column("outbox", sa.Column("at", sa.Double))
    op.execute("UPDATE outbox SET in_doubt = FALSE, at = 0")
    op.drop_index("ix_outbox_platform_chat_id", "outbox")
    with altering("outbox") as outbox:
        outbox.drop_column("platform")
        outbox.alter_column("topic", type_=sa.Text)
        outbox.alter_column("message_id", type_=sa.Text)
        outbox.alter_column("in_doubt", nullable=False)
        outbox.alter_column("at", nullable=False)
        outbox.create_index("ix_outbox_chat_id", ["chat", "id"])
    empty_main_topics("outbox")
    bodies = rows("SELECT id, body FROM outbox", "body")
    set_json("outbox", "body", {row: _with_text_ids(body) for row, body in bodies})


def _with_text_ids(body: dict[str, Any]) -> dict[str, Any]:
    if body.get("reply_to") is not None:
        body["reply_to"] = str(body["reply_to"])
    if body.get("asked_in"):
        chat, topic = body["asked_in"]
        body["asked_in"] = [chat, str(topic or "")]
    return body
