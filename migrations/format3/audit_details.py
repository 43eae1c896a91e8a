"""Gives the audit columns for a detail's kind and values, and for whom an event is about.

Format 2 kept these only inside the English `detail`, so that is parsed here, once. It stays as it
is, since `sayso audit` prints it.
"""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, rows

PATTERNS = {
    "by_rule": r"by a rule",
    "by_first_run_link": r"by the first-run link",
    "by_standing_yes": r"by standing yes (\d+)",
    "standing_yes": r"standing yes (\d+)",
    "approvals": r"(\d+) of (\d+)",
    "standing_yes_for_task": r"(\d+), for task (\d+)",
    "from_backup": r"from a backup of (\d[-\d :UTC]*)",
    "invitation": r"invitation (\d+)",
    "invitation_for": r"invitation (\d+), for (\d+)",
    "by_invitation": r"(.*), by invitation (\d+)",
    "rules_and_plugins": r"rules: (\d+), plugins: (\d+)",
    "reason": r"The reason: (.*)",
    "revised": r"A revised request replaces it\.",
    "similar_approved": r"A request much like it was approved\.",
    "postponed": r"It was put off until later\.",
    "withdrawn_by_model": r"The assistant withdrew it\.",
    "chat_restarted": r"The chat began afresh\.",
    "chat_erased": r"The chat was erased\.",
    "right_lost": r"The requester lost the right\.",
    "requester_blocked": r"The requester was blocked\.",
    "tool_changed": r"The tool was changed or removed\.",
}
FIRST_VALUE_IS_TEXT = ("from_backup", "by_invitation", "reason")
# The detail of these events is a tool's own result, even if it reads like a remark of Sayso's.
RESULTS = ("done", "failed", "unknown")
# The detail of these events begins with the handle of a person or a chat.
WITH_SUBJECT = ("admitted", "promoted", "demoted", "blocked", "listen on", "listen off", "erased")


def upgrade() -> None:
    op.add_column("audit", sa.Column("detail_kind", sa.Text))
    op.add_column("audit", sa.Column("detail_values", Json))
    op.add_column("audit", sa.Column("subject", sa.Text))
    changes = []
    for row_id, event, detail in rows("SELECT id, event, detail FROM audit WHERE detail <> ''"):
        kind, values = (None, None) if event in RESULTS else _parse(detail)
        has_subject = event in WITH_SUBJECT and kind != "by_first_run_link"
        subject = detail.partition(" ")[0] if has_subject else None
        if kind or subject:
            changes.append({"id": row_id, "kind": kind, "filled": values, "subject": subject})
    if changes:
        update = sa.text(
            "UPDATE audit SET detail_kind = :kind, detail_values = :filled, subject = :subject "
            "WHERE id = :id"
        )
        op.get_bind().execute(update.bindparams(sa.bindparam("filled", type_=Json)), changes)


def _parse(detail: str) -> tuple[str | None, list[Any] | None]:
    for kind, pattern in PATTERNS.items():
        if found := re.fullmatch(pattern, detail, re.DOTALL):
            values = found.groups()
            if kind in FIRST_VALUE_IS_TEXT:
                return kind, [values[0], *map(int, values[1:])]
            return kind, list(map(int, values))
    return None, None
