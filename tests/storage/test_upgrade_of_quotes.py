"""Nothing in a store of format 2 quotes a person's connection."""

import pytest

from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_old_rows_quote_no_connection(url):
    fill(url, dump(2), 2)
    await open_once(url)
    found = rows_in(url)
    for table in ("reminders", "turns", "files"):
        assert {row["quotes"] for row in found[table]} == {None}, table
    assert {row["note_quotes"] for row in found["conversations"]} == {None}
