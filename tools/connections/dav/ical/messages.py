"""Decides what an invitation may hold, and lists all that a finished one does hold.

The card is made by reading the finished message, so it cannot leave anything out.
"""

import base64
import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import icalendar

from tools.connections import moments
from tools.connections.dav.ical import events, lines
from tools.connections.dav.ical.events import Component
from tools.connections.dav.ical.lines import Text
from tools.connections.dav.ical.records import SentProperty

# The properties that a letter may hold. A time zone needs only TZID and the calculated ones.
MAILED = {"UID", "DTSTAMP", "SUMMARY", "LOCATION", "DESCRIPTION", "STATUS", "CLASS"}
MAILED |= {"ORGANIZER", "ATTENDEE"}
MAILED |= {"TZID", *lines.CALCULATED}
PERSON_PARAMETERS = {"CN", "EMAIL", "PARTSTAT", "RSVP", "ROLE", "CUTYPE"}
TIME_PARAMETERS = {"TZID", "VALUE", "RANGE"}

# Cards leave these out, because only programs write them.
BOOKKEEPING = {"UID", "SEQUENCE", "DTSTAMP", "CREATED", "LAST-MODIFIED"}
BOOKKEEPING |= {"VERSION", "PRODID", "CALSCALE", "METHOD", "TZID", "TZNAME"}
BOOKKEEPING_PARAMETERS = {"VALUE", "ENCODING", "SCHEDULE-AGENT", "SCHEDULE-STATUS"}
# The standard's fixed words. Any other value in their place is free text, and is shown.
KEYWORDS = {
    "STATUS": {"CONFIRMED", "TENTATIVE", "CANCELLED"},
    "CLASS": {"PUBLIC", "PRIVATE", "CONFIDENTIAL"},
    "TRANSP": {"OPAQUE", "TRANSPARENT"},
    "PARTSTAT": {"NEEDS-ACTION", "ACCEPTED", "DECLINED", "TENTATIVE", "DELEGATED"},
    "RSVP": {"TRUE", "FALSE"},
    "ROLE": {"CHAIR", "REQ-PARTICIPANT", "OPT-PARTICIPANT", "NON-PARTICIPANT"},
    "CUTYPE": {"INDIVIDUAL", "GROUP", "RESOURCE", "ROOM", "UNKNOWN"},
}


def for_mail(component: Any) -> Any:
    """Copy an event or a time zone, keeping only what a letter may hold."""
    bare = type(component)()
    for name, value in lines.properties(component):
        if name not in MAILED:
            continue
        if name in lines.CALCULATED or not isinstance(value, str):
            kept, allowed = copy.deepcopy(value), TIME_PARAMETERS
        elif name in ("ORGANIZER", "ATTENDEE"):
            kept, allowed = icalendar.vCalAddress(" ".join(value.split())), PERSON_PARAMETERS
        else:
            kept, allowed = Text(str(value)), set()
        given = getattr(value, "params", {})
        kept.params = icalendar.Parameters({key: given[key] for key in given if key in allowed})
        bare.add(name, kept, encode=False)
    # A time zone keeps its seasons. An event loses its alarms, which are for its owner alone.
    seasons = [one for one in component.subcomponents if one.name in ("STANDARD", "DAYLIGHT")]
    bare.subcomponents = list(map(for_mail, seasons))
    return bare


def sent_properties(text: str, zone: str) -> Iterator[SentProperty]:
    """Yield all that the reader of this iCalendar object learns."""
    calendar = lines.load(text)
    yield from _words(calendar, "")
    for component in calendar.subcomponents:
        occurrence = ""
        if component.name == "VEVENT":
            if "RECURRENCE-ID" in component:
                occurrence = moments.written(component["RECURRENCE-ID"].dt, zone)
            yield from _times(component, occurrence, zone)
        for one in component.walk():
            yield from _words(one, occurrence)


def _times(event: Component, occurrence: str, zone: str) -> Iterator[SentProperty]:
    described = events.described(event, False, zone, [])
    yield SentProperty(occurrence, "DTSTART", moments.period(described.start, described.end))
    for rule in events.every(event, "RRULE"):
        yield SentProperty(occurrence, "RRULE", rule.to_ical().decode())
    for name in ("RDATE", "EXDATE"):
        for moment in events.dates(event, name):
            start = moment[0] if isinstance(moment, tuple) else moment
            yield SentProperty(occurrence, name, moments.written(start, zone).replace("T", " "))


def _words(component: Any, occurrence: str) -> Iterator[SentProperty]:
    for name, value in lines.properties(component):
        if name in BOOKKEEPING:
            continue
        is_calculated = name in lines.CALCULATED
        text = "" if is_calculated or _is_keyword(name, value) else str(value)
        content = b""
        parameters = dict(getattr(value, "params", {}))
        if name in ("ORGANIZER", "ATTENDEE") and text.lower().startswith("mailto:"):
            text = text[len("mailto:") :]
        if str(parameters.get("ENCODING")).upper() == "BASE64":
            with contextlib.suppress(ValueError):
                text, content = "", base64.b64decode(text, validate=True)
        unsaid = BOOKKEEPING_PARAMETERS | (TIME_PARAMETERS if is_calculated else set())
        said = [
            words if key == "CN" else f"{key}={words}"
            for key, given in sorted(parameters.items())
            for words in [", ".join(given) if isinstance(given, list) else str(given)]
            if key not in unsaid and not _is_keyword(key, words) and words != text
        ]
        if said:
            text = f"{text} ({'; '.join(said)})".lstrip()
        if text or content:
            label = name if component.name == "VEVENT" else f"{component.name} {name}"
            yield SentProperty(occurrence, label, text, content)


def _is_keyword(name: str, value: Any) -> bool:
    return str(value).upper() in KEYWORDS.get(name, ())
