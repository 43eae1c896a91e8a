"""Graph's calendars and events, and the mails that Exchange sends to attendees."""

import base64
import calendar
import datetime
import html
import itertools
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from zoneinfo import ZoneInfo

from aiohttp import web
from babel.core import get_global

from tests.doubles.graph.server import MAILBOX, USER, Refused

DAY = datetime.timedelta(days=1)
WEEK = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
PLACES = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
REQUIRED = {
    "daily": set(),
    "weekly": {"daysOfWeek", "firstDayOfWeek"},
    "absoluteMonthly": {"dayOfMonth"},
    "relativeMonthly": {"daysOfWeek"},
    "absoluteYearly": {"dayOfMonth", "month"},
    "relativeYearly": {"daysOfWeek", "month"},
}
WRITABLE = {"subject", "body", "start", "end", "isAllDay", "location", "attendees", "recurrence"}
WRITABLE |= {"sensitivity", "showAs", "transactionId", "hideAttendees", "isOnlineMeeting"}
ALARM = {"isReminderOn", "reminderMinutesBeforeStart"}
WRITABLE |= ALARM
RESPONSES = {
    "accept": "accepted",
    "tentativelyAccept": "tentativelyAccepted",
    "decline": "declined",
}
ON_REQUEST = {"originalStart", "cancelledOccurrences", "exceptionOccurrences"}


class Notice(NamedTuple):
    """A mail from Exchange. A change to a series brings a further one for each exception."""

    to: str
    text: str
    is_further: bool = False


@dataclass
class Stored:
    """A single event or a series."""

    properties: dict
    exceptions: dict = field(default_factory=dict)  # A usual day, and what differs on it.
    cancelled: set = field(default_factory=set)
    files: dict = field(default_factory=dict)
    version: int = 0


def zone_of(name):
    """Graph takes Windows names, and only some IANA ones."""
    known = {**get_global("windows_zone_mapping"), "Europe/Berlin": "Europe/Berlin"}
    if name not in known:
        raise Refused(400, "TimeZoneNotSupportedException", f"{name} is not supported.")
    return ZoneInfo(known[name])


def instant(edge):
    time = datetime.datetime.fromisoformat(edge["dateTime"])
    return time.replace(tzinfo=zone_of(edge["timeZone"]))


def days_of(recurrence, last):
    """List a series' days up to `last`, by asking of each day whether it fits the pattern."""
    limits = recurrence["range"]
    first = datetime.date.fromisoformat(limits["startDate"])
    if limits["type"] == "endDate":
        last = min(last, datetime.date.fromisoformat(limits["endDate"]))
    every = (first + DAY * step for step in range((last - first).days + 1))
    fitting = (day for day in every if _fits(recurrence["pattern"], first, day))
    return list(itertools.islice(fitting, limits.get("numberOfOccurrences") or None))


def _fits(pattern, first, day):
    kind, interval = pattern["type"], pattern["interval"]
    if kind == "daily":
        return (day - first).days % interval == 0
    if kind == "weekly":
        opening = first - DAY * ((first.weekday() - WEEK.index(pattern["firstDayOfWeek"])) % 7)
        is_due = (day - opening).days // 7 % interval == 0
        return is_due and WEEK[day.weekday()] in pattern["daysOfWeek"]
    years = day.year - first.year
    if kind.endswith("Yearly"):
        if years % interval or day.month != pattern["month"]:
            return False
    elif (12 * years + day.month - first.month) % interval:
        return False
    opening, length = calendar.monthrange(day.year, day.month)
    if kind.startswith("absolute"):
        return day.day == min(pattern["dayOfMonth"], length)
    allowed = [n + 1 for n in range(length) if WEEK[(opening + n) % 7] in pattern["daysOfWeek"]]
    return day.day == allowed[PLACES[pattern.get("index", "first")]]


class Calendar:
    def __init__(self, server):
        self.server, self.sent, self.heeds_if_match = server, [], True
        self._calendars, self.events = {}, {}  # By mailbox, and by a calendar's id.
        self._numbers = itertools.count()
        one = "/calendars/{calendar}/events/{event}"
        for method, path, handler in [
            ("GET", "/calendars", self._list_calendars),
            ("GET", "/calendars/{calendar}/calendarView", self._view),
            ("GET", "/calendars/{calendar}/events", self._list),
            ("POST", "/calendars/{calendar}/events", self._create),
            ("GET", one, self._get),
            ("GET", one + "/instances", self._view),
            ("GET", one + "/attachments", self._attachments),
            ("PATCH", one, self._update),
            ("DELETE", one, self._delete),
            *(("POST", f"{one}/{action}", self._respond) for action in RESPONSES),
        ]:
            server.route(method, path, handler)

    def calendars(self, mailbox=USER):
        if mailbox not in self._calendars:
            self._calendars[mailbox] = []
            self.add_calendar("Calendar", mailbox)
        return self._calendars[mailbox]

    def add_calendar(self, name, mailbox=USER, owner="", can_edit=True):
        """Add a calendar and return its id. The main calendar is not listed first."""
        listed, id = self.calendars(mailbox), self._new_id()
        made = {"id": id, "name": name, "canEdit": can_edit, "isDefaultCalendar": not listed}
        listed.insert(0, made | {"owner": {"name": "Owner", "address": owner or mailbox}})
        self.events[id] = {}
        return id

    def put(self, properties, calendar_id="", id=""):
        """Make or replace an event without mailing anybody."""
        events = self.events[calendar_id or self.calendars()[-1]["id"]]
        usual = {
            "id": (id := id or self._new_id()),
            "subject": "",
            "body": {"contentType": "html", "content": ""},
            "location": {"displayName": ""},
            "attendees": [],
            "organizer": {"emailAddress": {"address": USER}},
            "isOrganizer": True,
            "isAllDay": False,
            "isCancelled": False,
            "sensitivity": "normal",
            "showAs": "busy",
            "recurrence": None,
            "seriesMasterId": None,
            "onlineMeeting": None,
        }
        events[id] = Stored(usual | properties, version=next(self._numbers))
        return events[id]

    def _new_id(self):
        return f"AAkALgAAAAAAHYQD{'Eapm_Ec2-byACq' * 6}{next(self._numbers)}AAA="

    def _calendar(self, request):
        for one in self.calendars(request[MAILBOX]):
            if one["id"] == request.match_info["calendar"]:
                if request.method != "GET" and not one["canEdit"]:
                    raise Refused(403, "ErrorAccessDenied", "Access is denied.")
                return one
        raise Refused(404, "ErrorItemNotFound", "The specified object was not found in the store.")

    def _event(self, request):
        """Return what is stored, and the usual day if the request names an occurrence."""
        id, _mark, day = request.match_info["event"].partition("~")
        stored = self.events[self._calendar(request)["id"]].get(id)
        day = datetime.date.fromisoformat(day) if day else None
        if not stored or day in stored.cancelled:
            raise Refused(404, "ErrorItemNotFound", "The specified object was not found.")
        etag = request.headers.get("If-Match")
        if self.heeds_if_match and etag not in (None, f'W/"{stored.version}"'):
            raise Refused(412, "ErrorIrresolvableConflict", "The change key does not match.")
        return stored, day

    def _shown(self, request, stored, day=None):
        event = _whole(stored, day)
        event["originalStartTimeZone"] = event["start"]["timeZone"]
        event["hasAttachments"] = bool(stored.files)
        for name in ("start", "end"):
            time = instant(event[name])
            time = time if event["isAllDay"] else time.astimezone(datetime.UTC)
            event[name] = {"dateTime": f"{time:%Y-%m-%dT%H:%M:%S}.0000000", "timeZone": "UTC"}
        if 'outlook.body-content-type="text"' in request.headers.get("Prefer", ""):
            text = html.unescape(re.sub("<[^>]*>", "", event["body"]["content"]))
            event["body"] = {"contentType": "text", "content": text + "\r\n"}
        if repeats := event["recurrence"]:
            blank = {"month": 0, "dayOfMonth": 0, "firstDayOfWeek": "sunday", "index": "first"}
            event["recurrence"] = {
                "pattern": blank | repeats["pattern"],
                "range": {"endDate": "0001-01-01", "numberOfOccurrences": 0} | repeats["range"],
            }
            event["cancelledOccurrences"] = [
                f"OID.{event['id']}.{one}" for one in sorted(stored.cancelled)
            ]
            if request.query.get("$expand") == "exceptionOccurrences":
                changed = [self._shown(request, stored, one) for one in stored.exceptions]
                event["exceptionOccurrences"] = changed
        chosen = request.query.get("$select")
        names = {"id", *chosen.split(",")} if chosen else set(event) - ON_REQUEST
        etag = {"@odata.etag": f'W/"{stored.version}"'}
        return etag | {name: value for name, value in event.items() if name in names}

    async def _list_calendars(self, request):
        return self.server.page(request, self.calendars(request[MAILBOX]))

    async def _list(self, request):
        stored = self.events[self._calendar(request)["id"]].values()
        return self.server.page(request, [self._shown(request, one) for one in stored])

    async def _get(self, request):
        return web.json_response(self._shown(request, *self._event(request)))

    async def _attachments(self, request):
        kind = {"@odata.type": "#microsoft.graph.fileAttachment"}
        files = [
            kind | {"id": name, "name": name, "contentBytes": base64.b64encode(content).decode()}
            for name, content in self._event(request)[0].files.items()
        ]
        return self.server.page(request, files)

    async def _view(self, request):
        if not {"startDateTime", "endDateTime"} <= set(request.query):
            raise Refused(400, "ErrorInvalidParameter", "This request requires a time window.")
        first, last = (
            (time := datetime.datetime.fromisoformat(request.query[name])).replace(
                tzinfo=time.tzinfo or datetime.UTC
            )
            for name in ("startDateTime", "endDateTime")
        )
        everything = self.events[self._calendar(request)["id"]].values()
        found = []
        for stored in [self._event(request)[0]] if "event" in request.match_info else everything:
            for day in _days(stored, last.date() + DAY) if stored.properties["recurrence"] else [0]:
                event = _whole(stored, day)
                if instant(event["start"]) < last and instant(event["end"]) > first:
                    found.append(self._shown(request, stored, day))
        return self.server.page(request, found)

    async def _create(self, request):
        folder, given = self._calendar(request), await request.json()
        _check(given, given)
        for stored in self.events[folder["id"]].values():
            if stored.properties.get("transactionId") == given.get("transactionId", object()):
                return web.json_response(self._shown(request, stored), status=201)
        stored = self.put(given | {"organizer": {"emailAddress": folder["owner"]}}, folder["id"])
        self._tell(stored.properties, _guests(stored.properties))
        return web.json_response(self._shown(request, stored), status=201)

    async def _update(self, request):
        (stored, day), given = self._event(request), await request.json()
        old = _whole(stored, day)
        _check(given, new := old | given)
        if "body" in given:
            given["onlineMeeting"] = None
        if day:
            low, high = sorted([instant(old["start"]).date(), instant(new["start"]).date()])
            others = [_whole(stored, one) for one in _days(stored, high) if one != day]
            if any(low <= instant(one["start"]).date() <= high for one in others):
                raise Refused(400, "ErrorOccurrenceCrossingBoundary", "It crosses a neighbour.")
            stored.exceptions.setdefault(day, {}).update(given)
        else:
            stored.properties |= given
            if {"start", "end", "recurrence"} & set(given):  # Exchange forgets the exceptions.
                stored.exceptions, stored.cancelled = {}, set()
        stored.version = next(self._numbers)
        if set(given) == {"attendees"}:
            self._tell(new, _guests(old) ^ _guests(new))
        elif not set(given) <= ALARM:
            self._tell(new, _guests(old) | _guests(new))
            for other in [] if day else stored.exceptions:
                self._tell(_whole(stored, other), _guests(_whole(stored, other)), is_further=True)
        return web.json_response(self._shown(request, stored, day))

    async def _delete(self, request):
        stored, day = self._event(request)
        self._tell(event := _whole(stored, day), _guests(event))
        if day:
            stored.cancelled.add(day)
            stored.exceptions.pop(day, None)
            stored.version = next(self._numbers)
        else:
            del self.events[request.match_info["calendar"]][event["id"]]
        return web.Response(status=204)

    async def _respond(self, request):
        (stored, day), given = self._event(request), await request.json()
        event, response = _whole(stored, day), RESPONSES[request.path.rpartition("/")[2]]
        if event["isOrganizer"]:
            raise Refused(400, "ErrorInvalidRequest", "You are the meeting's organizer.")
        answered = stored.exceptions.setdefault(day, {}) if day else stored.properties
        answered["responseStatus"] = {"response": response}
        stored.version = next(self._numbers)
        if given["SendResponse"]:
            organizer = event["organizer"]["emailAddress"]["address"]
            self.sent.append(Notice(organizer, f"{response}: {event['subject']}"))
        return web.Response(status=202)

    def _tell(self, event, people, is_further=False):
        if event["isOrganizer"]:
            text = f"{event['subject']}\n{event['body']['content']}"
            self.sent += [Notice(one, text, is_further) for one in sorted(people)]


def _guests(event):
    return {one["emailAddress"]["address"] for one in event["attendees"]}


def _days(stored, last):
    usual = days_of(stored.properties["recurrence"], last)
    return sorted({*usual, *stored.exceptions} - stored.cancelled)


def _whole(stored, day):
    """All properties of an event, or of its occurrence on a day."""
    event = stored.properties
    if not day:
        return event | {"type": "seriesMaster" if event["recurrence"] else "singleInstance"}
    shift = day - instant(event["start"]).date()
    times = {
        name: event[name] | {"dateTime": f"{instant(event[name]) + shift:%Y-%m-%dT%H:%M:%S}"}
        for name in ("start", "end")
    }
    own = {
        "id": f"{event['id']}~{day}",
        "type": "exception" if day in stored.exceptions else "occurrence",
        "seriesMasterId": event["id"],
        "recurrence": None,
        "originalStart": f"{instant(times['start']).astimezone(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
    }
    return event | times | own | stored.exceptions.get(day, {})


def _check(given, event):
    def require(holds, message):
        if not holds:
            raise Refused(400, "ErrorInvalidRequest", message)

    require(set(given) <= WRITABLE, "A property cannot be written.")
    start, end = instant(event["start"]), instant(event["end"])
    require(start <= end, "The end is before the start.")
    if event.get("isAllDay"):
        require(start.time() == end.time() == datetime.time(), "All-day events need midnight.")
        require(start.tzinfo == end.tzinfo and start < end, "All-day events need whole days.")
    if repeats := given.get("recurrence"):
        pattern = repeats["pattern"]
        require(REQUIRED[pattern["type"]] | {"interval"} <= set(pattern), "A property is missing.")
        require(all(pattern.values()), "A property of the pattern has no supported value.")
        require(repeats["range"]["startDate"] == str(start.date()), "The range starts elsewhere.")
