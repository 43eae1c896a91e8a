"""Reminders from before repeat rules keep their schedules and their readers."""

import pytest

from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_old_reminders_get_no_rule_and_are_not_for_everybody(url):
    fill(url, dump(2), 2)
    await open_once(url)
    rows = rows_in(url)["reminders"]
    assert {(row["repeat_rule"], bool(row["for_everybody"])) for row in rows} == {("", False)}
