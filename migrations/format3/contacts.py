"""Gives contacts a nickname, postal addresses, a birthday and labels."""

import sqlalchemy as sa

from migrations.format2.ddl import Json, add_filled


def upgrade() -> None:
    add_filled(
        "contacts",
        nickname=(sa.Text, "''"),
        streets=(Json, "'[]'"),
        birthday=(sa.Text, "''"),
        labels=(Json, "'{}'"),
    )
