"""Turns iCalendar files into occurrences. It runs in a worker, since strangers write them."""

import datetime
import heapq
from collections.abc import Sequence
from typing import Any

import icalendar
import recurring_ical_events

from tools.builtin.calendar import moments
from tools.builtin.calendar.moments import DAY, Moment
from tools.builtin.calendar.shapes import MOST_LISTED, Event, Span
from tools.workers import time_budget

Component = Any  # A VEVENT. What its properties hold depends on who wrote the file.

FILE_SECONDS = 1.5  # Of processor time.
LONGEST_LINE, LONGEST_NOTES = 300, 4000
MOST_OCCURRENCES = 10_000  # Of all files together. Sayso's event loop has to take in each.


def warm_up() -> None:
    """Load what the libraries import only as they meet a zone and a rule."""
    lines = ["BEGIN:VCALENDAR", "BEGIN:VEVENT", "DTSTART;TZID=Europe/Paris:19700101T120000"]
    lines += ["RRULE:FREQ=DAILY", "END:VEVENT", "END:VCALENDAR"]
    within(parse("\r\n".join(lines)).walk("VEVENT"), (0, DAY.total_seconds()), "UTC", [])


def expand(texts: list[str], span: Span, zone: str, own: list[str]) -> list[list[Event] | None]:
    """Each file's occurrences within the span, or None if the file is broken or too much.

    Only those that can be listed keep their notes and attendees.
    """

    def events(text: str) -> list[Event]:
        return within(parse(text).walk("VEVENT"), span, zone, own)

    files = list(time_budget.each(events, texts, FILE_SECONDS))
    _drop_the_largest(files)
    listed = set(heapq.nsmallest(MOST_LISTED, (e.span for file in files for e in file or ())))
    return [
        file and [e if e.span in listed else e._replace(notes="", attendees=[]) for e in file]
        for file in files
    ]


def _drop_the_largest(files: list[list[Event] | None]) -> None:
    """Until at most `MOST_OCCURRENCES` are left."""
    room = MOST_OCCURRENCES
    for count, place in sorted((len(file or ()), place) for place, file in enumerate(files)):
        if (room := room - count) < 0:
            files[place] = None


def parse(text: str) -> Any:
    return icalendar.Calendar.from_ical(text.encode())  # A str might be taken for a file's path.


def within(parts: list[Component], span: Span, zone: str, own: Sequence[str]) -> list[Event]:
    first, last = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
    repeats, inherited = is_series(parts), is_private_throughout(parts)
    events = (
        described(one, repeats, zone, own)._replace(is_private=inherited or is_private(one))
        for one in occurrences(parts).between(first - DAY, last + DAY)
        if not is_cancelled(one)
    )
    return sorted((e for e in events if moments.overlap(e.span, span)), key=lambda e: e.span)


def occurrences(parts: list[Component]) -> Any:
    calendar = icalendar.Calendar()
    calendar.subcomponents = list(parts)
    return recurring_ical_events.of(calendar)


def is_series(parts: list[Component]) -> bool:
    return any(name in part for part in parts for name in ("RRULE", "RDATE", "RECURRENCE-ID"))


def is_cancelled(part: Component) -> bool:
    return str(part.get("STATUS", "")).upper() == "CANCELLED"


def is_private(part: Component) -> bool:
    """RFC 5545 has a class that we do not know count as private."""
    return any(str(one).strip().upper() not in ("", "PUBLIC") for one in every(part, "CLASS"))


def is_private_throughout(parts: list[Component]) -> bool:
    """A changed occurrence of a private series is private too, whatever it says itself."""
    return any(is_private(part) for part in parts if "RECURRENCE-ID" not in part)


def key(moment: Moment) -> str:
    """One spelling of a RECURRENCE-ID, whichever zone it is written in."""
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        return f"{moment.astimezone(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
    return moment.isoformat()


def described(part: Component, repeats: bool, zone: str, own: Sequence[str]) -> Event:
    start, end = edges(part)
    declined = any(
        address(one) in own and one.params.get("PARTSTAT", "").upper() == "DECLINED"
        for one in every(part, "ATTENDEE")
    )
    return Event(
        key(part["RECURRENCE-ID"].dt) if repeats else "",
        str(part.get("SUMMARY", ""))[:LONGEST_LINE],
        moments.written(start, zone),
        moments.written(end - DAY * moments.is_day(end), zone),
        (moments.local(start, zone).timestamp(), moments.local(end, zone).timestamp()),
        not declined and str(part.get("TRANSP", "")).upper() != "TRANSPARENT",
        str(part.get("LOCATION", ""))[:LONGEST_LINE],
        str(part.get("DESCRIPTION", ""))[:LONGEST_NOTES],
        attendees(part),
    )


def edges(part: Component) -> tuple[Any, Any]:
    """Its start and its end. Some programs end a whole day on the day itself."""
    start = part["DTSTART"].dt
    if "DTEND" in part:
        end = part["DTEND"].dt
    else:
        end = start + (part["DURATION"].dt if "DURATION" in part else datetime.timedelta())
    return start, start + DAY if moments.is_day(start) and end == start else end


def every(part: Component, name: str) -> list[Any]:
    found = part.get(name, [])
    return found if isinstance(found, list) else [found]


def dates(part: Component, name: str) -> list[Any]:
    """Of all its EXDATE or RDATE lines."""
    return [each.dt for line in every(part, name) for each in line.dts]


def address(person: Any) -> str:
    """Of an ATTENDEE or ORGANIZER. iCloud writes a path, with the address as a parameter."""
    value = str(person).strip().lower()
    if value.startswith("mailto:"):
        return value.removeprefix("mailto:")
    return str(person.params.get("EMAIL", value)).lower()


def attendees(part: Component) -> list[str]:
    return list(dict.fromkeys(map(address, every(part, "ATTENDEE"))))
