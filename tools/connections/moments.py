"""Reads and writes a calendar's dates and times in the asker's time zone."""

import datetime

from tools.interface import ToolError
from tools.support import due, times

DAY = datetime.timedelta(days=1)
HOUR = datetime.timedelta(hours=1)
LONGEST_SPAN_DAYS = 400

# A whole day, or a `datetime`. One without a zone is floating: it is the same on every clock.
Moment = datetime.date
Span = tuple[float, float]  # A start and an end as Unix times. The end is not included.


def is_day(moment: Moment) -> bool:
    return not isinstance(moment, datetime.datetime)


def read(text: str, zone: str) -> Moment:
    """Parse a date or time that the model wrote. A time without an offset is in `zone`."""
    try:
        time = datetime.datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ToolError("Write a time like 2027-01-31T08:00, or a day like 2027-01-31.") from None
    if not 1900 <= time.year <= 2200:
        raise ToolError("The year must be between 1900 and 2200.")
    if len(text.strip()) <= len("2027-01-31"):
        return time.date()
    if not time.tzinfo and not zone:
        raise ToolError(due.NO_ZONE)
    return local(time.replace(microsecond=0), zone)


def local(moment: Moment, zone: str) -> datetime.datetime:
    """Convert a moment to `zone`. Dates and floating times are taken to be in it already."""
    here = times.zone(zone)
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    # Going through UTC turns a time that a clock change skips into one that exists.
    return moment.replace(tzinfo=moment.tzinfo or here).astimezone(datetime.UTC).astimezone(here)


def utc(moment: Moment, zone: str) -> datetime.datetime:
    return local(moment, zone).astimezone(datetime.UTC)


def read_edges(
    start: str, end: str, zone: str, old: tuple[Moment, Moment] | None
) -> tuple[Moment, Moment]:
    """Parse an event's new start and end, into dates or times in UTC.

    Without a start it keeps its `old` one, and without an end its length. An all-day event ends on
    the day after its last.
    """

    def settled(moment: Moment) -> Moment:
        return moment if is_day(moment) else utc(moment, zone)

    first = settled(read(start, zone) if start or not old else old[0])
    if not end:
        if old and is_day(old[0]) == is_day(first):
            return first, first + (settled(old[1]) - settled(old[0]))
        return first, first + (DAY if is_day(first) else HOUR)
    last = settled(read(end, zone))
    if is_day(first) != is_day(last):
        raise ToolError("Give both the start and the end as dates, or both as times.")
    if is_day(last):
        last += DAY
    if last <= first:
        raise ToolError("The end must come after the start.")
    return first, last


def read_span(start: str, end: str, zone: str) -> Span:
    """Parse a start and an end. An end that is a date includes that day."""
    first, last = read(start, zone), read(end, zone)
    if is_day(last):
        last += DAY
    span = local(first, zone).timestamp(), local(last, zone).timestamp()
    if span[1] <= span[0]:
        raise ToolError("The end must come after the start.")
    if span[1] - span[0] > LONGEST_SPAN_DAYS * DAY.total_seconds():
        raise ToolError(f"Ask for at most {LONGEST_SPAN_DAYS} days at a time.")
    return span


def written(moment: Moment, zone: str) -> str:
    """Write a date as 2027-01-31, and a time as 2027-01-31T08:00 in `zone`."""
    if is_day(moment):
        return moment.isoformat()
    return local(moment, zone).replace(tzinfo=None).isoformat(timespec="minutes")


def period(start: str, end: str) -> str:
    """Join two written moments, as in "2027-01-31 08:00–09:00"."""
    end = end.removeprefix(start.partition("T")[0]).lstrip("T")
    return "–".join(filter(None, [start, end])).replace("T", " ")


def overlap(event: Span, span: Span) -> bool:
    """Whether an event overlaps a span. An event without a length counts at its start."""
    return event[0] < span[1] and (event[1] > span[0] or event[0] == span[0])
