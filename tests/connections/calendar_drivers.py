"""A driver for each `Calendar` back end. A new back end adds one, and a fixture for it.

The contract suite imports that fixture, and names it in `DRIVERS`.

A driver does what the contract cannot do through the protocol:

- `connect()` gives a new `Calendar` for the same login, as after a restart.
- `add_calendar(name)` makes another calendar.
- `put(key, title, ...)` makes or replaces an event, as another program would.
- `messages()` lists the (recipient, text) of all that attendees were sent, by anybody.
"""

import email
import email.policy

import pytest

from tools.connections.dav.calendar import DavCalendar

OWNER = "ada@example.com"


class CalDavDriver:
    """Radicale mails nobody, so the back end mails the attendees through this driver."""

    def __init__(self, user):
        self._user = user
        self._messages = []

    def connect(self):
        return DavCalendar(self._user.login, self._user.http, self, OWNER)

    async def add_calendar(self, name):
        await self._user.add_calendar(name)

    async def put(
        self, key, title, *, notes="", attendees=(), organizer=OWNER, private=False, free=False
    ):
        """The event is on 2031-03-04, from 09:00 to 10:00 UTC."""
        lines = [f"UID:{key}", "DTSTAMP:20300101T000000Z", f"SUMMARY:{title}"]
        lines += ["DTSTART:20310304T090000Z", "DTEND:20310304T100000Z"]
        lines.append(f"CLASS:{'PRIVATE' if private else 'PUBLIC'}")
        lines.append(f"TRANSP:{'TRANSPARENT' if free else 'OPAQUE'}")
        if notes:
            lines.append(f"DESCRIPTION:{notes}")
        if attendees:
            lines.append(f"ORGANIZER:mailto:{organizer}")
            lines += [f"ATTENDEE:mailto:{one}" for one in attendees]
        head = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", "BEGIN:VEVENT"]
        await self._user.put(f"calendar/{key}.ics", *head, *lines, "END:VEVENT", "END:VCALENDAR")

    async def messages(self):
        return list(self._messages)

    async def send(self, sender, recipients, content, point_of_no_return):
        mail = email.message_from_bytes(content, policy=email.policy.default)
        text = "\n".join(part.get_content() for part in mail.iter_parts())
        self._messages += [(one, text) for one in recipients]
        return {}


@pytest.fixture
def caldav_driver(radicale):
    return CalDavDriver(radicale)
