"""Calls and their requests: what a yes depends on, and who has given one."""

import hashlib

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import (
    Json,
    add_filled,
    altering,
    create_numbered,
    insert,
    need,
    owner,
    rows,
)

UNSETTLED = "('pending', 'joined', 'approved', 'running')"


def upgrade() -> None:
    op.add_column("calls", sa.Column("shown_length", sa.Integer))
    add_filled("calls", has_pictures=(sa.Boolean, "FALSE"))
    create_numbered("pictures", owner("call_id", "calls"), need("content", sa.LargeBinary))
    _fingerprints()
    _approvals()
    with altering("requests") as requests:
        requests.drop_column("approvers")
        requests.alter_column("layout", new_column_name="content")


def _approvals() -> None:
    """Format 1 kept the time of a request's latest yes only, so each yes gets that."""
    approvals = create_numbered(
        "approvals",
        owner("request_id", "requests"),
        need("person_id", sa.BigInteger),
        need("at", sa.Double),
    )
    requests = rows("SELECT id, approvers, decided_at FROM requests ORDER BY id", "approvers")
    yeses = [
        {"request_id": request, "person_id": person, "at": at or 0}
        for request, approvers, at in requests
        for person in approvers
    ]
    insert(approvals, yeses)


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
