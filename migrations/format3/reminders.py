"""Lets a reminder repeat by a rule, and be for everybody in a group."""

import sqlalchemy as sa

from migrations.format2.ddl import add_filled


def upgrade() -> None:
    add_filled("reminders", repeat_rule=(sa.Text, "''"), for_everybody=(sa.Boolean, "FALSE"))
