"""vCards as phones and address books write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.connections import vcards
from tools.connections.address_book import matching

APPLE = """BEGIN:VCARD
PROFILE:VCard
FN:Robert Stone
NICKNAME:Bob
item1.TEL:1
item1.X-ABLabel:_$!<Mobile>!$_
item2.EMAIL;type=INTERNET:rs@example.org
item2.X-ABLabel:Choir
ADR;type=HOME:;;9 Oak Lane\\nFlat 2;York;;;
BDAY;X-APPLE-OMIT-YEAR=1604:1604-03-09
END:VCARD
"""


@pytest.mark.parametrize(
    "line", ["TEL;WORK;FAX:1", "TEL;TYPE=WORK,FAX:1", 'TEL;VALUE=uri;TYPE="work,fax":tel:1']
)
def test_each_version_has_labels(line):
    assert vcards.parse(f"BEGIN:VCARD\n{line}\nEND:VCARD").contact.labels == {"1": "work fax"}


def test_details_are_read_and_written():
    contact = vcards.parse(APPLE).contact
    street = "9 Oak Lane, Flat 2, York"
    assert contact.labels == {"1": "mobile", "rs@example.org": "Choir", street: "home"}
    assert contact.birthday == "--03-09"
    assert vcards.parse(vcards.write(contact, "1")).contact == contact


@pytest.mark.parametrize("word", ["bob", "oak", "03-09", "choir"])
def test_details_are_searched(word):
    assert matching(vcards.read([APPLE]), [[word]])


@given(
    st.lists(
        st.sampled_from(
            ["TEL", "N", "ADR", "EMAIL", *';:="\\\n a', ";QUOTED-PRINTABLE", ";CHARSET=x"]
        )
    )
)
def test_an_odd_line_spoils_no_other(pieces):
    assert vcards.parse("BEGIN:VCARD\nFN:Al\nX:\n" + "".join(pieces)).contact.name == "Al"
