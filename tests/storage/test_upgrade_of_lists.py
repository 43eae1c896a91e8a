"""A store of format 2 gains empty lists, and its cards stay cards."""

import pytest

from tests.storage.old_store import dump
from tests.storage.test_upgrade_of_mail import after_upgrade

pytestmark = pytest.mark.own_store


async def test_there_are_no_lists_after_the_upgrade(url):
    found = await after_upgrade(url, dump(2))
    assert found["lists"] == found["list_items"] == found["group_members"] == []
    assert {card["list_id"] for card in found["cards"]} == {None}
