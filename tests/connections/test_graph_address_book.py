"""What is particular to contacts at Microsoft."""

# ruff: noqa: F811

import pytest

from storage.contacts import Contact
from tests.connections.address_book_drivers import graph_driver  # noqa: F401
from tests.doubles.graph.server import USER


@pytest.mark.parametrize(
    ("written", "birthday"),
    [("1980-03-08T23:00:00Z", "1980-03-09"), ("1604-03-09T11:59:00Z", "--03-09"), (None, "")],
)
async def test_a_contact_from_outlook_is_read(graph_driver, written, birthday):
    graph_driver.contacts.put(
        USER,
        companyName="Alder AG",
        emailAddresses=[{"address": "/o=Exchange/cn=kim"}, {"address": "kim@example.org"}],
        mobilePhone="0170 1",
        homeAddress={"street": "9 Oak Lane\r\nFlat 2", "city": "York"},
        birthday=written,
    )
    street = "9 Oak Lane, Flat 2, York"
    labels = {"0170 1": "mobile", street: "home"}
    assert await graph_driver.connect().search([["alder"]]) == [
        Contact(
            "Alder AG", ["kim@example.org"], ["0170 1"], "Alder AG", "", [street], birthday, labels
        )
    ]


async def test_every_page_is_read(graph_driver):
    for number in range(501):
        graph_driver.contacts.put(USER, displayName=f"Zed {number}")
    assert len(await graph_driver.connect().search([["zed"]])) == 501


async def test_numbers_go_where_outlook_shows_them_and_none_is_dropped(graph_driver):
    kim = Contact("Kim", [], ["1", "2", "3"], labels={"2": "mobile", "3": "home"})
    addition = await graph_driver.connect().add([kim, Contact("Lee", [], list("123456"))])
    assert (addition.added, addition.failure) == (
        1,
        "Lee has more phone numbers than Outlook holds.",
    )
    (kept,) = graph_driver.contacts.folders[USER][""]
    assert (kept["businessPhones"], kept["mobilePhone"], kept["homePhones"]) == (["1"], "2", ["3"])
