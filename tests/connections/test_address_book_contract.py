"""What every `AddressBook` back end must do."""

import pytest

from storage.contacts import Contact
from tests.connections.address_book_drivers import (  # noqa: F401
    carddav_driver,
    cyrus_carddav_driver,
    graph_driver,
    stored_driver,
)
from tests.servers.radicale import radicale, radicale_server  # noqa: F401

DRIVERS = ["carddav_driver", "cyrus_carddav_driver", "graph_driver", "stored_driver"]
JOERG = Contact("Jörg Müller", ["jm@example.org", "joerg@example.net"], ["+49 30 1234"], "Alder AG")
KIM = Contact("Kim Lee", ["kim@example.org"], [])


@pytest.fixture(params=DRIVERS)
def driver(request, world):
    """It names `world` so that these tests run with every `--store`."""
    return request.getfixturevalue(request.param)


async def add(driver, *new):
    addition = await driver.connect().add(new)
    await driver.commit(addition)
    return addition


async def names(book, *queries, saved_only=False):
    found = await book.search([query.split() for query in queries], saved_only=saved_only)
    return sorted(contact.name for contact in found)


async def test_a_contact_comes_back_whole(driver):
    addition = await add(driver, JOERG, KIM)
    assert (addition.added, addition.failure) == (2, "")
    assert await driver.connect().search([["Müller"]], saved_only=True) == [JOERG]


@pytest.mark.parametrize("query", ["MULLER jorg", "mül", "alder", "joerg@example.net", "30-1234"])
async def test_any_field_is_searched_without_case_accents_or_punctuation(driver, query):
    await add(driver, JOERG, KIM)
    assert await names(driver.connect(), query) == [JOERG.name]


async def test_a_contact_must_have_all_the_words_of_any_one_query(driver):
    await add(driver, JOERG, KIM)
    book = driver.connect()
    assert await names(book, "kim müller") == []
    assert await names(book, "kim", "lee", "müller") == [JOERG.name, KIM.name]
    assert await names(book) == []


async def test_the_services_own_format_is_not_searched(driver):
    await add(driver, KIM)
    assert await names(driver.connect(), "email", "version", "name") == []


async def test_a_contact_that_was_added_elsewhere_is_found_at_once(driver):
    book = driver.connect()
    assert await names(book, "kim") == []
    await add(driver, KIM)
    assert await names(book, "kim") == [KIM.name]


async def test_a_name_stays_text(driver):
    odd = Contact('Lee; EMAIL:spy@example.net, "李" O\'Neil', ["lee@example.org"], [])
    await add(driver, odd)
    assert await driver.connect().search([["O'Neil"]]) == [odd]


async def test_a_collected_sender_is_found_but_does_not_count_as_saved(driver):
    if not driver.collects:
        pytest.skip("This back end collects nobody")
    await driver.collect(KIM)
    assert await names(driver.connect(), "kim") == [KIM.name]
    assert await names(driver.connect(), "kim", saved_only=True) == []


async def test_a_contact_keeps_its_details(driver):
    labels = {"555 0100": "work fax", "9 Oak Lane, York": "Cottage"}
    robert = Contact(
        "Robert", [], ["555 0100"], "", "Bob", ["9 Oak Lane, York"], "1980-03-09", labels
    )
    await add(driver, robert)
    assert await driver.connect().search([["bob"]]) == [robert]


async def test_a_book_that_is_too_large_for_one_reply_is_read_whole(driver, monkeypatch):
    monkeypatch.setattr("tools.connections.dav.address_book.BATCH_BYTES", 300)
    await add(driver, *(Contact(f"Zed {n}", [f"z{n}@example.org"]) for n in range(5)))
    book = driver.connect()
    assert len(await names(book, "zed")) == 5
    await add(driver, Contact("Zed 5", ["z5@example.org"]))
    assert len(await names(book, "zed")) == 6
