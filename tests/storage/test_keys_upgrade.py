"""A store of format 2 can hold keys once it is upgraded."""

import pytest

from bot.services import keys
from storage import Store, people
from tests.storage.old_store import dump, fill

pytestmark = pytest.mark.own_store


async def test_an_admin_of_an_upgraded_store_gets_a_key(url):
    fill(url, dump(2), 2)
    async with Store.open(url) as store:
        admin = (await store.read(people.admins))[0]
        secret = await store.write(keys.add, admin, "laptop", None)
        key = await store.read(keys.find, secret)
    assert (key.name, key.person_id) == ("laptop", admin.id)
