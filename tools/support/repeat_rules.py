"""Repeat rules (the RRULE of RFC 5545) for reminders and tasks.

A schedule is kept as two lines of iCalendar: a DTSTART in local time, and an RRULE.
"""

import datetime
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dateutil.rrule import rrulestr  # type: ignore[import-untyped]

from tools.support import times

if TYPE_CHECKING:
    from storage.reminders import Reminder

STAMP = "%Y%m%dT%H%M%S"
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
PERIOD_MINUTES = {"MINUTELY": 1, "HOURLY": 60, "DAILY": 1440, "WEEKLY": 10080}
# dateutil searches up to the year 9999 for a date that never comes, such as 30 February. The
# calendar repeats every 400 years, so working this many years ahead keeps that search short.
YEARS_AHEAD = 7600
_DAY = "|".join(WEEKDAYS)
_SINGLE = {
    "FREQ": "MINUTELY|HOURLY|DAILY|WEEKLY|MONTHLY|YEARLY",
    "INTERVAL": "[1-9][0-9]{0,3}",
    "COUNT": "[1-9][0-9]{0,3}",
    "UNTIL": "[0-9]{8}(T[0-9]{6}Z?)?",
    "WKST": _DAY,
}
_LISTS = {
    "BYDAY": f"([-+]?[1-5])?({_DAY})",
    "BYMONTHDAY": "[-+]?([1-9]|[12][0-9]|3[01])",
    "BYYEARDAY": "[-+]?[1-9][0-9]{0,2}",
    "BYWEEKNO": "[-+]?[1-9][0-9]?",
    "BYMONTH": "0?[1-9]|1[0-2]",
    "BYSETPOS": "[-+]?[1-9][0-9]?",
    "BYHOUR": "[01]?[0-9]|2[0-3]",
    "BYMINUTE": "[0-5]?[0-9]",
}


def parts_of(rule: str) -> dict[str, str]:
    """Split an RRULE into its parts. Raises `ValueError`, with the cause, if it cannot be used."""
    parts: dict[str, str] = {}
    for part in rule.strip().upper().removeprefix("RRULE:").rstrip(";").split(";"):
        name, _equals, value = part.strip().partition("=")
        pattern = _SINGLE.get(name) or _LISTS.get(name)
        values = value.split(",") if name in _LISTS else [value]
        if not pattern or name in parts or not all(re.fullmatch(pattern, one) for one in values):
            raise ValueError(f"{part!r} cannot be used")
        parts[name] = value
    if "FREQ" not in parts:
        raise ValueError("it has no FREQ")
    if "COUNT" in parts and "UNTIL" in parts:
        raise ValueError("it has both COUNT and UNTIL")
    if parts["FREQ"] in PERIOD_MINUTES:
        if re.search("[0-9]", parts.get("BYDAY", "")):
            raise ValueError("a numbered BYDAY needs FREQ=MONTHLY or YEARLY")
    elif len(parts.get("BYHOUR", "").split(",")) * len(parts.get("BYMINUTE", "").split(",")) > 24:
        raise ValueError("a monthly or yearly rule may have at most 24 times a day")
    by_date = parts.keys() & {"BYMONTHDAY", "BYYEARDAY", "BYWEEKNO", "BYSETPOS"}
    if by_date and parts["FREQ"] in ("MINUTELY", "HOURLY"):
        raise ValueError(f"{min(by_date)} needs FREQ=DAILY or longer")
    return parts


def is_more_than_hourly(rule: str) -> bool:
    return bool(re.search("(?i)MINUTELY|BYMINUTE=[0-9]+,", rule))


def schedule(rule: str, start: float, zone_name: str) -> str:
    """Make the schedule for a rule that begins at a Unix time."""
    written = ";".join(f"{name}={value}" for name, value in parts_of(rule).items())
    return f"DTSTART:{_local(start, zone_name):{STAMP}}\nRRULE:{written}"


def rule_of(schedule: str) -> str:
    return schedule.partition("\nRRULE:")[2]


def times_after(schedule: str, zone_name: str, seconds: float) -> Iterator[float]:
    """Yield a schedule's Unix times after `seconds`. They keep their local time of day."""
    start = datetime.datetime.fromisoformat(schedule.split()[0].removeprefix("DTSTART:"))
    parts = parts_of(rule_of(schedule))
    end = _end(parts.pop("UNTIL", ""), zone_name)
    if parts["FREQ"] in PERIOD_MINUTES and "COUNT" not in parts:
        # Skip the whole periods that are over. The margin is for a change of the clocks.
        minutes = PERIOD_MINUTES[parts["FREQ"]] * int(parts.get("INTERVAL", 1))
        period = datetime.timedelta(minutes=minutes)
        start += period * max(0, (_local(seconds - 3 * 3600, zone_name) - start) // period)
    rule = ";".join(f"{name}={value}" for name, value in parts.items())
    zone = times.zone(zone_name)
    for time in rrulestr(rule, dtstart=start.replace(year=start.year + YEARS_AHEAD)):
        due = time.replace(year=time.year - YEARS_AHEAD, tzinfo=zone).timestamp()
        if due > end:
            return
        if due > seconds:
            seconds = due
            yield due


def due_after(reminder: "Reminder", seconds: float) -> float | None:
    """Return a repeating reminder's next Unix time, or None if it does not come again."""
    if reminder.repeat_rule:
        return next(times_after(reminder.repeat_rule, reminder.zone, seconds), None)
    return times.next_after(reminder.cron, reminder.zone, seconds) if reminder.cron else None


def _local(seconds: float, zone_name: str) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(seconds, times.zone(zone_name)).replace(tzinfo=None)


def _end(until: str, zone_name: str) -> float:
    """The Unix time that an UNTIL means. A date alone includes the whole of that day."""
    if not until:
        return float("inf")
    time = datetime.datetime.fromisoformat(until if "T" in until else f"{until}T235959")
    return time.replace(tzinfo=time.tzinfo or times.zone(zone_name)).timestamp()
