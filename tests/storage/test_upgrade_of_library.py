"""A store of format 2 has an empty library in format 3."""

import pytest

from tests.storage.old_store import dump
from tests.storage.test_upgrade_of_mail import after_upgrade

pytestmark = pytest.mark.own_store


async def test_the_library_is_empty_after_the_upgrade(url):
    found = await after_upgrade(url, dump(2))
    for table in ("documents", "passages", "terms", "pieces", "originals", "files"):
        assert found[f"library_{table}"] == []
