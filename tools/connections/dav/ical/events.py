"""Reads the events in iCalendar files, and expands series into their occurrences."""

import contextlib
import copy
import datetime
import heapq
from collections.abc import Sequence
from typing import Any

import icalendar
import recurring_ical_events

from tools.connections import moments
from tools.connections.calendar import EVERYTHING, MOST_LISTED, UNANSWERED, Event, Search
from tools.connections.dav.ical import zones
from tools.connections.moments import DAY, Moment, Span
from tools.workers import time_budget

Component = Any  # A VEVENT. What its properties hold depends on who wrote the file.

FILE_SECONDS = 1.5  # The processor time that one file may take.
LAST_DAY = datetime.date.max - 2 * DAY  # A later one could overflow in another zone.
LONGEST_LINE = 300
LONGEST_NOTES = 4000
MOST_OCCURRENCES = 10_000  # The limit for all files together, which protects the event loop.
ANSWERS = {"ACCEPTED": "accept", "TENTATIVE": "maybe", "DECLINED": "decline"}


def expand(
    texts: list[str], span: Span, zone: str, own: Sequence[str], search: Search = EVERYTHING
) -> list[list[Event] | None]:
    """List each file's matches within the span, or None if it is broken or has too many.

    `own` holds the owner's addresses. Only the first `MOST_LISTED` keep their notes and attendees.
    """

    def events(text: str) -> list[Event]:
        return list(filter(search.matches, within(parse(text).walk("VEVENT"), span, zone, own)))

    files = list(time_budget.each(events, texts, FILE_SECONDS))
    _drop_the_largest(files)
    listed = set(heapq.nsmallest(MOST_LISTED, (e.span for file in files for e in file or ())))
    return [file and [e if e.span in listed else _brief(e) for e in file] for file in files]


def _brief(event: Event) -> Event:
    return event._replace(notes="", attendees=[], answers=(), names=())


def _drop_the_largest(files: list[list[Event] | None]) -> None:
    """Replace the largest files with None until at most `MOST_OCCURRENCES` are left."""
    room = MOST_OCCURRENCES
    for count, place in sorted((len(file or ()), place) for place, file in enumerate(files)):
        if (room := room - count) < 0:
            files[place] = None


def parse(text: str) -> Any:
    """Parse a file into a calendar whose times are in their zones."""
    return zones.parse(text)


def within(parts: list[Component], span: Span, zone: str, own: Sequence[str]) -> list[Event]:
    """List the occurrences of one file that overlap the span and are not cancelled."""
    first, last = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
    repeats = is_series(parts)
    inherited = is_private_throughout(parts)
    unknown_zone = next(filter(None, map(zones.unknown, parts)), "")[:LONGEST_LINE]
    events = (
        described(one, repeats, zone, own)._replace(
            is_private=inherited or is_private(one),
            unknown_zone=unknown_zone if _floats(one) else "",
        )
        for one in occurrences(parts).between(first - DAY, last + DAY)
        if not is_cancelled(one)
    )
    return sorted((e for e in events if moments.overlap(e.span, span)), key=lambda e: e.span)


def occurrences(parts: list[Component]) -> Any:
    calendar = icalendar.Calendar()
    calendar.subcomponents = list(map(_with_exact_end, parts))
    return recurring_ical_events.of(calendar)


def _with_exact_end(part: Component) -> Component:
    """Read an UNTIL that has no zone on the series' own clock. A date includes that whole day.

    The library would take it for UTC, and a date for the midnight at which that day begins.
    """
    rules = every(part, "RRULE")
    if not any("UNTIL" in rule for rule in rules) or moments.is_day(start := part["DTSTART"].dt):
        return part

    def exact(until: Any) -> Any:
        if moments.is_day(until):
            until = datetime.datetime.combine(min(until, LAST_DAY), datetime.time(23, 59, 59))
        if start.tzinfo and not until.tzinfo and until.date() <= LAST_DAY:
            return until.replace(tzinfo=start.tzinfo).astimezone(datetime.UTC)
        return until

    part = copy.deepcopy(part)  # The file itself stays as it was written.
    for rule in every(part, "RRULE"):
        if "UNTIL" in rule:
            rule["UNTIL"] = list(map(exact, rule["UNTIL"]))
    return part


def _floats(part: Component) -> bool:
    return any(not moments.is_day(edge) and not edge.tzinfo for edge in edges(part))


def is_series(parts: list[Component]) -> bool:
    return any(name in part for part in parts for name in ("RRULE", "RDATE", "RECURRENCE-ID"))


def is_cancelled(part: Component) -> bool:
    return str(part.get("STATUS", "")).upper() == "CANCELLED"


def is_private(part: Component) -> bool:
    """Whether an event is private. RFC 5545 says that an unknown CLASS counts as private."""
    return any(str(one).strip().upper() not in ("", "PUBLIC") for one in every(part, "CLASS"))


def is_private_throughout(parts: list[Component]) -> bool:
    """Whether the series itself is private, which makes every occurrence private too."""
    return any(is_private(part) for part in parts if "RECURRENCE-ID" not in part)


def key(moment: Moment) -> str:
    """Write a RECURRENCE-ID in one form, whichever time zone the file gives it in."""
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        return f"{moment.astimezone(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
    return moment.isoformat()


def described(part: Component, repeats: bool, zone: str, own: Sequence[str]) -> Event:
    """Convert a VEVENT into an `Event` in the asker's time zone."""
    start, end = edges(part)
    answers = {
        address(one): ANSWERS[status]
        for one in every(part, "ATTENDEE")
        if (status := str(one.params.get("PARTSTAT", "")).upper()) in ANSWERS
    }
    own_answer = next((answers[one] for one in own if one in answers), UNANSWERED)
    people = [*every(part, "ORGANIZER"), *every(part, "ATTENDEE")]
    return Event(
        key(part["RECURRENCE-ID"].dt) if repeats else "",
        str(part.get("SUMMARY", ""))[:LONGEST_LINE],
        moments.written(start, zone),
        moments.written(end - DAY if moments.is_day(end) else end, zone),
        (moments.local(start, zone).timestamp(), moments.local(end, zone).timestamp()),
        own_answer != "decline" and str(part.get("TRANSP", "")).upper() != "TRANSPARENT",
        str(part.get("LOCATION", ""))[:LONGEST_LINE],
        str(part.get("DESCRIPTION", ""))[:LONGEST_NOTES],
        attendees(part),
        organizer=organizer(part)[:LONGEST_LINE],
        answer=own_answer if organizer(part) not in ("", *own) else "",
        answers=tuple(pair for pair in answers.items() if pair[0] not in own),
        names=tuple(str(one.params["CN"]) for one in people if "CN" in one.params),
        alarms=alarms(part),
    )


def alarms(part: Component) -> tuple[int, ...]:
    """List how many minutes before the start each alarm rings, if it is set in that way."""
    minutes = []
    for alarm in part.walk("VALARM"):
        for trigger in every(alarm, "TRIGGER"):
            with contextlib.suppress(ValueError):
                text = trigger.to_ical().decode()
                offset = icalendar.vDDDTypes.from_ical(text)  # type: ignore[no-untyped-call]
                if not isinstance(offset, datetime.timedelta):
                    continue
                if offset.total_seconds() <= 0 and trigger.params.get("RELATED") != "END":
                    minutes.append(-offset // datetime.timedelta(minutes=1))
    return tuple(minutes)


def edges(part: Component) -> tuple[Any, Any]:
    """Return the start and end. Some programs end an all-day event on the day that it starts."""
    start = part["DTSTART"].dt
    if "DTEND" in part:
        end = part["DTEND"].dt
    else:
        end = start + (part["DURATION"].dt if "DURATION" in part else datetime.timedelta())
    return start, start + DAY if moments.is_day(start) and end == start else end


def every(part: Component, name: str) -> list[Any]:
    """List a property's values. The library gives a list only if there are several."""
    found = part.get(name, [])
    return found if isinstance(found, list) else [found]


def dates(part: Component, name: str) -> list[Any]:
    """List the dates of all EXDATE lines, or of all RDATE lines."""
    return [each.dt for line in every(part, name) for each in line.dts]


def address(person: Any) -> str:
    """Read an ATTENDEE's or ORGANIZER's address. iCloud puts it in a parameter."""
    value = str(person).strip().lower()
    if value.startswith("mailto:"):
        return value.removeprefix("mailto:")
    return str(person.params.get("EMAIL", value)).lower()


def attendees(part: Component) -> list[str]:
    return list(dict.fromkeys(map(address, every(part, "ATTENDEE"))))


def organizer(part: Component) -> str:
    return next(map(address, every(part, "ORGANIZER")), "")
