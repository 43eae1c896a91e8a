"""Works out which time zone each time in an iCalendar file is in.

A zone's name means what the tz database says, or else what that same file defines. Many files name
a zone without defining it, in the words of Windows or Outlook.
"""

import datetime
import functools
import re
import zoneinfo
from collections.abc import Iterator
from typing import Any

import icalendar
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from tools.support.text import fold

TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
FOLD = re.compile(r"\r?\n[ \t]")
DATE_LINE = re.compile(rf"(?im)^({'|'.join(TIMES)});.*:(\d{{8}}(?:,\d{{8}})*)(?=\r?$)")
# Outlook's display names begin with the offset outside summer time, as in "(UTC+01:00) Amsterdam".
OFFSET = re.compile(r"(?i)\(?(?:UTC|GMT) ?(?:([-+])([01]?\d)[:.]?([0-5]\d)?)?(?:\)|$)")
FILLER = re.compile(r"(?i)\(US (&|and) Canada\)|\b(standard|daylight|summer|time)\b")


def parse(text: str) -> Any:
    """Parse a file, and put each event's times into the zones that this file means."""
    # The library would turn a date that has a zone into a time.
    text = DATE_LINE.sub(r"\1;VALUE=DATE:\2", FOLD.sub("", text))
    # It also remembers the first definition of each name, whichever file that came from.
    icalendar.timezone.tzp.use_zoneinfo()
    calendar = icalendar.Calendar.from_ical(text.encode())  # A str might be taken for a path.
    defined = {str(zone.get("TZID")): zone for zone in calendar.walk("VTIMEZONE")}

    @functools.cache
    def zone_of(name: str) -> datetime.tzinfo | None:
        if name.strip("/") in _database():
            return zoneinfo.ZoneInfo(name.strip("/"))
        if name in defined:
            return _defined(defined[name].to_ical())
        return icalendar.timezone.tzp.timezone(name) or by_name(name)

    for part in calendar.walk("VEVENT"):
        for name, value in _zoned(part):
            value.dt = _placed(value.dt, zone_of(name))
    return calendar


def unknown(part: Any) -> str:
    """Return the name of a zone that an event uses and nobody knows, if there is one."""
    for name, value in _zoned(part):
        if isinstance(value.dt, datetime.datetime) and not value.dt.tzinfo:
            return name
    return ""


@functools.lru_cache(256)
def by_name(name: str) -> datetime.tzinfo | None:
    """Find the zone that a Windows name or a display name means, unless that is in doubt."""
    name, offset = name.strip(), None
    if prefix := OFFSET.match(name):
        sign, hours, minutes = prefix.groups("0")
        offset = datetime.timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        name = name[prefix.end() :]
        if fold(name) in ("", "coordinateduniversaltime"):
            return datetime.timezone(offset)
    places = {fold(place) for place in [name, *re.split(r"[,;/()]| - ", name)]} - {""}
    stem = fold(FILLER.sub("", name))
    for keys in (
        [key for key in _database() if fold(key) == fold(name)],
        [key for words, key in WINDOWS_TO_OLSON.items() if fold(FILLER.sub("", words)) == stem],
        [key for key in _database() if "/" in key and fold(key.rpartition("/")[2]) in places],
        # An offset alone will do if no zone that has it changes its clocks.
        list(WINDOWS_TO_OLSON.values()) if prefix else [],
    ):
        found = [zoneinfo.ZoneInfo(key) for key in sorted(keys) if key in _database()]
        found = [zone for zone in found if offset in (None, min(_offsets(zone)))]
        if len(set(map(_offsets, found))) == 1:
            return found[0]
    return None


@functools.cache
def _database() -> set[str]:
    return zoneinfo.available_timezones()


@functools.lru_cache(64)
def _defined(definition: bytes) -> datetime.tzinfo:
    """Build a zone once for all files that define it alike, since following its rules is slow."""
    component: Any = icalendar.Timezone.from_ical(definition)
    zone: datetime.tzinfo = component.to_tz(lookup_tzid=False)
    return zone


def _offsets(zone: datetime.tzinfo) -> tuple[datetime.timedelta, ...]:
    """Return a zone's offsets in this year's January and July."""
    year = datetime.datetime.now(datetime.UTC).year
    days = (datetime.datetime(year, month, 15, tzinfo=zone) for month in (1, 7))
    return tuple(day.utcoffset() or datetime.timedelta() for day in days)


def _zoned(part: Any) -> Iterator[tuple[str, Any]]:
    """Yield each of an event's times that names a zone, after that name."""
    for name in TIMES:
        found = part.get(name, [])
        for line in found if isinstance(found, list) else [found]:
            if zone := line.params.get("TZID"):
                # A name with commas and no quotes is parsed as a list.
                zone = zone if isinstance(zone, str) else ",".join(zone)
                yield from ((zone, value) for value in line.dts)


def _placed(value: Any, zone: datetime.tzinfo | None) -> Any:
    if isinstance(value, tuple):  # A period.
        return tuple(_placed(edge, zone) for edge in value)
    if zone and isinstance(value, datetime.datetime) and str(value.tzinfo) != "UTC":
        return value.replace(tzinfo=zone)
    return value
