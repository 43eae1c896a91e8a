"""A standing yes pins its call's arguments, and a request remembers its standing yes.

Format 2 kept both facts only in the audit, so they are copied from there. A standing yes whose
arguments are not on record pins an empty set of them, and so covers nothing until it is renewed.
"""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, add_filled, rows, set_json


def upgrade() -> None:
    op.create_index("ix_turns_task", "turns", ["task"])
    op.add_column("steps", sa.Column("sources", Json))
    add_filled("standings", arguments=(Json, "'{}'"))
    given = rows(
        "SELECT audit.detail, calls.arguments FROM audit JOIN calls ON calls.id = audit.call_id "
        "WHERE audit.event = 'standing'",
        "arguments",
    )
    by_number = {int(detail.partition(",")[0]): arguments for detail, arguments in given if detail}
    set_json("standings", "arguments", by_number)

    op.add_column("requests", sa.Column("standing", sa.BigInteger))
    covered = rows(
        "SELECT audit.request, audit.detail FROM audit JOIN calls ON calls.id = audit.call_id "
        "WHERE audit.detail LIKE 'by standing yes %' AND calls.unasked"
    )
    for request, detail in covered:
        op.execute(f"UPDATE requests SET standing = {int(detail.split()[-1])} WHERE id = {request}")
