"""Format 2's contacts get empty details."""

import pytest

from storage import Store, contacts
from storage.contacts import Contact
from tests.storage.old_store import dump, fill

pytestmark = pytest.mark.own_store


async def test_a_contact_is_kept(url):
    old = dump(2)
    row = {"id": 1, "name": "Kim", "emails": ["kim@example.org"], "phones": [], "company": "Acme"}
    old["tables"]["contacts"] = [row]
    fill(url, old, 2)
    async with Store.open(url) as store:
        found = await store.read(contacts.everybody)
    assert found == [Contact("Kim", ["kim@example.org"], [], "Acme", "", [], "", {})]
