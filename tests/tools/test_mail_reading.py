"""Reading threads, invitations and old character sets from a real IMAP server."""

import datetime
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.doubles.model import call
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import ids
from tools import ToolError
from tools.builtin.mail.invitations import describe
from tools.builtin.mail.quotations import shorten
from tools.connections.dav.ical import jobs


@pytest.fixture
async def office(world, dovecot):
    world.env["SAYSO_IMAP_URL"] = dovecot.url()
    await world.start()
    return dovecot


def words(name, count=70):
    return " ".join(f"{name}w{number}" for number in range(count))


def quoted(text):
    return textwrap.indent(textwrap.fill(text, 60), "> ")


async def test_a_long_thread_starts_with_the_mail_asked_for(office, admin):
    body = ""
    for n in range(20):
        body = f"{words(f'm{n}', 110)}\n\nKim wrote:\n{textwrap.indent(body, '> ')}"
        at = datetime.datetime(2020, 1, n + 1, tzinfo=datetime.UTC)
        office.deliver(letter(f"S{n}", body, Message_ID=f"<{n}@x>", References="<0@x>"), at=at)
    text = await admin.gets(call("read_mail", id=(await ids(admin))["S19"], thread=True))
    assert words("m19", 110) in text
    assert text.count("m0w50 ") == 1
    assert any(f"(Part 1 of {count}.)" in text for count in (2, 3))


@given(st.integers(0, 5), st.sampled_from(["Yes.", "aw3", "> An altered line", quoted(words("b"))]))
def test_what_is_new_within_a_quotation_stays(place, new):
    lines = quoted(words("a", 200)).split("\n")
    reply = "\n".join([*lines[:place], new, *lines[place:]])
    shortened = shorten(["1", "2"], [words("a", 200), reply])[1]
    assert f"\n{new}\n" in f"\n{shortened}\n"
    assert "aw130" not in shortened


def test_a_quotation_without_marks_is_shortened():
    reply = f"Agreed.\n\nFrom: Kim\n\n{textwrap.fill(words('a'))}"
    shortened = shorten(["1", "2"], [words("a"), reply])[1]
    assert shortened.startswith("Agreed.\n\nFrom: Kim")
    assert "as in mail 1" in shortened


async def test_an_invitation_says_when_and_where(office, admin):
    lines = ["Subject: Meet", "Content-Type: text/calendar", "", "BEGIN:VCALENDAR"]
    lines += ["METHOD:REQUEST", "BEGIN:VEVENT", "SUMMARY:Budget", "LOCATION:Room 4"]
    lines += ["DTSTART;TZID=Asia/Tokyo:20310304T173500", "DURATION:PT1H"]
    office.deliver("\r\n".join([*lines, "END:VEVENT", "END:VCALENDAR"]).encode())
    await admin.says("/timezone Europe/Berlin")
    text = await admin.gets(call("read_mail", id=(await ids(admin))["Meet"]))
    assert "Invitation: Budget\nWhen: 2031-03-04 09:35–10:35 (Europe/Berlin)\nWhere: Room 4" in text


async def test_a_bare_subject_is_listed_in_the_charset_of_the_first_part(office, admin):
    head = "Subject: Счёт\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
    body = "--b\r\nContent-Type: text/plain; charset=koi8-r\r\n\r\nДа\r\n--b--"
    office.deliver((head + body).encode("koi8-r"))
    assert list(await ids(admin)) == ["Счёт"]


def test_an_invitation_in_an_unknown_zone_is_not_put_in_the_askers():
    event = "BEGIN:VEVENT\nDTSTART;TZID=Head office:20310304T173500\nEND:VEVENT"
    (text,) = describe([[f"BEGIN:VCALENDAR\n{event}\nEND:VCALENDAR"]], "Europe/Berlin")
    assert '17:35 (in the unknown time zone "Head office"' in text


def test_an_attendees_answer_is_shown_as_such_and_cannot_be_answered():
    lines = ["BEGIN:VCALENDAR", "METHOD:REPLY", "BEGIN:VEVENT", "SUMMARY:Budget", "COMMENT:Away"]
    lines += ["ATTENDEE;PARTSTAT=DECLINED:mailto:kim@example.org", "END:VEVENT", "END:VCALENDAR"]
    (text,) = describe([["\n".join(lines)]], "UTC")
    assert (
        "Answer to an invitation: Budget\nAnswer: kim@example.org declined\nComment: Away" in text
    )
    with pytest.raises(ToolError, match="an attendee's answer"):
        jobs.invitation(["\n".join(lines)], "UTC")
