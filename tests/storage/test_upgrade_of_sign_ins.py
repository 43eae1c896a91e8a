"""Nobody is signed in to the console after an upgrade from format 2."""

import pytest

from tests.storage.old_store import dump
from tests.storage.test_upgrade_of_mail import after_upgrade

pytestmark = pytest.mark.own_store


async def test_there_are_no_sign_ins_after_the_upgrade(url):
    found = await after_upgrade(url, dump(2))
    assert found["sign_ins"] == found["sign_in_links"] == found["consoles"] == []
