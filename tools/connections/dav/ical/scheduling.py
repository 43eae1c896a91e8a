"""Keeps an event's attendees, and works out who hears of a change, and from whom (RFC 5546)."""

import datetime
from typing import Any, NamedTuple

import icalendar

from tools.connections.dav.ical import messages
from tools.connections.dav.ical.event_times import put
from tools.connections.dav.ical.events import Component, address, attendees, every
from tools.connections.dav.ical.lines import dump, set_parameter
from tools.connections.dav.ical.records import FileWish, Letter, Owner
from tools.interface import ToolError


class News(NamedTuple):
    """Who hears of a change. Each person is told by the server or by Sayso, never by both."""

    is_own: bool
    is_new: bool
    organizer: str
    invited: list[str]
    uninvited: list[str]
    told_by_server: list[str]
    told_by_us: list[str]
    is_quiet: bool = False  # Sayso mails nobody, and the event keeps its SEQUENCE.


def empty_calendar() -> Any:
    calendar = icalendar.Calendar()
    calendar.add("VERSION", "2.0")
    calendar.add("PRODID", "-//Sayso//Sayso//EN")
    return calendar


def update_attendees(
    parts: list[Component], old: list[Component], new: list[Component], wish: FileWish, owner: Owner
) -> News:
    """Invite and uninvite people in `new`, and work out who is told.

    `parts` are all the file's events. `old` and `new` are those that change, before and after.
    """
    named = next((address(part["ORGANIZER"]) for part in parts if "ORGANIZER" in part), "")
    if named and named not in owner.addresses:
        if wish.attendees or wish.uninvite:
            raise ToolError("Only its organizer can change who is invited.")
        # A server that schedules tells the organizer that a deleted invitation is declined.
        told = [named] if wish.delete and owner.scheduled else []
        return News(False, False, named, [], [], told, [])

    organizer = named or next(iter(owner.addresses), "")
    leaving = {one.lower() for one in wish.uninvite}
    if strangers := leaving - set(_everybody(old)):
        raise ToolError(f"Not among its attendees: {', '.join(sorted(strangers))}.")
    invited: dict[str, None] = {}
    for part in new:
        lines = [line for line in every(part, "ATTENDEE") if address(line) not in leaving]
        for one in wish.attendees:
            if one.lower() not in {*leaving, *map(address, lines)}:
                asked = {"PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"}
                lines.append(icalendar.vCalAddress(f"mailto:{one}", params=asked))
                invited[one.lower()] = None
        part["ATTENDEE"] = lines
        if not lines:
            del part["ATTENDEE"]

    agents = _agents([*new, *old], owner)
    # A server sends no cancellation for an event that had no organizer.
    serves = organizer in owner.scheduled and bool(named or new)
    # The server gets the whole file, so it may write to the attendees of the other occurrences too.
    in_file = _agents(parts, owner) | agents if named or agents else {}
    by_server = [one for one, agent in in_file.items() if serves and agent == "SERVER"]
    by_us = [one for one, agent in agents.items() if one not in by_server and agent != "NONE"]
    return News(True, not old, organizer, list(invited), sorted(leaving), by_server, by_us)


def _agents(parts: list[Component], owner: Owner) -> dict[str, str]:
    """Map each attendee to whoever is to tell them: SERVER, CLIENT or NONE."""
    return {
        address(line): line.params.get("SCHEDULE-AGENT", "SERVER").upper()
        for part in parts
        for line in every(part, "ATTENDEE")
        if address(line) not in owner.addresses
    }


def deliveries(parts: list[Component]) -> dict[str, bool]:
    """Map each person to False if the server records that it failed to tell them, else to True.

    The codes 3.x to 5.x are failures (RFC 6638, section 3.2.9). Some servers record nothing.
    """
    reached: dict[str, bool] = {}
    for part in parts:
        for line in [*every(part, "ORGANIZER"), *every(part, "ATTENDEE")]:
            status = line.params.get("SCHEDULE-STATUS", "")
            codes = status if isinstance(status, list) else status.split(",")
            has_failed = any(code.strip().startswith(("3", "4", "5")) for code in codes)
            reached[address(line)] = reached.get(address(line), True) and not has_failed
    return reached


def stamp(parts: list[Component], changed: list[Component], news: News) -> None:
    """Mark a new version, which attendees' programs take only if its SEQUENCE is higher."""
    now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
    sequence = 0 if news.is_new else max(int(part.get("SEQUENCE", 0)) for part in parts) + 1
    for part in changed:
        put(part, "DTSTAMP", now)
        put(part, "LAST-MODIFIED", now)
        if news.is_own and not news.is_quiet:
            put(part, "SEQUENCE", sequence)
        for line in every(part, "ATTENDEE"):
            if address(line) in news.told_by_us:
                # Some servers mail attendees without announcing it. This tells them not to.
                set_parameter(line, "SCHEDULE-AGENT", "CLIENT")
    if news.organizer and (news.told_by_server or news.told_by_us):
        for part in [*parts, *changed]:  # All the components of a file must agree on it.
            if "ORGANIZER" not in part:
                part.add("ORGANIZER", f"mailto:{news.organizer}")


def letters(calendar: Any, old: list[Component], new: list[Component], news: News) -> list[Letter]:
    """Make one letter for each group of people who attend the same occurrences."""
    groups: dict[tuple[str, tuple[int, ...]], list[str]] = {}
    for one in [] if news.is_quiet else news.told_by_us:
        method, parts = ("REQUEST", new) if one in _everybody(new) else ("CANCEL", old)
        theirs = tuple(place for place, part in enumerate(parts) if one in attendees(part))
        groups.setdefault((method, theirs), []).append(one)
    made = []
    for (method, places), people in groups.items():
        parts = [(new if method == "REQUEST" else old)[place].copy() for place in places]
        if method == "CANCEL":
            parts = [part for part in parts if "RECURRENCE-ID" not in part] or parts
            for part in parts:
                _cancel(part, people, new)
        made.append(letter(calendar, people, method, parts))
    return made


def letter(calendar: Any, people: list[str], method: str, parts: list[Component]) -> Letter:
    """Put events into a letter, with those of the calendar's time zones that they use."""
    message = empty_calendar()
    message.add("METHOD", method)
    message.subcomponents = list(map(messages.for_mail, parts))
    used = message.get_used_tzids()
    zones = [zone for zone in calendar.walk("VTIMEZONE") if str(zone.get("TZID")) in used]
    message.subcomponents[:0] = map(messages.for_mail, zones)
    return Letter(people, method, dump(message))


def _cancel(part: Component, people: list[str], new: list[Component]) -> None:
    """Turn an event into a cancellation. If the event goes on, it names only these people."""
    part.pop("DESCRIPTION", None)
    if not new:
        put(part, "STATUS", "CANCELLED")
        return
    part["ATTENDEE"] = [line for line in every(part, "ATTENDEE") if address(line) in people]
    part.pop("STATUS", None)
    for name in {"SEQUENCE", "DTSTAMP", "ORGANIZER"} & set(new[0]):
        part[name] = new[0][name]


def _everybody(parts: list[Component]) -> list[str]:
    return [one for part in parts for one in attendees(part)]
