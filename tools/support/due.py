"""Parses the time that the model gives for something that is to happen once."""

import datetime
import re

from tools.interface import ToolError
from tools.support import times

NO_ZONE = "The user's time zone is unknown. Ask for it, never guess, and call set_timezone."
# The model may give a delay or a local time, so it never has to convert between zones.
DELAY = re.compile(r"(?:in )?(\d+(?:\.\d+)?) ?(second|minute|hour|day|week)s?")
UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}


def once(at: str, zone: str, asked_at: float, latest: float) -> tuple[float, str]:
    """Return the Unix time that `at` means, and the zone to show it in.

    A time is refused as past only if it was already past when the person asked. One that has passed
    since then is accepted, and is due at once.
    """
    if delay := DELAY.fullmatch(at.strip().lower()):
        due_at = asked_at + float(delay[1]) * UNIT_SECONDS[delay[2]]
    else:
        due_at, zone = _by_the_clock(at, zone)
    if due_at <= asked_at - 60:
        raise ToolError(f"That is past. The user asked at {times.moment(asked_at, zone)}.")
    if due_at > latest:
        raise ToolError(f"That is too far off. The latest is {times.moment(latest, zone)}.")
    return due_at, zone


def _by_the_clock(at: str, zone: str) -> tuple[float, str]:
    try:
        time = datetime.datetime.fromisoformat(at.strip().upper())
    except ValueError:
        raise ToolError('Write the time like 2027-01-31T08:00 or "in 90 minutes".') from None
    if ":" not in at:
        raise ToolError("Give a time of day too. Ask the user for it.")
    if not time.tzinfo and not zone:
        raise ToolError(NO_ZONE)
    due_at = time.replace(tzinfo=time.tzinfo or times.zone(zone)).timestamp()
    return due_at, zone or times.find_zone(time.tzname() or "") or ""
