"""Storage format 2. Its steps are in `migrations/format2/`."""

from migrations.format2 import (
    audit,
    blobs,
    calls,
    contacts,
    conversations,
    delivery,
    labels,
    lasting,
    marks,
    people,
    turns,
    watches,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    audit.upgrade()  # First, because it reads format 1's people.
    calls.upgrade()
    contacts.upgrade()
    conversations.upgrade()
    labels.upgrade()  # Before `turns`, which drops what it reads.
    turns.upgrade()
    marks.upgrade()
    delivery.upgrade()  # After `marks`, which makes the questions that cards refer to.
    people.upgrade()  # Late, because it collects the ids that all other tables mention.
    lasting.upgrade()
    watches.upgrade()
    blobs.upgrade()
