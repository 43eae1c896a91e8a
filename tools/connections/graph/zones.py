"""Converts between IANA time zones and the Windows names that Graph uses."""

import datetime
import functools
import zoneinfo

from babel.core import get_global

from tools.support import times

COMPARED_DAYS = 2 * 366


def by_name(name: str) -> datetime.tzinfo | None:
    """Find the zone that Graph names. Old Outlooks made custom zones, which nobody knows."""
    try:
        return zoneinfo.ZoneInfo(get_global("windows_zone_mapping").get(name, name))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return None


@functools.lru_cache(256)
def windows_name(zone: str, year: int) -> str | None:
    """Name a Windows zone whose clocks agree with `zone` in this year and the next.

    Graph takes only some IANA names, and Windows has one name for many of them.
    """
    here, mapping = times.zone(zone), get_global("windows_zone_mapping")
    first = datetime.datetime(year, 1, 1, tzinfo=datetime.UTC)
    samples = [first + datetime.timedelta(hours=12 * step) for step in range(2 * COMPARED_DAYS)]

    def rank(name: str) -> tuple[bool, bool]:
        return mapping[name] != zone, mapping[name].split("/")[0] != zone.split("/")[0]

    for name in sorted(["UTC"] if here is datetime.UTC or zone == "UTC" else mapping, key=rank):
        if (there := by_name(name)) and all(
            one.astimezone(here).utcoffset() == one.astimezone(there).utcoffset() for one in samples
        ):
            return str(name)
    return None
