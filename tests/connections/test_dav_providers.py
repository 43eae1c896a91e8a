"""The DAV back ends give right answers on servers with the habits of Google, Nextcloud and iCloud."""

import asyncio

import pytest
from aiohttp import web
from yarl import URL

from bot.cli import connect
from bot.services import service_checks
from tests.connections.calendar_drivers import OWNER, CalDavDriver
from tests.connections.test_calendar_contract import KIM, LEE, SPRING, ZONE, go_on, recipients
from tests.servers.dav_proxy import proxy  # noqa: F401
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools import ToolError
from tools.builtin.calendar import cards
from tools.connections import providers
from tools.connections.calendar import Wish
from tools.connections.dav import calendar as dav_calendar
from tools.connections.dav.address_book import DavAddressBook
from tools.connections.dav.client import Dav
from tools.connections.dav.transport import Transport
from tools.connections.login import Login
from tools.connections.providers import Service
from tools.support.http import Http

SHARED = [
    "<owner><href>/bob/</href></owner>",
    "<share-access><read-write/></share-access>",
    '<resourcetype><c:calendar/><shared xmlns="http://calendarserver.org/ns/"/></resourcetype>',
]
TRANSPARENT = "<c:schedule-calendar-transp><c:transparent/></c:schedule-calendar-transp>"


class Site(CalDavDriver):
    """One calendar back end behind the proxy."""

    def __init__(self, server):
        super().__init__(server.user)
        self.server = server
        self.calendar = dav_calendar.DavCalendar(server.login, server.user.http, self, OWNER)

    def describe(self, properties):
        self.server.properties[f"{self.server.home}calendar/"] = properties

    def schedule(self, statuses):
        self.server.statuses = statuses
        self.server.properties[self.server.home] = (
            f"<c:calendar-user-address-set><href>mailto:{OWNER}</href></c:calendar-user-address-set>"
        )

    def searches(self):
        return sum("prop-filter" in body for _method, body in self.server.asked)

    async def entries(self):
        return (await self.calendar.agenda(SPRING, ZONE)).entries

    async def plan_new(self, **wish):
        main = (await self.calendar.calendars())[0]
        return await self.calendar.plan(
            Wish(zone=ZONE, calendar_id=main.id, title="Tea", start="2031-03-04T10:00", **wish)
        )

    async def plan_change(self, **wish):
        (entry,) = await self.entries()
        return await self.calendar.plan(Wish(zone=ZONE, event_id=entry.id, **wish))

    async def apply(self, change):
        return await self.calendar.apply(change.state, go_on)


@pytest.fixture
def site(proxy):  # noqa: F811
    return Site(proxy)


async def test_googles_contacts_are_found_and_counted(site):
    server, user = site.server, site.server.user
    server.is_google = True
    card = ["BEGIN:VCARD", "VERSION:3.0", "UID:k", "FN:Kim", "N:;;;;", f"EMAIL:{KIM}", "END:VCARD"]
    await user.put("contacts/k.vcf", *card)
    assert len(await DavAddressBook(server.login, user.http).search([["kim"]])) == 1
    login = Login(Service.CARDDAV, server.login.url)
    assert "'contacts' (1 contact)" in await service_checks.check(login, user.http)
    nobody = web.Response(status=207, text="<multistatus/>")
    server.refuse = lambda method, body: nobody if method == "REPORT" else None
    with pytest.raises(ToolError, match="search finds none"):
        await service_checks.check(login, user.http)


async def test_a_server_that_ignores_the_search_for_series_is_asked_once(site):
    site.server.is_google = True
    for title in ("Tea", "Lunch", "Supper"):
        await site.put("a", title)
        assert [entry.event.title for entry in await site.entries()] == [title]
    assert site.searches() == 1


@pytest.mark.parametrize(("slow_seconds", "searches"), [(0, 1), (3600, 2)])
async def test_only_a_slow_failure_is_remembered(site, monkeypatch, slow_seconds, searches):
    monkeypatch.setattr(dav_calendar, "SLOW_SECONDS", slow_seconds)
    site.server.refuse = lambda _, body: web.Response(status=504) if "RRULE" in body else None
    await site.put("a", "Tea")
    assert [len(await site.entries()) for _ in range(2)] == [1, 1]
    assert site.searches() == searches


async def test_questions_that_come_together_share_one_search(site):
    await asyncio.gather(*(site.entries() for _ in range(10)))
    assert site.searches() == 1


@pytest.mark.parametrize("tells_of_changes", [True, False])
async def test_a_shared_search_is_never_older_than_the_question(site, tells_of_changes):
    site.server.tells_of_changes = tells_of_changes
    dav = Dav(site.server.login, site.server.user.http)
    (calendar,) = await dav.collections(dav_calendar.CALENDARS)
    fetched, changed = asyncio.Event(), asyncio.Event()

    async def slow_names(collection):
        names = await dav.names(collection)
        fetched.set()
        await changed.wait()
        return names

    early = asyncio.create_task(dav.unless_changed(calendar, slow_names))
    await fetched.wait()
    await site.put("a", "Tea")
    late = asyncio.create_task(dav.unless_changed(calendar, slow_names))
    await asyncio.sleep(0)
    changed.set()
    assert "a.ics" not in await early
    assert "a.ics" in await late


@pytest.mark.parametrize(
    ("media_type", "body"),
    [
        ("application/xml", "<errors><error><reason>The API is off.</reason></error></errors>"),
        ("application/json", '{"error": {"code": 403, "message": "The API is off."}}'),
        ("text/plain", "The API\nis off."),
    ],
)
@pytest.mark.parametrize("step", ["current-user-principal", "home-set", "calendar-query"])
async def test_the_reason_for_a_refusal_is_passed_on(site, media_type, body, step):
    site.server.refuse = lambda _, asked: (
        web.Response(status=403, text=body, content_type=media_type) if step in asked else None
    )
    with pytest.raises(ToolError, match=r"answered 403: The API is off\.$"):
        await site.entries()


@pytest.mark.parametrize("mark", [*SHARED, TRANSPARENT])
async def test_a_shared_or_transparent_calendar_is_listed_but_takes_no_time(site, mark):
    site.describe(mark)
    await site.put("a", "Workshop")
    assert [(one.event.title, one.event.busy) for one in await site.entries()] == [
        ("Workshop", False)
    ]
    assert await site.calendar.busy_times(SPRING, ZONE) == ([], [])


@pytest.mark.parametrize("mark", SHARED)
async def test_a_colleagues_meeting_is_not_taken_for_a_copy(site, mark):
    site.describe(mark)
    await site.put("a", "Workshop", attendees=[KIM], organizer="bob@example.org")
    with pytest.raises(ToolError, match="somebody else's calendar"):
        await site.plan_change(delete=True)


async def test_a_card_says_that_the_calendar_is_somebody_elses(site):
    site.describe(SHARED[0])
    await site.put("a", "Workshop")
    change = await site.plan_change(delete=True)
    assert "somebody else's calendar" in str(list(cards.people_fields(change)))
    await site.apply(change)
    assert await site.entries() == []


async def test_sayso_itself_invites_to_a_new_event_in_a_shared_calendar(site):
    site.describe(SHARED[0])
    site.schedule({})
    await site.apply(await site.plan_new(attendees=[KIM]))
    assert await recipients(site) == [KIM]


@pytest.mark.parametrize("on_inbox", [True, False])
async def test_the_servers_default_calendar_is_the_main_one(site, on_inbox):
    home, properties = site.server.home, site.server.properties
    await site.add_calendar("work")
    site.describe(SHARED[0])
    await site.add_calendar("home")
    name = "c:schedule-default-calendar-URL"
    properties[home] = f"<c:schedule-inbox-URL><href>{home}contacts/</href></c:schedule-inbox-URL>"
    properties[f"{home}contacts/" if on_inbox else home] = (
        f"<{name}><href>{home}work</href></{name}>"
    )
    assert [one.name for one in await site.calendar.calendars()] == ["work", "home", "calendar"]


@pytest.mark.parametrize("status", ["3.7", "5.0", '"2.0,5.1"'])
@pytest.mark.parametrize("later", [{"delete": True}, {"uninvite": [LEE]}, {"location": "Attic"}])
async def test_an_attendee_whom_the_server_could_not_reach_is_named(site, status, later):
    site.schedule({LEE: status})
    assert (await site.apply(await site.plan_new(attendees=[KIM, LEE]))).failures == [LEE]
    assert (await site.apply(await site.plan_change(**later))).failures == [LEE]
    assert await site.messages() == []


async def test_an_earlier_failure_is_forgotten_once_a_message_arrives(site):
    site.schedule({LEE: "5.1"})
    await site.apply(await site.plan_new(attendees=[LEE]))
    site.schedule({})
    assert await site.apply(await site.plan_change(location="Attic")) == (True, [])


async def test_a_saved_event_that_cannot_be_read_back_is_done_with_a_doubt(site):
    site.schedule({})
    site.server.refuse = lambda method, _: (
        web.Response(status=503) if method == "GET" and "PUT" in dict(site.server.asked) else None
    )
    assert (await site.apply(await site.plan_new(attendees=[KIM]))).failures == [KIM]


@pytest.mark.parametrize("habit", ["ignore", 400, 412, 501])
async def test_an_event_is_made_once_without_if_none_match(site, habit):
    site.server.if_none_match = habit
    change = await site.plan_new(attendees=[KIM])
    await site.apply(change)
    with pytest.raises(ToolError, match="Nothing was done"):
        await site.apply(change)
    assert len(await site.entries()) == 1
    assert await recipients(site) == [KIM]


def test_icloud_with_ones_own_domain_logs_in_with_the_icloud_address(monkeypatch):
    monkeypatch.setattr(connect, "ask", lambda question: "kim.lee@icloud.com")
    icloud = providers.of_exchanger("mx01.mail.icloud.com")
    servers = connect._with_login_name(icloud.servers_for(KIM), KIM)
    assert [url.user for url in servers.values()] == ["kim.lee", *["kim.lee@icloud.com"] * 3]
    usual = icloud.servers_for("lee@me.com")
    assert connect._with_login_name(usual, "lee@me.com") == usual


@pytest.mark.parametrize("root", ["caldav.icloud.com", "caldav.icloud.com.cn"])
def test_iclouds_hosts_in_china_are_trusted(root):
    transport = Transport(Login("SAYSO_CALDAV_URL", URL(f"https://{root}/")), http=Http())
    transport._check_destination(URL("https://p201-caldav.icloud.com.cn/"))
    with pytest.raises(ToolError, match="not sent there"):
        transport._check_destination(URL("https://icloud.com.cn.example/"))
