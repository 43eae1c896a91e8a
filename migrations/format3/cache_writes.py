"""Count the tokens that were written to a model server's cache, since they cost more."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.add_column(
        "usage", sa.Column("cache_written", sa.BigInteger, nullable=False, server_default="0")
    )
