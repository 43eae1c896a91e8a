"""`marks` also held questions, previews and quotas. Each gets a table of its own."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import create_numbered, insert, key, need, owner, rows

MINUTE, HOUR, DAY = 60, 3600, 86400
HOURLY = ("replies to strangers", "cards for strangers", "closed groups")


def upgrade() -> None:
    marks = {mark.name: mark.value for mark in rows("SELECT name, value FROM marks", "value")}
    _questions(marks)
    _previews(marks)
    _quotas(marks)
    op.execute("DELETE FROM marks WHERE name NOT IN ('paused', 'admin code', 'backup')")


def _questions(marks: dict[str, Any]) -> None:
    """From `forget CONVERSATION`, unless that conversation is gone."""
    questions = create_numbered(
        "questions",
        owner("conversation_id", "conversations"),
        need("token", sa.Text),
        need("expires_at", sa.Double),
    )
    asked = [
        {"conversation_id": conversation, "token": mark[0], "expires_at": mark[1]}
        for (conversation,) in rows("SELECT id FROM conversations ORDER BY id")
        if (mark := marks.get(f"forget {conversation}"))
    ]
    insert(questions, asked)


def _previews(marks: dict[str, Any]) -> None:
    """From `preview CHAT MESSAGE`."""
    previews = op.create_table("previews", key("chat", sa.BigInteger), key("message_id"))
    shown = [name.split() for name in marks if name.startswith("preview ")]
    insert(previews, [{"chat": int(chat), "message_id": message} for _, chat, message in shown])


def _quotas(marks: dict[str, Any]) -> None:
    quotas = op.create_table(
        "quotas",
        key("name"),
        need("began", sa.Double),
        need("ends", sa.Double),
        need("used", sa.Integer),
    )
    counted = []
    for mark, value in marks.items():
        if quota := _as_quota(mark):
            (name, seconds), (began, used) = quota, value
            counted.append({"name": name, "began": began, "ends": began + seconds, "used": used})
    insert(quotas, counted)


def _as_quota(mark: str) -> tuple[str, int] | None:
    """Its name as a quota, and its period, which format 1 did not store."""
    if mark in HOURLY:
        return mark, HOUR
    if mark.startswith("pace "):
        return f"rate limit {mark.removeprefix('pace ')}", MINUTE
    if mark == "alert privacy mode":
        return "alert group notice telegram", 365 * DAY
    return (mark, DAY) if mark.startswith("alert ") else None
