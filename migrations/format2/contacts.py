"""The shared address book."""

import sqlalchemy as sa

from migrations.format2.ddl import Json, create_numbered, need


def upgrade() -> None:
    create_numbered(
        "contacts",
        need("name", sa.Text),
        need("emails", Json),
        need("phones", Json),
        need("company", sa.Text),
    )
