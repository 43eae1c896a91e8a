"""Moves invitations and link codes from JSON lists in `marks` into tables of their own.

Format 2 knew only from the audit who had been taken out since an invitation was made. Those people
are barred from it here. This step reads `audit.subject`, so it runs after `audit_details`.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from migrations.format2.ddl import Id, create_numbered, insert, key, need, rows

INVITATION_SECONDS = 7 * 86400


def upgrade() -> None:
    stored = dict(map(tuple, rows("SELECT name, value FROM marks", "value")))
    _move_link_codes(stored.get("link codes") or {})
    _move_invitations(*stored.get("invitations") or (0, []))
    op.execute("DELETE FROM marks WHERE name IN ('link codes', 'invitations')")


def _move_link_codes(by_hash: dict[str, Any]) -> None:
    table = op.create_table(
        "link_codes",
        key("platform"),
        key("external_id"),
        need("code_hash", sa.Text),
        need("expires_at", sa.Double),
    )
    by_account = {
        (maker[0], maker[1]): {
            "platform": maker[0],
            "external_id": maker[1],
            "code_hash": code_hash,
            "expires_at": ends,
        }
        for code_hash, (maker, ends) in by_hash.items()
    }
    insert(table, list(by_account.values()))


def _move_invitations(last_number: int, old: list[list[Any]]) -> None:
    invitations = create_numbered(
        "invitations",
        need("code_hash", sa.Text),
        need("places_left", sa.Integer),
        need("expires_at", sa.Double),
        need("maker_platform", sa.Text),
        need("maker_account", sa.Text),
    )
    invitation = sa.ForeignKey("invitations.id", ondelete="CASCADE")
    bars = op.create_table(
        "invitation_bars",
        sa.Column("invitation_id", Id, invitation, primary_key=True),
        key("platform"),
        key("external_id"),
    )
    demotions = rows(
        "SELECT audit.at, accounts.platform, accounts.external_id FROM audit "
        "JOIN people ON people.handle = audit.subject "
        "JOIN accounts ON accounts.person_id = people.id WHERE audit.event = 'demoted'"
    )
    for number, code_hash, left, ends, maker, *listed in old:
        row = {"id": number, "code_hash": code_hash, "places_left": left, "expires_at": ends}
        insert(invitations, [row | {"maker_platform": maker[0], "maker_account": maker[1]}])
        made_at = ends - INVITATION_SECONDS
        barred = {(platform, account) for at, platform, account in demotions if at > made_at}
        if listed:  # Some stores list the barred accounts already, as `platform:id`.
            barred |= {tuple(written.split(":", 1)) for written in listed[0]}
        insert(
            bars,
            [
                {"invitation_id": number, "platform": platform, "external_id": account}
                for platform, account in barred
            ],
        )
    if last_number:
        _continue_after(int(last_number))


def _continue_after(number: int) -> None:
    """Keep numbers from being given out again, since the audit refers to invitations by them."""
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'invitations'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('invitations', {number})")
    else:
        op.execute(f"SELECT setval(pg_get_serial_sequence('invitations', 'id'), {number})")
