"""Records where each file came from. Format 2 said so only in the result of the call."""

import re

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import add_filled, rows

KEPT = re.compile(r" is now this chat's file (.+), for read_file\.\)$", re.MULTILINE)
SENT = re.compile(r"^The file (.+) was sent to the chat\.$", re.MULTILINE)


def upgrade() -> None:
    empty = (sa.Text, "''")
    add_filled("files", made_by=empty, sender=empty, item=empty)
    calls = rows(
        "SELECT conversation_id, tool, result FROM calls "
        "WHERE result LIKE '%, for read_file.)%' OR result LIKE '% was sent to the chat.%'"
    )
    made = [
        {"conversation": conversation, "tool": tool, "name": name}
        for conversation, tool, result in calls
        for name in (*KEPT.findall(result), *SENT.findall(result))
    ]
    if made:
        update = "UPDATE files SET made_by = :tool WHERE conversation_id = :conversation"
        op.get_bind().execute(sa.text(f"{update} AND name = :name"), made)
