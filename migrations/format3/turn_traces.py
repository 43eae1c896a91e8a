"""Steps and calls keep what /why shows, and a call keeps the subject that its plan looked up."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json, add_filled


def upgrade() -> None:
    op.add_column("steps", sa.Column("trace", Json))
    op.add_column("calls", sa.Column("ruling", Json))
    op.add_column("calls", sa.Column("started_at", sa.Double))
    op.add_column("calls", sa.Column("ended_at", sa.Double))
    add_filled("calls", subject=(sa.Text, "''"))
