"""Storage format 3. Its steps are in `migrations/format3/`."""

from migrations.format3 import (
    audit_details,
    audit_indexes,
    cache_writes,
    cards,
    codes,
    connection_drafts,
    connections,
    contacts,
    files,
    filters,
    hooks,
    keys,
    library,
    library_originals,
    lists,
    mail,
    outbox,
    quotes,
    reminders,
    resources,
    sign_ins,
    signatures,
    standings,
    traces,
    turn_traces,
    vouches,
    web_chat,
)

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    cards.upgrade()
    files.upgrade()
    resources.upgrade()
    outbox.upgrade()
    reminders.upgrade()
    mail.upgrade()
    filters.upgrade()
    standings.upgrade()
    vouches.upgrade()
    audit_details.upgrade()
    audit_indexes.upgrade()
    codes.upgrade()
    sign_ins.upgrade()
    contacts.upgrade()
    signatures.upgrade()
    cache_writes.upgrade()
    traces.upgrade()
    turn_traces.upgrade()
    lists.upgrade()
    quotes.upgrade()
    hooks.upgrade()
    connection_drafts.upgrade()
    library.upgrade()
    library_originals.upgrade()
    keys.upgrade()
    web_chat.upgrade()
    connections.upgrade()  # It comes last, since it adds to tables that other steps make.
