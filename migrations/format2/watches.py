"""A watch on the mailbox is a reminder that is never due."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Json


def upgrade() -> None:
    op.add_column("reminders", sa.Column("watch", Json))
