"""Record which of people's connections a note, a reminder, a turn or a file may quote."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json


def upgrade() -> None:
    op.add_column("conversations", sa.Column("note_quotes", Json))
    for table in ("reminders", "turns", "files"):
        op.add_column(table, sa.Column("quotes", Json))
