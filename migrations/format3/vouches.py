"""Takes back the trust that a stranger got when a reply to him was approved with no warning."""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import rows


def upgrade() -> None:
    cards = rows(
        "SELECT calls.turn_id, requests.content FROM requests "
        "JOIN calls ON calls.id = requests.call_id "
        "WHERE CAST(requests.content AS TEXT) LIKE '%\"sender\"%'",
        "content",
    )
    unwarned = [
        {"turn": turn, "key": value.casefold()}
        for turn, content in cards
        for value, kind, *_rest in content["origins"]
        if kind == "sender"
    ]
    if unwarned:
        delete = "DELETE FROM vouches WHERE kind = 'approved' AND turn_id = :turn AND key = :key"
        op.get_bind().execute(sa.text(delete), unwarned)
