"""Gives calls a trace, from which a tool can find out whether an interrupted effect happened."""

import sqlalchemy as sa

from migrations.format2.ddl import add_filled


def upgrade() -> None:
    add_filled("calls", trace=(sa.Text, "''"))
