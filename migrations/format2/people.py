"""`people` held groups too, all under Telegram's ids. It becomes people, accounts and chats.

Everybody keeps their number, so no other table's references change. In format 1 a negative id was
a group or a channel, a private chat had its person's id, and 0 was the terminal.
"""

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import insert, key, need, owner, rows

EVERYONE = -(2**62)  # The totals in `usage`.
PLATFORM = "CASE WHEN id = 0 THEN 'terminal' ELSE 'telegram' END"
HANDLE = "CAST(id AS TEXT)"
# Every id that stands for a person. A negative one is a chat that spoke with its own voice.
PEOPLE = f"""
    SELECT id FROM people
        WHERE id >= 0 OR language_chosen OR zone != '' OR knocked_at IS NOT NULL
    UNION SELECT requester FROM turns
    UNION SELECT author FROM turns
    UNION SELECT requester FROM calls
    UNION SELECT author FROM reminders
    UNION SELECT person_id FROM approvals
    UNION SELECT stranger FROM cards WHERE stranger IS NOT NULL
    UNION SELECT person FROM usage WHERE person != {EVERYONE}
"""
CHATS = """
    SELECT id FROM people WHERE id < 0 OR reachable
    UNION SELECT moved_to FROM people WHERE moved_to IS NOT NULL
    UNION SELECT chat FROM conversations
    UNION SELECT chat FROM cards
    UNION SELECT chat FROM outbox
    UNION SELECT chat FROM previews
"""


def upgrade() -> None:
    _list_ids()
    # For now every id has a row in `people`, so that one query can read them all.
    op.execute(
        "INSERT INTO people (id, name, language, language_chosen, zone, reachable) "
        "SELECT id, '', '', FALSE, '', FALSE FROM old_ids WHERE TRUE ON CONFLICT DO NOTHING"
    )
    _chats()
    _people()
    op.create_table(
        "accounts",
        key("platform"),
        key("external_id"),
        owner("person_id", "people"),
        sa.Column("username", sa.Text),
    )
    op.execute(f"INSERT INTO accounts SELECT {PLATFORM}, {HANDLE}, id, NULL FROM people")
    op.drop_table("old_ids")


def _list_ids() -> None:
    """Makes a table of every id that is mentioned, and what it stands for."""
    people = {person for (person,) in rows(PEOPLE)}
    chats = {chat for (chat,) in rows(CHATS)}
    bodies = rows("SELECT body FROM outbox", "body")
    chats |= {body["asked_in"][0] for (body,) in bodies if body.get("asked_in")}
    chats |= {person for person in people if person < 0}
    people |= {chat for chat in chats if chat >= 0}
    ids = op.create_table(
        "old_ids",
        key("id", sa.BigInteger),
        need("is_person", sa.Boolean),
        need("is_chat", sa.Boolean),
    )
    insert(
        ids, [{"id": i, "is_person": i in people, "is_chat": i in chats} for i in people | chats]
    )


def _chats() -> None:
    op.create_table(
        "chats",
        key("id", sa.BigInteger),
        need("platform", sa.Text),
        sa.Column("external_id", sa.Text),
        need("handle", sa.Text),
        need("is_group", sa.Boolean),
        need("name", sa.Text),
        sa.Column("role", sa.Text),
        sa.Column("listed", sa.Text),
        sa.Column("moved_to", sa.BigInteger),
        owner("person_id", "people", nullable=True),
        need("reachable", sa.Boolean),
    )
    op.create_index(
        "ix_chats_platform_external_id", "chats", ["platform", "external_id"], unique=True
    )
    add = "INSERT INTO chats (id, platform, external_id, handle, is_group, name, reachable"
    select = f"SELECT id, {PLATFORM}, {HANDLE}, {HANDLE}"
    op.execute(
        f"{add}, role, listed, moved_to) {select}, TRUE, name, FALSE, role, listed, moved_to "
        "FROM people WHERE id < 0"
    )
    op.execute(
        f"{add}, person_id) {select}, FALSE, '', reachable, id "
        "FROM people JOIN old_ids USING (id) WHERE id >= 0 AND is_chat"
    )


def _people() -> None:
    op.execute("DELETE FROM people WHERE id IN (SELECT id FROM old_ids WHERE NOT is_person)")
    op.add_column("people", sa.Column("handle", sa.Text))
    op.add_column("people", sa.Column("speaks_for", sa.BigInteger))
    op.execute(f"UPDATE people SET handle = {HANDLE}")
    op.execute("UPDATE people SET speaks_for = id, role = NULL, listed = NULL WHERE id < 0")
    with op.batch_alter_table("people") as people:
        people.drop_column("reachable")
        people.drop_column("moved_to")
        people.alter_column("handle", nullable=False)
