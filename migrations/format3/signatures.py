"""Give each person a signature for their mail."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.add_column("people", sa.Column("signature", sa.Text))
