"""The library: its documents, their passages, the search index, and what its folder held."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, Json, create_numbered, key, need, owner


def upgrade() -> None:
    create_numbered(
        "library_documents",
        need("name", sa.Text, index=True),
        need("state", sa.Text, index=True),
        need("platform", sa.Text),
        sa.Column("attachment", Json),
        sa.Column("author", sa.BigInteger),
        sa.Column("conversation_id", sa.BigInteger),
        need("fingerprint", sa.Text),
        need("passages", sa.Integer),
        need("indexed", sa.Integer),
        need("length", sa.BigInteger),
        need("tables", Json),
        need("description", sa.Text),
        need("fault", sa.Text),
        need("size", sa.BigInteger),
        need("pages", sa.Integer),
        sa.Column("doubts", Json),
        need("has_original", sa.Boolean),
        need("at", sa.Double),
    )
    create_numbered(
        "library_passages",
        owner("document_id", "library_documents"),
        need("page", sa.Integer),
        need("heading", sa.Text),
        need("text", sa.Text),
    )
    passage = sa.ForeignKey("library_passages.id", ondelete="CASCADE")
    op.create_table(
        "library_terms",
        key("term"),
        sa.Column("passage_id", Id, passage, primary_key=True, index=True),
        need("document_id", sa.BigInteger),
        need("frequency", sa.Integer),
        need("length", sa.Integer),
        sqlite_with_rowid=False,
    )
    document = sa.ForeignKey("library_documents.id", ondelete="CASCADE")
    op.create_table(
        "library_pieces",
        sa.Column("document_id", Id, document, primary_key=True),
        key("position", sa.Integer),
        need("content", sa.LargeBinary),
    )
    op.create_table("library_files", key("name"), need("digest", sa.Text))
