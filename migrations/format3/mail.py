"""Gives watches a table and answered reminders a column, and updates stored mail calls.

In format 2 a watch was a reminder with a JSON column and a due time in the far future, and an
answered reminder was a notice whose `rounds` was 1.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, altering, insert, need, rows, set_json

BUILT_IN_CALLS = "FROM calls WHERE plugin = ''"


def upgrade() -> None:
    _move_watches()
    _update_cancelled_watches()
    _mark_answered_reminders()
    _plan_moves_and_marks()
    _lapse_forwards()


def _move_watches() -> None:
    old = rows("SELECT id, watch FROM reminders WHERE watch IS NOT NULL", "watch")
    with altering("reminders") as batch:
        batch.alter_column("due_at", nullable=True)
    op.execute("UPDATE reminders SET due_at = NULL WHERE watch IS NOT NULL")
    with altering("reminders") as batch:
        batch.drop_column("watch")
    reminder = sa.ForeignKey("reminders.id", ondelete="CASCADE")
    watches = op.create_table(
        "watches",
        sa.Column("id", Id, reminder, primary_key=True, autoincrement=False),
        need("text", sa.Text),
        need("sender", sa.Text),
        need("once", sa.Boolean),
        need("cursor", sa.Text),
        need("restored", sa.Double),
    )
    insert(watches, [{"id": number, **_watch(*stored)} for number, stored in old])


def _watch(text: str, sender: str, once: bool, cursor: Any, restored: float = 0) -> dict[str, Any]:
    """Name the parts of format 2's list. The IMAP back end reads the old cursor as JSON text."""
    return {
        "text": text,
        "sender": sender,
        "once": once,
        "cursor": json.dumps(cursor),
        "restored": restored,
    }


def _update_cancelled_watches() -> None:
    """A call that cancelled a watch keeps the whole of it, for /undo."""
    cancelled = rows(f"SELECT id, undo {BUILT_IN_CALLS} AND tool = 'cancel_reminder'", "undo")
    updated = {
        call: undo | {"due_at": None, "watch": _watch(*undo["watch"])}
        for call, undo in cancelled
        if undo and undo.get("watch")
    }
    set_json("calls", "undo", updated)


def _mark_answered_reminders() -> None:
    op.add_column("turns", need("answered", sa.Boolean, server_default=sa.false()))
    op.execute(
        "UPDATE turns SET answered = TRUE, rounds = 0 WHERE kind = 'notice' AND rounds > 0 "
        "AND id IN (SELECT turn_id FROM passages WHERE kind = 'reminder')"
    )


def _plan_moves_and_marks() -> None:
    """These calls had no plan. They get one that finds each mail by its id alone."""
    calls = rows(
        f"SELECT id, arguments {BUILT_IN_CALLS} AND tool IN ('move_mail', 'mark_mail')", "arguments"
    )
    plans = {
        call: [[id, "", ""] for id in arguments["ids"]]
        for call, arguments in calls
        if isinstance(arguments, dict) and isinstance(arguments.get("ids"), list)
    }
    set_json("calls", "planned", plans)


def _lapse_forwards() -> None:
    """A forward's card did not show all that would be sent, so no yes to it may hold.

    A call lapses when its fingerprint has a term that its tool does not have.
    """
    calls = rows(f"SELECT id, arguments {BUILT_IN_CALLS} AND tool = 'send_email'", "arguments")
    lapse = sa.text(
        "UPDATE calls SET fingerprint = fingerprint || ' forward=unseen' WHERE id = :id"
    )
    for call, arguments in calls:
        if isinstance(arguments, dict) and arguments.get("forward"):
            op.get_bind().execute(lapse, {"id": call})
