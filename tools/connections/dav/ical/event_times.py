"""Writes when an event is: its start and end, and the rule and exceptions of a series."""

import datetime
import re
import zoneinfo
from typing import Any

import icalendar
from dateutil.rrule import rrulestr  # type: ignore[import-untyped]

from tools.connections import moments
from tools.connections.dav.ical import events
from tools.connections.dav.ical.events import Component
from tools.connections.dav.ical.records import FileWish
from tools.connections.moments import HOUR, Moment, is_day, utc
from tools.interface import ToolError
from tools.support import times

WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
RULE = re.compile(
    r"FREQ=(DAILY|WEEKLY|MONTHLY|YEARLY)"
    r"(;(INTERVAL|COUNT)=[1-9]\d{0,3}|;UNTIL=[\dTZ]+|;WKST=\w\w"
    r"|;BY(DAY|MONTHDAY|MONTH|SETPOS)=[-+\w,]+)*"
)


def put(part: Component, name: str, value: Any) -> None:
    """Set a property, replacing any values that it had."""
    part.pop(name, None)
    part.add(name, value)


def set_edges(part: Component, start: Moment, end: Moment) -> None:
    part.pop("DURATION", None)
    put(part, "DTSTART", start)
    put(part, "DTEND", end)


def wished(wish: FileWish, old: tuple[Any, Any] | None) -> tuple[Any, Any]:
    """Return the new start and end. An event keeps its zone, and its length if no end is given."""
    zone = wish.zone
    start, end = moments.read_edges(wish.start, wish.end, zone, old)
    if not isinstance(start, datetime.datetime):
        return start, end
    model = old[0] if old and not is_day(old[0]) else start.astimezone(_named(zone))
    return like(model, start, zone), like(model, end, zone)


def like(model: Moment, moment: Moment, zone: str) -> Any:
    """Convert a moment to the form of `model`: a date, a floating time, or a time in its zone."""
    if not isinstance(model, datetime.datetime):
        return datetime.date(moment.year, moment.month, moment.day)
    if not isinstance(moment, datetime.datetime):
        return datetime.datetime.combine(moment, model.timetz())
    if not model.tzinfo:
        return moments.local(moment, zone).replace(tzinfo=None)
    there = utc(moment, zone).astimezone(model.tzinfo)
    # iCalendar's local times cannot name the second pass of an hour that a clock change doubles.
    return utc(moment, zone) if there.fold else there


def set_rule(part: Component, wish: FileWish) -> None:
    """Check the wish's rule, and add it to an event that has none."""
    text, start = wish.repeat.strip().upper().removeprefix("RRULE:"), part["DTSTART"].dt
    try:
        if not RULE.fullmatch(text) or ("COUNT" in text and "UNTIL" in text):
            raise ValueError
        rule: Any = icalendar.vRecur.from_ical(text)
    except ValueError:
        raise ToolError("Write repeat like FREQ=WEEKLY;BYDAY=MO;COUNT=5, at most daily.") from None
    if ";BY" in text and moments.local(start, wish.zone).day != start.day:
        raise ToolError("This rule needs a time zone with a name. Ask for the user's city.")
    for until in rule.pop("UNTIL", []):
        last = datetime.datetime.combine(until, datetime.time(23, 59)) if is_day(until) else until
        if utc(last, wish.zone) < utc(start, wish.zone):
            raise ToolError("UNTIL is before the start.")
        rule["UNTIL"] = [like(start, last, wish.zone) if is_day(start) else utc(last, wish.zone)]
    # Programs disagree on whether a start that the rule does not give counts as an occurrence.
    midnight = datetime.datetime.combine(start, datetime.time())
    days = rrulestr(re.sub(r";(UNTIL|COUNT)=\w+", "", text), dtstart=midnight)
    if next(iter(days), None) != midnight:
        raise ToolError(f"The start must be the rule's first occurrence, and {start:%a %F} is not.")
    part.add("RRULE", rule)


def move_series(master: Component, parts: list[Component], one: Component, wish: FileWish) -> None:
    """Move every occurrence and exception as far as `one` moves, on the series' own clock."""
    first, zone = master["DTSTART"].dt, wish.zone
    start, end = wished(wish, events.edges(one))
    if is_day(start) != is_day(first):
        raise ToolError("A series cannot change between all-day and timed. Make a new one.")
    start, end = like(first, start, zone), like(first, end, zone)
    shift = start - like(first, one["RECURRENCE-ID"].dt if wish.start else start, zone)

    def moved(moment: Any) -> Any:
        if isinstance(moment, tuple):
            raise ToolError("This series lists periods, so it can only be moved one by one.")
        return like(first, moment, zone) + shift

    for rule in events.every(master, "RRULE"):
        _move_rule(rule, first, moved(first))
        for until in rule.pop("UNTIL", []):
            floats = is_day(first) or not first.tzinfo
            rule["UNTIL"] = [moved(until) if floats else utc(moved(until), zone)]
    for name in ("EXDATE", "RDATE"):
        listed = events.dates(master, name)
        master.pop(name, None)
        for moment in listed:
            master.add(name, moved(moment))
    for part in parts:
        usual = first if part is master else part["RECURRENCE-ID"].dt
        if part is one and not wish.start:
            set_edges(part, start, end)
        elif part is one or part["DTSTART"].dt == usual:
            old_start, old_end = events.edges(part)
            length = end - start if wish.end else old_end - old_start
            set_edges(part, moved(usual), moved(usual) + length)
        if part is not master:
            put(part, "RECURRENCE-ID", moved(usual))
    if not any(part is one for part in parts):
        set_edges(one, start, end)


def _move_rule(rule: Any, old: Moment, new: Moment) -> None:
    fixed = {name for name in rule if name.startswith("BY")}
    if not fixed & {"BYHOUR", "BYMINUTE"} and old.toordinal() == new.toordinal():
        return
    if fixed == {"BYDAY"} and rule["FREQ"] == ["WEEKLY"] and len(rule["BYDAY"]) == 1:
        rule["BYDAY"] = [WEEKDAYS[new.weekday()]]
    elif fixed or (rule["FREQ"] in (["MONTHLY"], ["YEARLY"]) and _near_months_end(old, new)):
        raise ToolError("This series' rule fixes its days. Give a new `repeat` too.")


def _near_months_end(old: Moment, new: Moment) -> bool:
    """Whether a move crosses or nears a month's end, where occurrences would not move alike."""
    return old.month != new.month or max(old.day, new.day) > 28


def _named(zone: str) -> datetime.tzinfo:
    """Find a named time zone, because other programs do not understand a bare offset."""
    offset = times.zone(zone).utcoffset(None)
    if offset is None:
        return times.zone(zone)
    if offset and not offset % HOUR and offset >= -12 * HOUR:
        return zoneinfo.ZoneInfo(f"Etc/GMT{-offset // HOUR:+}")
    return datetime.UTC
