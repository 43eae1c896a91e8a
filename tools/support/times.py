"""Time zones, and when a reminder is next due."""

import datetime
import functools
import re
import zoneinfo

from cronsim import CronSim

OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?([0-5]\d))?")
REGION = re.compile(r"(Africa|America|Antarctica|Asia|Atlantic|Australia|Europe|Indian|Pacific)/")


def find_zone(text: str) -> str | None:
    """Return the zone's name for text such as Europe/Berlin, new york or UTC+3, or else None.

    Abbreviations such as CST are not accepted, because they are ambiguous.
    """
    typed = text.strip().replace("−", "-").upper()
    if found := OFFSET.fullmatch(typed.replace(" ", "")):
        return f"UTC{found[1]}{int(found[2]):02}:{found[3] or '00'}" if int(found[2]) < 15 else None
    return _by_name().get(typed.replace(" ", "_"))


def zone(name: str) -> datetime.tzinfo:
    """Return the time zone for a name that `find_zone` gave. An empty name means UTC."""
    if found := OFFSET.fullmatch(name):
        offset = datetime.timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return datetime.timezone(-offset if found[1] == "-" else offset)
    return zoneinfo.ZoneInfo(name) if name else datetime.UTC


def moment(seconds: float, zone_name: str = "") -> str:
    """Format a Unix time as a date and time of day, with the zone's name."""
    time = datetime.datetime.fromtimestamp(seconds, zone(zone_name))
    return f"{time:%Y-%m-%d %H:%M} {zone_name or 'UTC'}"


def next_after(cron: str, zone_name: str, seconds: float) -> float | None:
    """Return the next Unix time after `seconds` that matches a cron expression in local time.

    A time that a clock change skips is due just after the change. A repeated time is due once.
    """
    times = CronSim(cron, datetime.datetime.fromtimestamp(seconds, zone(zone_name)))
    return next((time.timestamp() for time in times if time.timestamp() > seconds), None)


@functools.cache
def _by_name() -> dict[str, str]:
    names = sorted(
        n for n in zoneinfo.available_timezones() if REGION.match(n) or n.startswith("US/")
    )
    cities = {name.rpartition("/")[2].upper(): name for name in names if REGION.match(name)}
    known = {
        "UTC": "UTC",
        "GMT": "UTC",
        "BEIJING": "Asia/Shanghai",
        "北京": "Asia/Shanghai",
        "МОСКВА": "Europe/Moscow",
    }
    return cities | {name.upper(): name for name in names} | known
