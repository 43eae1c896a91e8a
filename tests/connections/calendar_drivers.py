"""A driver for each `Calendar` back end. A new back end adds one, and a fixture for it.

The contract suite imports that fixture, and names it in `DRIVERS`.

A driver does what the contract cannot do through the protocol:

- `connect()` gives a new `Calendar` for the same login, as after a restart.
- `add_calendar(name)` makes another calendar.
- `put(key, title, ...)` makes or replaces an event, as another program would.
- `messages()` lists the (recipient, text) of all that attendees were sent, by anybody.
- `receive(uid, title, organizer)` does what the service does when an invitation comes by mail.
- `can_keep_quiet` says whether a change can be kept from the attendees.
- `announces_guests` says whether attendees hear that somebody else was invited or uninvited.
"""

import email
import email.policy

import pytest
from aiohttp.test_utils import TestServer

from tests.doubles.graph.calendar import Calendar
from tests.doubles.graph.server import USER, GraphServer
from tools.connections.dav.calendar import DavCalendar
from tools.connections.graph.calendar import GraphCalendar
from tools.connections.graph.client import Graph
from tools.support.http import Http

OWNER = "ada@example.com"


class CalDavDriver:
    """Radicale mails nobody, so the back end mails the attendees through this driver."""

    announces_guests = True
    can_keep_quiet = True

    def __init__(self, user, owner=OWNER):
        self._user = user
        self.owner = owner
        self._messages = []

    def connect(self):
        return DavCalendar(self._user.login, self._user.http, self, self.owner)

    async def add_calendar(self, name):
        await self._user.add_calendar(name)

    async def put(
        self, key, title, *, notes="", attendees=(), organizer="", private=False, free=False
    ):
        """The event is on 2031-03-04, from 09:00 to 10:00 UTC."""
        lines = [f"UID:{key}", "DTSTAMP:20300101T000000Z", f"SUMMARY:{title}"]
        lines += ["DTSTART:20310304T090000Z", "DTEND:20310304T100000Z"]
        lines.append(f"CLASS:{'PRIVATE' if private else 'PUBLIC'}")
        lines.append(f"TRANSP:{'TRANSPARENT' if free else 'OPAQUE'}")
        if notes:
            lines.append(f"DESCRIPTION:{notes}")
        if attendees:
            lines.append(f"ORGANIZER:mailto:{organizer or self.owner}")
            lines += [f"ATTENDEE:mailto:{one}" for one in attendees]
        head = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", "BEGIN:VEVENT"]
        await self._user.put(f"calendar/{key}.ics", *head, *lines, "END:VEVENT", "END:VCALENDAR")

    async def receive(self, uid, title, organizer):
        """A CalDAV server does not see the mailbox."""

    async def messages(self):
        return list(self._messages)

    async def send(self, sender, recipients, content, point_of_no_return):
        self._messages += _messages(recipients, content)
        return {}


class SchedulingDriver(CalDavDriver):
    """Cyrus mails the attendees itself. The back end could too, so a double mail would show."""

    # SCHEDULE-FORCE-SEND would make it do so. But Cyrus keeps that parameter in the event, and
    # then mails everybody again whenever any program saves it.
    announces_guests = False
    can_keep_quiet = False

    def __init__(self, user):
        super().__init__(user, user.address)

    async def put(self, key, title, **details):
        """What the server mails for the other program is left out of `messages`."""
        before = len(self._user.sent)
        await super().put(key, title, **details)
        del self._user.sent[before:]

    async def messages(self):
        by_server = [one for mail in self._user.sent for one in _messages(*mail)]
        return by_server + await super().messages()


class GraphDriver:
    """Exchange mails the attendees itself."""

    announces_guests = False
    can_keep_quiet = False

    def __init__(self, server, http):
        self.server, self.exchange, self._http = server, Calendar(server), http
        self.owner = USER

    def connect(self):
        return GraphCalendar(Graph(self.server.login(), self._http), USER)

    async def add_calendar(self, name):
        self.exchange.add_calendar(name)

    async def put(
        self, key, title, *, notes="", attendees=(), organizer="", private=False, free=False
    ):
        guests = [{"emailAddress": {"address": one}, "type": "required"} for one in attendees]
        event = {
            "subject": title,
            "body": {"contentType": "html", "content": f"<p>{notes}</p>"},
            "start": {"dateTime": "2031-03-04T09:00:00", "timeZone": "UTC"},
            "end": {"dateTime": "2031-03-04T10:00:00", "timeZone": "UTC"},
            "attendees": guests,
            "organizer": {"emailAddress": {"address": organizer or USER}},
            "isOrganizer": not organizer,
            "sensitivity": "private" if private else "normal",
            "showAs": "free" if free else "busy",
        }
        wrapped = b"vCal-Uid\x01\x00\x00\x00" + key.encode() + b"\x00"
        event["iCalUId"] = f"040000008200E00074C5B7101A82E008{'00' * 24}{wrapped.hex().upper()}"
        return self.exchange.put(event, id=key)

    async def receive(self, uid, title, organizer):
        await self.put(uid, title, attendees=[USER], organizer=organizer)

    async def messages(self):
        """The further mails that Exchange sends for a series' exceptions are left out."""
        return [(one.to, one.text) for one in self.exchange.sent if not one.is_further]


def _messages(recipients, content):
    mail = email.message_from_bytes(content, policy=email.policy.default)
    parts = [part for part in mail.walk() if part.get_content_maintype() == "text"]
    text = "\n".join(part.get_content() for part in parts)
    return [(one, text) for one in recipients]


@pytest.fixture
def caldav_driver(radicale):
    return CalDavDriver(radicale)


@pytest.fixture
def cyrus_caldav_driver(cyrus_dav):
    return SchedulingDriver(cyrus_dav)


@pytest.fixture
async def graph_driver():
    driver = GraphDriver(GraphServer(), http := Http())
    async with TestServer(driver.server.app) as listening:
        driver.server.url = str(listening.make_url(""))
        yield driver
        await http.aclose()
