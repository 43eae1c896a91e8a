"""Gives a queued message's priority a column. Format 2 kept it in the message's JSON."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import add_filled, rows, set_json


def upgrade() -> None:
    add_filled("outbox", can_wait=(sa.Boolean, "FALSE"))
    bodies = dict(rows("SELECT id, body FROM outbox", "body"))
    changed = {row: body for row, body in bodies.items() if "can_wait" in body}
    for row, body in changed.items():
        update = sa.text("UPDATE outbox SET can_wait = :can_wait WHERE id = :id")
        op.get_bind().execute(update, {"id": row, "can_wait": bool(body.pop("can_wait"))})
    set_json("outbox", "body", changed)
