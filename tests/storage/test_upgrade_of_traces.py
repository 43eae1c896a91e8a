"""Calls that were stored before traces existed have none, so no tool is asked about them."""

import pytest

from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_old_calls_have_an_empty_trace(url):
    fill(url, dump(2), 2)
    await open_once(url)
    assert {row["trace"] for row in rows_in(url)["calls"]} == {""}
