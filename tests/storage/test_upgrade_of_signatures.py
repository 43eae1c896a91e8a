"""People of format 2 have no signature in format 3."""

import pytest

from tests.storage.old_store import dump
from tests.storage.test_upgrade_of_mail import after_upgrade

pytestmark = pytest.mark.own_store


async def test_nobody_has_a_signature_after_the_upgrade(url):
    found = await after_upgrade(url, dump(2))
    assert {person["signature"] for person in found["people"]} == {None}
