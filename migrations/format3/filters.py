"""Gives watches a folder. A watch that has one is a filter, which moves its mail there."""

import sqlalchemy as sa

from migrations.format2.ddl import add_filled


def upgrade() -> None:
    add_filled("watches", folder=(sa.Text, "''"))
