"""The console's one-time links and sign-ins, and where it is being served."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import create_numbered, key, need, owner


def upgrade() -> None:
    op.create_table(
        "sign_in_links",
        key("token_hash"),
        owner("person_id", "people"),
        need("platform", sa.Text),
        need("page", sa.Text),
        need("expires_at", sa.Double),
    )
    create_numbered(
        "sign_ins",
        need("token_hash", sa.Text, index=True),
        owner("person_id", "people"),
        need("platform", sa.Text),
        need("browser", sa.Text),
        need("began_at", sa.Double),
        need("seen_at", sa.Double),
        need("expires_at", sa.Double),
    )
    op.create_table(
        "consoles",
        key("process"),
        need("url", sa.Text),
        need("is_served", sa.Boolean),
        sa.Column("expires_at", sa.Double),
    )
