"""A store of format 2 gains connections, and all that it holds stays with `main`."""

import pytest

from storage import Store, connections, people, refresh_leases
from storage.connections import Share
from storage.ids import External
from storage.values import Capability
from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_old_rows_rest_on_main_and_are_not_confidential(url):
    fill(url, dump(2), 2)
    await open_once(url)
    found = rows_in(url)
    assert found["connections"] == found["shares"] == []
    for table in ("calls", "watches", "standings", "files"):
        assert {row["connection_id"] for row in found[table]} == {None}, table
    assert {row["is_confidential"] for row in found["calls"]} == {False}
    assert {str(row["summary_resources"]) for row in found["conversations"]} == {"[]"}


async def test_the_new_tables_work_and_no_id_is_used_twice(url):
    fill(url, dump(2), 2)
    async with Store.open(url) as store:
        owner, other = [await store.write(people.meet, External("slack", id)) for id in "AB"]
        values = owner.id, owner.handle, "mill", "kim@example.org", [Capability.MAILBOX], b"\0\xff"
        first = await store.write(connections.add, *values)
        assert (first.secret, first.version, first.is_refused) == (b"\0\xff", 1, False)
        assert await store.write(refresh_leases.take, first.id, 60)
        await store.write(connections.share, Share(first.id, other.id, None, False))
        await store.write(connections.remove, first.id)
        assert await store.read(connections.shares_of, first.id) == []
        assert (await store.write(connections.add, *values)).id > first.id
