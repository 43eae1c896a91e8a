"""The audit's rows learn which call and which conversation their words belong to."""

import hashlib
import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.calls import UNSETTLED
from migrations.format2.ddl import Json, add_indexed

# Format 1's built-in tools that only read, or change only Sayso's own rows.
NOT_ACTING = """(
    'calculate', 'describe_database', 'forget', 'get_current_weather', 'make_chart', 'make_table',
    'query_database', 'query_files', 'read_file', 'read_page', 'remember', 'schedule_task',
    'search_history', 'set_reminder', 'set_timezone', 'web_search'
)"""


def upgrade() -> None:
    """The words of calls that did not act outside go when their conversation is erased."""
    add_indexed("audit", sa.Column("call_id", sa.BigInteger))
    add_indexed("audit", sa.Column("conversation_id", sa.BigInteger))
    op.execute("UPDATE audit SET call_id = (SELECT call_id FROM requests WHERE id = audit.request)")
    acted = f"event IN ('done', 'unknown') AND tool NOT IN {NOT_ACTING}"
    idle = (
        "request IS NOT NULL AND request NOT IN "
        f"(SELECT request FROM audit WHERE request IS NOT NULL AND {acted})"
    )
    op.execute(
        "UPDATE audit SET conversation_id = "
        f"(SELECT conversation_id FROM calls WHERE id = audit.call_id) WHERE {idle}"
    )
    # Their conversation is gone already, so no /forget would ever reach them.
    op.execute(f"UPDATE audit SET arguments = NULL, detail = '' WHERE call_id IS NULL AND {idle}")
    # Arguments that are still there when a call is done would be kept for good.
    op.execute(
        f"UPDATE audit SET arguments = NULL WHERE tool IN {NOT_ACTING} "
        f"AND call_id IN (SELECT id FROM calls WHERE state IN {UNSETTLED})"
    )
    _link_without_requests()


def _link_without_requests() -> None:
    """The rows of a call that a rule allowed or refused name no call. Its words tell which."""

    def key(row: sa.Row[Any]) -> tuple[int, int, str, bytes]:
        words = hashlib.sha256(json.dumps(row.arguments, sort_keys=True).encode()).digest()
        return moved.get(row.chat, row.chat), row.requester, row.tool, words

    def rows(query: str) -> sa.Result[Any]:
        return db.execute(sa.text(query).columns(arguments=Json))

    db = op.get_bind()
    groups = db.execute(sa.text("SELECT id, moved_to FROM people WHERE moved_to IS NOT NULL"))
    moved = {group.id: group.moved_to for group in groups}
    calls = {
        key(call): {"call": call.id, "conversation": call.conversation_id}
        for call in rows(
            "SELECT calls.id, conversation_id, chat, requester, tool, arguments FROM calls "
            "JOIN conversations ON conversations.id = conversation_id WHERE request_id IS NULL "
            "AND state NOT IN ('done', 'unknown', 'invalid') ORDER BY calls.id"
        )
    }
    entries = [
        (entry.id, entry.event, key(entry))
        for entry in rows(
            "SELECT id, event, chat, requester, tool, arguments FROM audit "
            "WHERE request IS NULL AND tool IS NOT NULL"
        )
    ]
    acted = {call for _, event, call in entries if event in ("done", "unknown")}
    link = sa.text(
        "UPDATE audit SET call_id = :call, conversation_id = :conversation WHERE id = :id"
    )
    drop = sa.text("UPDATE audit SET arguments = NULL, detail = '' WHERE id = :id")
    for entry, event, call in entries:
        if call not in acted or event not in ("allowed", "done", "unknown"):
            db.execute(link if call in calls else drop, {"id": entry, **calls.get(call, {})})
