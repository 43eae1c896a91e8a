"""The library keeps each document's file, so that it can be downloaded."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, key, need


def upgrade() -> None:
    document = sa.ForeignKey("library_documents.id", ondelete="CASCADE")
    op.create_table(
        "library_originals",
        sa.Column("document_id", Id, document, primary_key=True),
        key("position", sa.Integer),
        need("content", sa.LargeBinary),
    )
