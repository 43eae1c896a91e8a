"""An audit from format 2 gets the indexes by which the console reads it a page at a time."""

import pytest

from bot.services.audit_report import grouped
from storage import audit
from tests.storage.old_store import dump
from tests.storage.test_upgrade_of_codes_and_audit import after_upgrade

pytestmark = pytest.mark.own_store


async def test_each_old_entry_is_listed_once(url):
    old = dump(2)

    def entries(db):
        beginnings = audit.beginnings(db, audit.Selection(), 0, 1000)
        return beginnings, grouped(audit.entries_at(db, beginnings))

    beginnings, found = await after_upgrade(url, old, entries)
    assert beginnings == [rows[0].id for rows in reversed(found)]
    assert sum(map(len, found)) == len(old["tables"]["audit"])
