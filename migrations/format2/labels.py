"""Format 1 knew only whether a turn was untrusted. All of it gets the strictest labels that fit."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import (
    Id,
    Json,
    add_filled,
    create_numbered,
    need,
    owner,
    rows,
    set_json,
)

PUBLIC = "('web_search', 'get_current_weather')"
# The built-in tools that guests had, apart from `read_page`, which may have read a private host.
OPEN_TO_ALL = """(
    'calculate', 'make_chart', 'make_table', 'query_files', 'read_file', 'remember',
    'search_history', 'send_email', 'set_reminder', 'set_timezone'
)"""


def upgrade() -> None:
    _list_firsts()
    tainted = "SELECT first_untrusted IS NOT NULL FROM old_firsts WHERE conversation = {}"
    op.add_column("turns", sa.Column("aside", sa.BigInteger))
    _steps()
    op.add_column("calls", sa.Column("undo", Json))
    add_filled(
        "calls",
        untrusted=(sa.Boolean, "SELECT untrusted FROM steps WHERE id = calls.step_id"),
        brings_untrusted=(sa.Boolean, "SELECT untrusted FROM turns WHERE id = calls.turn_id"),
        audience=(
            sa.Text,
            f"CASE WHEN tool IN {PUBLIC} THEN 'public' WHEN tool IN {OPEN_TO_ALL} "
            "THEN 'conversation' WHEN tool = 'read_page' THEN 'members' ELSE 'holders' END",
        ),
    )
    add_filled("reminders", trusted=(sa.Boolean, f"NOT ({tainted.format('conversation_id')})"))
    ever = tainted.format("conversations.id")
    add_filled(
        "conversations",
        untrusted_notes=(Json, f"CASE WHEN ({ever}) THEN notes ELSE '[]' END"),
        has_untrusted=(sa.Boolean, ever),
        summary_untrusted=(sa.Boolean, ever),
    )
    op.drop_table("old_firsts")
    _cards()
    create_numbered(
        "vouches",
        need("conversation_id", Id),
        sa.ForeignKeyConstraint(["conversation_id"], ["conversations.id"], ondelete="CASCADE"),
        owner("turn_id", "turns"),
        need("key", sa.Text),
        need("kind", sa.Text),
        sa.Column("person_id", sa.BigInteger),
        need("source", sa.Text),
    )
    op.create_index("ix_vouches_conversation_id_key", "vouches", ["conversation_id", "key"])


def _list_firsts() -> None:
    """In each conversation, the first untrusted turn and the first that guests could not see."""
    op.execute(
        "CREATE TABLE old_firsts AS SELECT id AS conversation, "
        "(SELECT min(id) FROM turns WHERE conversation_id = conversations.id "
        " AND (untrusted OR listening OR context != '' AND kind != 'task')) AS first_untrusted, "
        "(SELECT min(turn_id) FROM calls WHERE conversation_id = conversations.id "
        f" AND tool NOT IN {PUBLIC} AND tool NOT IN {OPEN_TO_ALL}) AS first_withheld "
        "FROM conversations"
    )
    op.create_index("ix_old_firsts", "old_firsts", ["conversation"])


def _steps() -> None:
    since = (
        "EXISTS (SELECT 1 FROM turns JOIN old_firsts ON conversation = conversation_id "
        "WHERE turns.id = steps.turn_id AND turns.id >= {})"
    )
    op.add_column("steps", sa.Column("holders", Json))
    op.execute(
        f"""UPDATE steps SET holders = '["members"]' WHERE {since.format("first_withheld")}"""
    )
    add_filled("steps", untrusted=(sa.Boolean, since.format("first_untrusted")))


def _cards() -> None:
    """A card knew only which destinations nobody had typed, and offered no attachments."""
    query = (
        "SELECT requests.id, content, tool, arguments FROM requests "
        "JOIN calls ON calls.id = requests.call_id"
    )
    contents = {}
    for request, content, tool, arguments in rows(query, "content", "arguments"):
        contents[request] = content
        if tool == "send_email" and arguments.get("attachments"):
            content["files"] = arguments["attachments"]
        content["origins"] = [[place, "nowhere"] for place in content.pop("unfamiliar")]
    set_json("requests", "content", contents)
