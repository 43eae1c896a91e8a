"""Format 2 had no hooks."""

import pytest

from tests.storage.old_store import dump
from tests.storage.test_upgrade_of_mail import after_upgrade

pytestmark = pytest.mark.own_store


async def test_no_task_is_a_hooks_and_no_delivery_waits_after_the_upgrade(url):
    found = await after_upgrade(url, dump(2))
    assert {reminder["hook"] for reminder in found["reminders"]} == {None}
    assert found["hook_deliveries"] == []
