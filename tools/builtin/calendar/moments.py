"""Reads the model's times, and relates a calendar's three kinds of time to the asker's clock."""

import datetime

from tools.builtin.calendar.shapes import Span
from tools.interface import ToolError
from tools.support import due, times

DAY = datetime.timedelta(days=1)
LONGEST_SPAN_DAYS = 400

Moment = datetime.date  # A whole day, or a `datetime`, which floats if it has no zone.


def is_day(moment: Moment) -> bool:
    return not isinstance(moment, datetime.datetime)


def read(text: str, zone: str) -> Moment:
    """A date, or a time with a zone: the asker's, unless it has an offset."""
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
    """On the asker's clock. Days and floating times are the asker's own."""
    here = times.zone(zone)
    if not isinstance(moment, datetime.datetime):
        moment = datetime.datetime.combine(moment, datetime.time())
    # By way of UTC, a time that a clock change skips becomes one that exists.
    return moment.replace(tzinfo=moment.tzinfo or here).astimezone(datetime.UTC).astimezone(here)


def read_span(start: str, end: str, zone: str) -> Span:
    """An end that is a date includes that day."""
    first, last = read(start, zone), read(end, zone)
    span = local(first, zone).timestamp(), local(last + DAY * is_day(last), zone).timestamp()
    if span[1] <= span[0]:
        raise ToolError("The end must come after the start.")
    if span[1] - span[0] > LONGEST_SPAN_DAYS * DAY.total_seconds():
        raise ToolError(f"Ask for at most {LONGEST_SPAN_DAYS} days at a time.")
    return span


def written(moment: Moment, zone: str) -> str:
    if is_day(moment):
        return moment.isoformat()
    return local(moment, zone).replace(tzinfo=None).isoformat(timespec="minutes")


def period(start: str, end: str) -> str:
    """Two written moments, such as "2027-01-31 08:00–09:00"."""
    end = end.removeprefix(start.partition("T")[0]).lstrip("T")
    return "–".join(filter(None, [start, end])).replace("T", " ")


def overlap(event: Span, span: Span) -> bool:
    """An event without a length counts at its start."""
    return event[0] < span[1] and (event[1] > span[0] or event[0] == span[0])
