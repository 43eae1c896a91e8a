"""Token counts from before cache writes were counted."""

import pytest

from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_old_counts_are_kept_and_have_no_cache_writes(url):
    old = dump(2)
    fill(url, old, 2)
    await open_once(url)
    counts = sorted((row["input"], row["cache_written"]) for row in rows_in(url)["usage"])
    assert counts
    assert counts == sorted((row["input"], 0) for row in old["tables"]["usage"])
