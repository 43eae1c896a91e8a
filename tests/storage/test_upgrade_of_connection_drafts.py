"""A store of format 2 gains the drafts of connections."""

import pytest

from storage import Store, connection_drafts, people
from storage.ids import External
from tests.storage.old_store import dump, fill

pytestmark = pytest.mark.own_store


async def test_a_login_is_one_persons_and_works_once_and_briefly(url):
    fill(url, dump(2), 2)
    async with Store.open(url) as store:
        kim, other = [await store.write(people.meet, External("slack", id)) for id in "AB"]
        await store.write(connection_drafts.put, kim.id, b"\0\xff", "first")
        assert not await store.write(connection_drafts.spend_state, other.id, "first")
        assert await store.write(connection_drafts.spend_state, kim.id, "first")
        assert not await store.write(connection_drafts.spend_state, kim.id, "first")
        assert (await store.read(connection_drafts.get, kim.id)).secret == b"\0\xff"

        await store.write(connection_drafts.put, kim.id, b"", "second")
        clock = store.clock
        store.clock = lambda: clock() + connection_drafts.LOGIN_MINUTES * 60
        assert not await store.write(connection_drafts.spend_state, kim.id, "second")
        await store.write(connection_drafts.prune)
        store.clock = clock
        assert await store.read(connection_drafts.get, kim.id) is None
