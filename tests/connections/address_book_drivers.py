"""A driver for each `AddressBook` back end. A new back end adds one, and a fixture for it.

The contract suite imports that fixture, and names it in `DRIVERS`.

- `connect()` gives a new `AddressBook` for the same login, as after a restart.
- `commit(addition)` finishes an addition, as the tools would.
- `collect(contact)` has the service remember a sender, if `collects` says that it does so.
"""

import contextlib

import pytest

from storage import Store
from tests.doubles.graph.contacts import Contacts
from tests.doubles.graph.server import USER, GraphServer
from tools.connections import vcards
from tools.connections.address_book import StoredAddressBook
from tools.connections.dav.address_book import DavAddressBook
from tools.connections.graph.address_book import GraphAddressBook
from tools.connections.graph.client import Graph
from tools.support.http import Http


class CardDavDriver:
    collects = True

    def __init__(self, user):
        self._user = user

    def connect(self):
        return DavAddressBook(self._user.login, self._user.http)

    async def commit(self, addition):
        assert addition.commit is None

    async def collect(self, contact):
        await self._user.add_address_book("collected")
        await self._user.put("collected/a.vcf", vcards.write(contact, "a").strip())


class GraphDriver:
    collects = True

    def __init__(self, http):
        self._http, self.server = http, GraphServer()
        self.contacts = Contacts(self.server)

    def connect(self):
        return GraphAddressBook(Graph(self.server.login(), self._http))

    async def commit(self, addition):
        assert addition.commit is None

    async def collect(self, contact):
        emails = [{"address": one} for one in contact.emails]
        self.contacts.put(USER, "Collected=", displayName=contact.name, emailAddresses=emails)


class StoredDriver:
    collects = False

    def __init__(self, store):
        self._store = store

    def connect(self):
        return StoredAddressBook(self._store)

    async def commit(self, addition):
        await self._store.write(addition.commit)


@pytest.fixture
def carddav_driver(radicale):
    return CardDavDriver(radicale)


@pytest.fixture
def cyrus_carddav_driver(cyrus_dav):
    return CardDavDriver(cyrus_dav)


@pytest.fixture
async def graph_driver(world):
    async with contextlib.aclosing(Http()) as http:
        driver = GraphDriver(http)
        driver.server.url = await world.serve(driver.server.app)
        yield driver


@pytest.fixture
async def stored_driver(world):
    url = world.env.get("SAYSO_DATABASE_URL") or f"sqlite:///{world.home}/sayso.db"
    async with Store.open(url) as store:
        yield StoredDriver(store)
