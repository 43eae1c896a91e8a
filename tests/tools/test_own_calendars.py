"""Two members' own calendars and contacts on a real server, and what each sees of the other's."""

import asyncio
import json

import pytest
from aiohttp import web

from storage import connections, flags, people
from storage.flags import Flag
from storage.ids import External
from tests.connected import connect, share
from tests.doubles.model import call, mail
from tests.servers.radicale import User, radicale, radicale_server  # noqa: F401
from tests.world import GROUP
from tools.connections.dav.calendar import DavCalendar

pytestmark = pytest.mark.both_stores

DAY = {"start": "2031-03-04", "end": "2031-03-04"}
ALL_HOURS = ["Tue 2031-03-04 09:00-17:00"]
MEETING = {"title": "Review", "start": "2031-03-04T10:30", "attendees": ["max@example.com"]}


async def put(server, title, start="100000", end="110000", *more):
    times = [f"DTSTART:20310304T{start}Z", f"DTEND:20310304T{end}Z"] if start else []
    event = [f"UID:{title}", "DTSTAMP:20300101T000000Z", f"SUMMARY:{title}", *times, *more]
    lines = ["VERSION:2.0", "PRODID:test", "BEGIN:VEVENT", *event, "END:VEVENT"]
    await server.put(f"calendar/{title}.ics", "BEGIN:VCALENDAR", *lines, "END:VCALENDAR")


async def result(person, tool, **arguments):
    text = await person.gets(call(tool, **arguments))
    assert "{" in text, text
    return json.JSONDecoder().raw_decode(text[text.index("{") :])[0]


async def card(person, tool, **arguments):
    person.world.model.script(call(tool, **arguments))
    await person.says("Go")
    assert person.cards, person.world.model.last.results
    return person.cards[-1]


def arguments_of(world, tool):
    (offered,) = [
        one["function"] for one in world.model.last.body["tools"] if one["function"]["name"] == tool
    ]
    return set(offered["parameters"]["properties"])


@pytest.fixture
async def second(radicale_server, radicale):  # noqa: F811
    root, folder, numbers = radicale_server
    user = User(root, folder, f"user{next(numbers)}", radicale.http)
    await user.add_calendar("calendar")
    await user.add_address_book("contacts")
    return user


@pytest.fixture
async def firm(world, admin, member, member2, radicale, second):  # noqa: F811
    """Mia and Max have a calendar and contacts each. Ada, the admin, has none."""
    await world.start()
    for person in (admin, member, member2):
        await person.says("/timezone UTC")
    for person, server in ((member, radicale), (member2, second)):
        person.server = server
        person.connection = await connect(
            person,
            person.name.lower(),
            SAYSO_CALDAV_URL=server.url,
            SAYSO_CARDDAV_URL=server.url,
            SAYSO_SMTP_URL=world.env["SAYSO_SMTP_URL"],
        )
    return world


async def test_an_event_goes_to_the_askers_calendar_from_their_address(
    firm, member, member2, mails
):
    shown = await card(member, "create_event", **MEETING)
    assert "Connection: mia" in shown.text
    await member.taps(shown, "Approve")
    assert len(member.server.stored("calendar")) == 1
    assert member2.server.stored("calendar") == []
    assert [one["From"] for one in mails] == ["mia@example.com"]
    assert "Review" in str(await firm.audited())


async def test_an_id_carries_its_connection(firm, member, member2):
    await put(member2.server, "Fair")
    (event,) = (await result(member2, "list_events", **DAY))["events"]
    assert "not from a connection" in await member.gets(call("delete_event", id=event["id"]))
    await share(firm, member2.connection, member.id)
    shown = await card(member, "delete_event", id=event["id"])
    assert "Connection: max" in shown.text
    await member.taps(shown, "Approve")
    assert member2.server.stored("calendar") == []


async def test_a_private_event_is_whole_only_for_its_owner_in_private(firm, admin, member):
    await put(member.server, "Clinic", "100000", "110000", "CLASS:PRIVATE")
    await share(firm, member.connection, admin.id)
    await share(firm, member.connection, chat=GROUP)
    (event,) = (await result(member, "list_events", **DAY))["events"]
    assert event["title"] == "Clinic"
    for other in (admin, member.at(GROUP)):
        (seen,) = (await result(other, "list_events", **DAY))["events"]
        assert (seen["title"], seen.get("id")) == ("busy", None)
        assert "calendar's owner" in await other.gets(call("delete_event", id=event["id"]))
    assert "Clinic" not in (await card(admin, "create_event", **MEETING)).text


async def test_free_time_is_common_to_all_however_they_are_named(firm, member, member2):
    await put(member.server, "Mine", "090000", "100000")
    await put(member2.server, "Secret", "120000", "130000", "LOCATION:Secret")
    account = External("telegram", str(member2.id))
    await firm.app.store.write(people.note_username, account, "maxi")
    for name in ("MAX", "@maxi", "Max@example.com", member2.id):
        assert await result(member, "find_free_time", **DAY, people=[name]) == {
            "zone": "UTC",
            "hours": "9-17",
            "free": ["Tue 2031-03-04 10:00-12:00", "Tue 2031-03-04 13:00-17:00"],
            "checked": ["Max"],
        }


async def test_hours_and_whole_days_are_in_each_persons_own_zone(firm, member, member2):
    await member2.says("/timezone America/New_York")
    found = await result(member, "find_free_time", **DAY, people=["Max"])
    assert found["free"] == ["Tue 2031-03-04 14:00-17:00"]
    await put(member2.server, "Fair", "", "", "DTSTART;VALUE=DATE:20310303")
    found = await result(member, "find_free_time", **DAY, people=["Max"], hours="0-24")
    assert found["free"] == ["Tue 2031-03-04 05:00-00:00"]


async def test_an_unclear_name_lists_its_matches(firm, admin, member, member2):
    for person, name in ((member, "Kim Lee"), (member2, "Kim Wu")):
        await firm.app.store.write(people.change, person.id, name=name)
    error = await admin.gets(call("find_free_time", **DAY, people=["kim"]))
    assert "Kim Lee (id 11), Kim Wu (id 12)" in error
    assert "No member" in await admin.gets(call("find_free_time", **DAY, people=["Zed"]))


async def test_asking_needs_no_calendar_but_a_guest_cannot(firm, model, admin, member, guest):
    await put(member.server, "Mine", "090000", "100000")
    for asker in (admin, admin.at(GROUP)):
        found = await result(asker, "find_free_time", **DAY, people=["Mia", "Max"])
        assert found["free"] == ["Tue 2031-03-04 10:00-17:00"]
        assert "list_events" not in model.last.tools
    assert "no calendar" in await admin.gets(call("find_free_time", **DAY))
    await guest.asks("Hello")
    assert "find_free_time" not in model.last.tools
    assert "10:00-17:00" not in str(model.last.results)


async def test_hidden_times_are_unknown_and_not_free(firm, admin, member, member2):
    await put(member2.server, "Secret")
    await firm.app.store.write(connections.change, member2.connection.id, shows_busy=False)
    found = await result(member, "find_free_time", **DAY, people=["Max", "Ada"])
    assert (found["free"], found["unknown"]) == (ALL_HOURS, ["Max", "Ada"])
    assert "free" not in await result(admin, "find_free_time", **DAY, people=["Max"])
    shown = (await card(member, "create_event", **MEETING)).text
    assert "Not known to be free: Max" in shown
    assert "Clashes" not in shown


@pytest.mark.parametrize("hangs", [True, False])
async def test_a_dead_server_makes_its_owner_unknown(firm, admin, member, monkeypatch, hangs):
    async def dead(_request):
        await asyncio.sleep(3600 * hangs)
        return web.Response(status=500, reason="Secret")

    server = web.Application()
    server.router.add_route("*", "/{path:.*}", dead)
    url = (await firm.serve(server)).replace("//", "//ada:dead-password@")
    await connect(admin, "ada", SAYSO_CALDAV_URL=url)
    monkeypatch.setattr("tools.builtin.calendar.colleagues.WAIT_SECONDS", 0.2 if hangs else 60)
    found = await result(member, "find_free_time", **DAY, people=["Ada"])
    assert found["unknown"] == ["Ada"]
    assert "Secret" not in str(found)


async def test_all_colleagues_are_asked_at_once(firm, admin, monkeypatch):
    both, busy_times = asyncio.Barrier(2), DavCalendar.busy_times

    async def together(*arguments):
        await both.wait()
        return await busy_times(*arguments)

    monkeypatch.setattr(DavCalendar, "busy_times", together)
    monkeypatch.setattr("tools.builtin.calendar.colleagues.WAIT_SECONDS", 30)
    found = await result(admin, "find_free_time", **DAY, people=["Mia", "Max"])
    assert found["checked"] == ["Mia", "Max"]


async def test_a_card_shows_a_colleagues_clash_and_outlives_their_change(firm, member, member2):
    await put(member2.server, "Secret")
    shown = await card(member, "create_event", **MEETING)
    assert "Clashes with: Max: busy (2031-03-04 10:30–11:00)" in shown.text
    assert "Secret" not in shown.text
    await put(member2.server, "Another", "110000", "120000")
    await member.taps(shown, "Approve")
    assert len(member.server.stored("calendar")) == 1


async def test_a_moved_event_does_not_clash_with_a_colleagues_copy(firm, member, member2):
    invitation = ["ORGANIZER:mailto:mia@example.com", "ATTENDEE:mailto:max@example.com"]
    for server in (member.server, member2.server):
        await put(server, "Review", "100000", "110000", *invitation)
    await put(member2.server, "Secret", "111500", "120000")
    (event,) = (await result(member, "list_events", **DAY))["events"]
    shown = await card(member, "update_event", id=event["id"], start="2031-03-04T10:30")
    assert "Max: busy (2031-03-04 11:15–11:30)" in shown.text


async def test_main_is_hidden_until_an_admin_shows_it(world, model, admin, member, radicale):  # noqa: F811
    await put(radicale, "Secret", "090000", "100000")
    await world.start(SAYSO_CALDAV_URL=radicale.url)
    for person in (admin, member):
        await person.says("/timezone UTC")
    await admin.says("Hello")
    assert arguments_of(world, "find_free_time") == {"start", "end", "minutes", "hours"}
    await member.says("Hello")
    assert "find_free_time" not in model.last.tools
    await connect(member, "mia", SAYSO_CALDAV_URL=radicale.url)
    assert (await result(member, "find_free_time", **DAY, people=["Ada"]))["unknown"] == ["Ada"]
    await world.app.store.write(flags.put, Flag.MAIN_SHOWS_BUSY, True)
    found = await result(admin.at(GROUP), "find_free_time", **DAY, people=["main"])
    assert found["free"] == ["Tue 2031-03-04 10:00-17:00"]


async def test_a_rule_against_free_time_also_keeps_clashes_off_cards(firm, member, member2):
    await put(member2.server, "Secret")
    await firm.with_rules('tool = "find_free_time"; decide = "never"')
    assert "Max" not in (await card(member, "create_event", **MEETING)).text


async def test_own_contacts_stay_apart_and_the_shared_book_stays_shared(
    firm, admin, member, member2
):
    for person, name in ((member, "Own"), (admin, "Shared")):
        shown = await card(person, "add_contact", name=f"Kim {name}", email=f"{name}@example.org")
        await person.taps(shown, "Approve")
    assert len(member.server.stored("contacts")) == 1
    for person, has_own in ((member, True), (member2, False), (admin, False)):
        found = await person.gets(call("find_contact", name="Kim"))
        assert "Kim Shared" in found
        assert ("Kim Own" in found) == has_own


async def test_a_connection_without_contacts_leaves_the_shared_book(bot, model, admin, member):
    for person in (admin, member):
        await connect(person, "work", SAYSO_SMTP_URL=bot.env["SAYSO_SMTP_URL"])
    await admin.taps(
        await card(admin, "add_contact", name="Kim", email="kim@example.org"), "Approve"
    )
    assert "kim@example.org" in await member.gets(call("find_contact", name="Kim"))
    model.script(mail())
    await member.says("Mail Kim")
    assert "listed in the contacts" in member.cards[-1].text


async def test_admins_who_decide_do_not_learn_what_an_event_clashes_with(firm, admin, member):
    await put(member.server, "Clinic")
    await firm.with_rules('tool = "create_event"; decide = "admin"')
    firm.model.script(call("create_event", **MEETING))
    await member.says("Go")
    assert "Clashes with: busy" in admin.cards[-1].text
    assert "Clinic" not in admin.reads


async def test_the_asker_counts_where_the_group_has_another_calendar(firm, member, member2):
    await put(member.server, "Mine", "090000", "100000")
    await share(firm, member2.connection, chat=GROUP)
    found = await result(member.at(GROUP), "find_free_time", **DAY, people=["Max"])
    assert found["free"] == ["Tue 2031-03-04 10:00-17:00"]


async def test_a_read_only_share_answers_no_invitation(firm, member, member2):
    invited = ("ORGANIZER:mailto:kim@example.org", "ATTENDEE:mailto:max@example.com")
    await put(member2.server, "Fair", "100000", "110000", *invited)
    await share(firm, member2.connection, member.id, read_only=True)
    (event,) = (await result(member, "list_events", account="max", **DAY))["events"]
    answer = {"id": event["id"], "answer": "accept"}
    await member.gets(call("answer_invitation", **answer))
    assert not member.cards
    assert "Connection: max" in (await card(member2, "answer_invitation", **answer)).text
