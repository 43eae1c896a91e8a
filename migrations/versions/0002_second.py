"""Storage format 2."""

import hashlib
import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Json = sa.JSON(none_as_null=True)
UNSETTLED = "('pending', 'joined', 'approved', 'running')"
# Format 1's built-in tools that only read, or change only Sayso's own rows.
NOT_ACTING = """(
    'calculate', 'describe_database', 'forget', 'get_current_weather', 'make_chart', 'make_table',
    'query_database', 'query_files', 'read_file', 'read_page', 'remember', 'schedule_task',
    'search_history', 'set_reminder', 'set_timezone', 'web_search'
)"""


def upgrade() -> None:
    _questions()
    op.add_column("turns", sa.Column("author", sa.BigInteger))
    op.add_column("turns", sa.Column("pieces", Json))
    op.add_column("outbox", sa.Column("in_doubt", sa.Boolean, nullable=False, server_default="0"))
    _add_indexed("reminders", sa.Column("planned_at", sa.Double))
    op.execute("UPDATE reminders SET planned_at = due_at WHERE cron != ''")
    op.add_column("files", sa.Column("owner", sa.BigInteger))
    op.create_index("ix_files_owner_size", "files", ["owner", "size"])
    op.execute(
        "UPDATE files SET owner = "
        "(SELECT chat FROM conversations WHERE id = files.conversation_id AND chat >= 0)"
    )
    _audit()
    _fingerprints()


def _add_indexed(table: str, column: sa.Column[Any]) -> None:
    op.add_column(table, column)
    op.create_index(f"ix_{table}_{column.name}", table, [column.name])


def _questions() -> None:
    owner = sa.ForeignKey("conversations.id", ondelete="CASCADE")
    questions = op.create_table(
        "questions",
        sa.Column("id", Id, primary_key=True),
        sa.Column("conversation_id", Id, owner, nullable=False, index=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    db, marks = op.get_bind(), sa.table("marks", sa.column("name"), sa.column("value", Json))
    asked = marks.c.name.like("forget %")
    existing = set(db.scalars(sa.text("SELECT id FROM conversations")))
    for name, (token, expires_at) in db.execute(sa.select(marks).where(asked)).all():
        if (conversation := int(name.split()[1])) in existing:
            row = {"conversation_id": conversation, "token": token, "expires_at": expires_at}
            db.execute(questions.insert(), row)
    db.execute(marks.delete().where(asked))

    last = _last_number("cards")
    with op.batch_alter_table("cards", table_kwargs={"sqlite_autoincrement": True}) as cards:
        cards.add_column(sa.Column("question_id", Id))
        cards.add_column(sa.Column("is_latest", sa.Boolean, nullable=False, server_default="0"))
        cards.create_foreign_key(
            "fk_cards_question_id", "questions", ["question_id"], ["id"], ondelete="CASCADE"
        )
        cards.create_index("ix_cards_question_id", ["question_id"])
        cards.create_index("ix_cards_chat_is_latest", ["chat", "is_latest"])
    if last:
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'cards'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('cards', {last})")


def _last_number(table: str) -> int | None:
    """SQLite forgets it when a table is made anew."""
    db, last = op.get_bind(), sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name")
    return db.scalar(last, {"name": table}) if db.dialect.name == "sqlite" else None


def _audit() -> None:
    """The words of calls that did not act outside go when their conversation is erased."""
    _add_indexed("audit", sa.Column("call_id", sa.BigInteger))
    _add_indexed("audit", sa.Column("conversation_id", sa.BigInteger))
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
    _audit_without_requests()


def _audit_without_requests() -> None:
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


def _fingerprints() -> None:
    """Format 1 hashed a tool's whole schema. Now a fingerprint lists what a yes depends on."""
    op.execute(
        "UPDATE calls SET fingerprint = "
        "CASE WHEN plugin = '' THEN '' ELSE 'schema=' || fingerprint END "
        f"WHERE state IN {UNSETTLED}"
    )
    mails = sa.text(
        "SELECT call_id, layout FROM requests JOIN calls ON calls.id = call_id "
        f"WHERE tool = 'send_email' AND plugin = '' AND state IN {UNSETTLED}"
    ).columns(layout=Json)
    for call, layout in op.get_bind().execute(mails).all():
        sender = hashlib.sha256(layout["fields"][0][1].encode()).hexdigest()[:16]  # The From line.
        op.execute(f"UPDATE calls SET fingerprint = 'sender={sender}' WHERE id = {call}")
