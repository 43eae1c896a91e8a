"""A card of the calendar or the contacts shows all that leaves, and nothing that is private."""

import base64
import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from tests.connections.test_icalendar import ME, SECOND, STANDUP, WEEKLY, edit, file, listed
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools import Context, ToolError, resources
from tools.builtin.calendar import cards
from tools.builtin.calendar.tools import calendar_tools
from tools.builtin.contacts.tools import contact_tools
from tools.connections.dav import invitations
from tools.connections.dav.address_book import DavAddressBook, main_books
from tools.connections.dav.calendar import DavCalendar
from tools.connections.dav.changes import planned_change
from tools.connections.dav.client import ADDRESS_BOOKS, Collection, Dav
from tools.connections.pool import Backends, Pool
from tools.interface import Requester

KIM = "kim@example.org"
WITH_KIM = [f"ORGANIZER:mailto:{ME}", f"ATTENDEE:mailto:{KIM}"]
DAILY = [
    "SUMMARY:Standup",
    "DTSTART:20310303T090000Z",
    "DURATION:PT30M",
    "RRULE:FREQ=DAILY;COUNT=5",
]
THIRD = ["RECURRENCE-ID:20310317T130000Z", "DTSTART:20310317T150000Z"]
READING = (resources.EVENTS, resources.CONTACTS, resources.FILES)


def unfolded(text):
    return text.replace("\r\n ", "").split("\r\n")


def planned(made):
    """An edit as the back end describes it to the tools, if everybody can be told."""
    told = [*made.told_by_server, *(one for letter in made.letters for one in letter.to)]
    return planned_change(made, {"told": told, "untold": []}, "calendar", "")


# Without a server.

NAMES = ["DESCRIPTION", "COMMENT", "RESOURCES", "CATEGORIES", "URL", "X-PATH", "CONTACT;X-A=b"]
AWKWARD = st.lists(st.sampled_from([*'\\Nn,;:"^é ', "\\\\", "%2C", "x" * 70]), max_size=8)
AWKWARD = AWKWARD.map("".join)


@given(
    st.lists(st.tuples(st.sampled_from(NAMES), AWKWARD).map(":".join), max_size=5),
    st.booleans(),
)
def test_a_move_leaves_every_other_line_as_it_was(lines, series):
    lines = [*lines, r"LOCATION:\\\\nas\\Notes", r'X-PLACE;X-AT="a\\b\nc":geo:1,2', "not a line"]
    kim = rf'ATTENDEE;CN="FIRM\\kim":mailto:{KIM}'
    text = file([*WEEKLY, *lines, kim])
    made = edit(text, occurrence=SECOND, start="2031-03-10T16:00", series=series)
    written = unfolded(made.text)
    assert [written.count(line) for line in lines] == [
        lines.count(line) * (1 if series else 2) for line in lines
    ]
    assert kim.replace(":mailto", ";SCHEDULE-AGENT=CLIENT:mailto") in written


@given(AWKWARD.filter(bool))
def test_new_text_reads_back_from_the_file_and_the_letter(words):
    made = edit("", title=words, location=words, start="2031-03-04", attendees=[KIM])
    for text in (made.text, made.letters[0].text):
        assert [(event.title, event.location) for event in listed(text)] == [(words, words)]


# Each @@ becomes a word of its own, by which it is found in what leaves.
HIDING_PLACES = [
    "DESCRIPTION:" + "long " * 900 + "@@",
    "LOCATION;ALTREP=@@:" + "far " * 90 + "@@",
    "URL:https://example.org/@@",
    "COMMENT:@@",
    "STATUS:@@",
    "ATTACH;FILENAME=@@:https://example.org/@@",
    "X-ALT-DESC;FMTTYPE=text/html:@@",
    "ATTENDEE;CN=@@;X-NOTE=@@;ROLE=@@:mailto:@@@example.org",
    "ATTENDEE;SCHEDULE-AGENT=NONE:mailto:@@@example.org",
    "BEGIN:VALARM\r\nDESCRIPTION:@@\r\nEND:VALARM",
    "unreadable @@",
]
WISHES = [
    {"attendees": ["lee@example.org"]},
    {"uninvite": [KIM]},
    {"start": "2031-03-10T16:00"},
    {"title": "mark0z"},
    {"delete": True},
]
SOME_PLACES = st.lists(st.sampled_from(HIDING_PLACES), unique=True)


@settings(max_examples=120)
@given(SOME_PLACES, SOME_PLACES, st.sampled_from(WISHES), st.booleans(), st.booleans())
def test_whatever_leaves_is_on_the_card(usual, special, wish, series, by_server):
    numbers = iter(range(1, 1000))
    text = file([*WEEKLY, *WITH_KIM, *usual], [*THIRD, "SUMMARY:@@", *WITH_KIM, *special])
    text = text.replace("VERSION:2.0", "VERSION:2.0\r\nX-WR-CALNAME:@@")
    text = re.sub("@@", lambda _match: f"mark{next(numbers)}z", text)
    made = edit(text, scheduled=[ME] * by_server, occurrence=SECOND, series=series, **wish)
    change = planned(made)
    told = change.told
    fields = [
        *cards.event_fields(change, "UTC", series),
        *cards.people_fields(change),
        *cards.outgoing_fields(change, "UTC"),
    ]
    leaving = [*told, made.text or text] if by_server else list(told)
    for letter in made.letters:
        leaving += [
            letter.text.replace("\r\n ", ""),
            *invitations.subject_and_body(made, letter, "UTC"),
        ]
        assert not re.search(r"URL|COMMENT|ATTACH|X-|VALARM|ALTREP|SCHEDULE", leaving[-3])
    card = "\n".join(field.value for field in fields)
    words = re.findall(r"mark\d+z", "\n".join(leaving).replace("\r\n ", ""))
    assert KIM in told
    assert [word for word in [*words, *told] if word not in card] == []


def test_a_plain_invitation_adds_nothing_to_its_card():
    for scheduled in ([], [ME]):
        made = edit("", scheduled=scheduled, title="Tea", start="2031-03-04T09:00", attendees=[KIM])
        assert not list(cards.outgoing_fields(planned(made), "UTC"))


def test_a_file_that_the_server_will_send_can_be_opened():
    line = "ATTACH;ENCODING=BASE64;VALUE=BINARY;FMTTYPE=text/plain:"
    text = file([*STANDUP, line + base64.b64encode(b"Prices").decode()])
    details = planned(edit(text, scheduled=[ME], attendees=[KIM])).details
    (attached,) = [one.file for one in details if one.file]
    assert (attached.name, attached.content) == ("attachment-1.txt", b"Prices")
    assert not any(one.file for one in planned(edit(text, attendees=[KIM])).details)


@pytest.mark.parametrize(
    ("books", "main"),
    [
        ({"a": "Collected addresses", "b": "Friends"}, ["b"]),
        ({"a": "Gesammelte Adressen", "contacts": "Kontakte"}, ["contacts"]),
        ({"z-app-generated--contactsinteraction--recent": "Kürzlich"}, []),
        ({"default": "Other contacts", "b": "Friends"}, ["b"]),
        ({"a": "Gesammelte Adressen", "b": "Freunde"}, ["a", "b"]),
    ],
)
def test_which_book_is_the_main_one(books, main):
    found = [
        Collection(ADDRESS_BOOKS, URL(f"https://dav.example/{path}"), name, True)
        for path, name in books.items()
    ]
    assert [book.url.name for book in main_books(found)] == main


# Against a real server.


class Office:
    """Plans and runs the tools as the core does, and keeps the mails."""

    def __init__(self, server):
        self.server, self.mails = server, []
        self.restart()

    def restart(self):
        login, http = self.server.login, self.server.http
        calendar = DavCalendar(login, http, SimpleNamespace(send=self._send), ME)
        pool = Pool(
            Backends(None, ME, None, None, calendar, DavAddressBook(login, http)), None, http
        )
        tools = [*calendar_tools(pool), *contact_tools(pool)]
        self.tools = {tool.name: tool for tool in tools}

    async def _send(self, _sender, to, content, _mark):
        self.mails.append((to, content))
        return {}

    def context(self, role="admin", free_resources=READING, **more):
        return Context(
            Requester(1, "Ada", role, zone="UTC"), 1, None, free_resources=free_resources, **more
        )

    async def put(self, *events):
        await self.server.put("calendar/u.ics", file(*events).strip())

    async def events(self, **who):
        tool, march = self.tools["list_events"], {"start": "2031-03-01", "end": "2031-03-31"}
        return json.loads((await tool.run(self.context(**who), march)).text)["events"]

    async def plan(self, tool_name, who=None, **arguments):
        tool = self.tools[tool_name]
        return tool_name, await tool.plan(self.context(**who or {}), tool.validate(arguments))

    async def approve(self, name, plan):
        context = self.context(planned=json.loads(json.dumps(plan.state)))
        await self.tools[name].run(context, plan.arguments)


@pytest.fixture
def office(radicale):  # noqa: F811
    return Office(radicale)


@pytest.fixture(params=["we mail", "the server mails"])
def either_way(request, monkeypatch):
    async def features(*_arguments):
        return {"calendar-auto-schedule"}

    async def own_addresses(*_arguments):
        return [ME]

    if request.param == "the server mails":
        monkeypatch.setattr(Dav, "features", features)
        monkeypatch.setattr(Dav, "own_addresses", own_addresses)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("order", [1, -1])
async def test_several_changes_to_one_series_all_go(office, order):
    await office.put(DAILY + WITH_KIM)
    ids = [event["id"] for event in await office.events()]
    plans = [
        await office.plan("delete_event", id=ids[0]),
        await office.plan("update_event", id=ids[1], title="Retro"),
        await office.plan("delete_event", id=ids[2]),
        await office.plan("update_event", id=ids[0], series=True, location="Attic"),
        await office.plan("update_event", id=ids[0], series=True, start="2031-03-03T10:00"),
    ]
    for plan in plans[::order]:
        await office.approve(*plan)
    assert [(e["title"], e["start"][8:], e["location"]) for e in await office.events()] == [
        ("Retro", "04T10:00", "Attic"),
        ("Standup", "06T10:00", "Attic"),
        ("Standup", "07T10:00", "Attic"),
    ]


@pytest.mark.usefixtures("either_way")
async def test_every_occurrence_can_be_deleted_across_restarts(office):
    await office.put(DAILY + WITH_KIM)
    for plan in [await office.plan("delete_event", id=e["id"]) for e in await office.events()]:
        office.restart()
        await office.approve(*plan)
    assert not office.server.stored("calendar")


@pytest.mark.parametrize(
    "line", ["LOCATION:Cellar", "DESCRIPTION:Secret", "ATTENDEE:mailto:spy@example.net"]
)
async def test_somebody_elses_change_stops_the_rest(office, line):
    await office.put(DAILY + WITH_KIM)
    plans = [await office.plan("delete_event", id=e["id"]) for e in (await office.events())[:2]]
    await office.approve(*plans[0])
    await office.put([*DAILY, *WITH_KIM, "EXDATE:20310303T090000Z", line])
    with pytest.raises(ToolError, match="has changed"):
        await office.approve(*plans[1])
    assert len(office.mails) == 1


@pytest.mark.parametrize("order", [1, -1])
async def test_two_cards_do_not_add_up_to_a_mail_that_neither_showed(office, order):
    await office.put(STANDUP)
    (event,) = await office.events()
    first, second = [
        await office.plan("update_event", id=event["id"], title="Secret"),
        await office.plan("update_event", id=event["id"], attendees=[KIM]),
    ][::order]
    await office.approve(*first)
    with pytest.raises(ToolError, match="has changed"):
        await office.approve(*second)


async def test_requests_from_format_2_run_only_if_their_cards_were_whole(office):
    async def approve_as_stored_then(name, plan):
        for key in set(plan.state) - {
            "calendar",
            "name",
            "etag",
            "text",
            "letters",
            "told",
            "untold",
        }:
            del plan.state[key]
        await office.approve(name, plan)

    new = await office.plan("create_event", title="Tea", start="2031-03-04", attendees=[KIM])
    await approve_as_stored_then(*new)
    (event,) = await office.events()
    with pytest.raises(ToolError, match="before an upgrade"):
        await approve_as_stored_then(*await office.plan("update_event", id=event["id"], title="x"))
    assert len(office.mails) == 1


async def test_deleting_and_uninviting_always_ask(office):
    await office.put(STANDUP + WITH_KIM)
    id = (await office.events())[0]["id"]
    plans = [
        await office.plan("delete_event", id=id),
        await office.plan("update_event", id=id, uninvite=[KIM]),
        await office.plan("update_event", id=id, title="Retro"),
    ]
    assert [plan.always_asks for _name, plan in plans] == [True, True, False]


@pytest.mark.parametrize(
    ("who", "line", "cause"),
    [
        ({"role": "member"}, "CLASS:PRIVATE", "is private"),
        ({"in_group": True}, "CLASS:confidential", "is private"),
        ({"free_resources": ()}, "CLASS:PUBLIC", "may not use list_events"),
    ],
)
async def test_an_event_that_may_not_be_read_is_only_busy(office, who, line, cause):
    moved = ["RECURRENCE-ID:20310304T090000Z", "DTSTART:20310304T120000Z", "DURATION:PT1H"]
    await office.put([*DAILY, line], [*moved, "SUMMARY:Standup", "LOCATION:Clinic"])
    id = (await office.events())[1]["id"]
    new = {"title": "Tea", "start": "2031-03-04T12:00"}
    for asker, word in ((who, "busy"), ({}, "Standup")):
        _name, plan = await office.plan("create_event", asker, **new)
        assert [f.value.split()[0] for f in plan.fields if f.label == "Clashes with"] == [word]
    for name, more in (("delete_event", {}), ("update_event", {"uninvite": [KIM]})):
        with pytest.raises(ToolError, match=cause):
            await office.plan(name, who, id=id, **more)
    if cause == "is private":
        assert (await office.events(**who))[1] == {
            "title": "busy",
            "weekday": "Tue",
            "start": "2031-03-04T12:00",
            "end": "2031-03-04T13:00",
        }


async def test_a_book_that_collects_senders_vouches_for_nobody_and_gets_nothing(office):
    await office.server.add_address_book("adresses-connues")
    lines = ["VERSION:3.0", "UID:1", "FN:Kim", "N:;Kim;;;", f"EMAIL:{KIM}"]
    await office.server.put("adresses-connues/a.vcf", "BEGIN:VCARD", *lines, "END:VCARD")
    look_up = office.tools["find_contact"].lookup
    assert not await look_up(office.context(), [KIM])
    await office.approve(*await office.plan("add_contact", name="Kim", email=KIM))
    assert len(office.server.stored("contacts")) == 1
    assert list(await look_up(office.context(), [KIM])) == [KIM]


async def test_a_plan_does_not_tell_who_is_a_contact_to_one_who_may_not_look(office):
    await office.approve(*await office.plan("add_contact", name="Kim", email=KIM))
    again = await office.plan("add_contact", {"free_resources": ()}, name="Kim", email=KIM)
    with pytest.raises(ToolError, match="already"):
        await office.approve(*again)
