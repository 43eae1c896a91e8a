"""No watch from before there were filters becomes one."""

import pytest

from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_old_watches_have_no_folder(url):
    fill(url, dump(2), 2)
    await open_once(url)
    assert {row["folder"] for row in rows_in(url)["watches"]} == {""}
