"""Turns iCalendar files into occurrences. It runs in a worker, since strangers write them."""

import contextlib
import datetime
import signal
from collections.abc import Iterator, Sequence
from typing import Any

import icalendar
import recurring_ical_events

from tools.builtin.calendar import moments
from tools.builtin.calendar.moments import DAY, Moment
from tools.builtin.calendar.shapes import Event, Span

Component = Any  # A VEVENT. What its properties hold depends on who wrote the file.

FILE_SECONDS = 1.5  # Of processor time.
LONGEST_LINE, LONGEST_NOTES = 300, 4000


class _TooSlow(BaseException):
    """Not an `Exception`, so that no library catches it."""


def expand(texts: list[str], span: Span, zone: str, own: list[str]) -> list[list[Event] | None]:
    """Each file's occurrences within the span, or None if the file is broken or too slow."""
    found: list[list[Event] | None] = []
    for text in texts:
        try:
            with _time_limit():
                found.append(within(parse(text).walk("VEVENT"), span, zone, own))
        except (Exception, _TooSlow):
            found.append(None)
    return found


def parse(text: str) -> Any:
    return icalendar.Calendar.from_ical(text.encode())  # A str might be taken for a file's path.


def within(parts: list[Component], span: Span, zone: str, own: Sequence[str]) -> list[Event]:
    first, last = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
    repeats = is_series(parts)
    events = (
        described(one, repeats, zone, own)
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


def address(person: Any) -> str:
    """Of an ATTENDEE or ORGANIZER. iCloud writes a path, with the address as a parameter."""
    value = str(person).strip().lower()
    if value.startswith("mailto:"):
        return value.removeprefix("mailto:")
    return str(person.params.get("EMAIL", value)).lower()


def attendees(part: Component) -> list[str]:
    return list(dict.fromkeys(map(address, every(part, "ATTENDEE"))))


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """Keeps one file from using up the time that the worker has for all of them."""
    if not hasattr(signal, "setitimer"):  # Windows.
        yield
        return

    def stop(*_arguments: Any) -> None:
        raise _TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, FILE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
