"""The connections that people have begun to make in the console."""

import sqlalchemy as sa

from migrations.format2.ddl import create_numbered, need, owner


def upgrade() -> None:
    create_numbered(
        "connection_drafts",
        owner("person_id", "people"),
        need("secret", sa.LargeBinary),
        need("state_hash", sa.Text),
        need("expires_at", sa.Double),
    )
