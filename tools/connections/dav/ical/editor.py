"""Works out the file that a wish leads to. It writes nothing to the server.

The fetched file is edited and not written anew, so its alarms, answers and other lines stay.
"""

import copy
import datetime
import hashlib
import uuid
from typing import Any

import icalendar

from tools.connections.calendar import (
    CANNOT_KEEP_QUIET,
    COMING_DAYS,
    MUST_BE_HEARD,
    NO_ALARM,
    PRIVATE,
    Event,
    must_be_heard,
)
from tools.connections.dav.ical import event_times, events, lines, messages, scheduling, zones
from tools.connections.dav.ical.event_times import put
from tools.connections.dav.ical.events import Component
from tools.connections.dav.ical.records import Edit, FileWish, Owner, SentProperty
from tools.connections.moments import DAY
from tools.interface import ToolError

ZONE_YEARS = 30  # How far ahead a zone's clock changes are written into the file.
GONE = "That occurrence is no longer there. Use list_events."


def edit(text: str, wish: FileWish, owner: Owner) -> Edit:
    """Apply a wish to a file's text. If the text is empty, make a new event."""
    calendar = lines.load(text) if text else _new(wish)
    parts = calendar.walk("VEVENT")
    master = next((part for part in parts if "RECURRENCE-ID" not in part), None)
    if not wish.sees_private and events.is_private_throughout(parts):
        raise ToolError(PRIVATE)
    old_version = version(parts)
    first = master and master["DTSTART"].dt
    in_series = bool(text) and events.is_series(parts)
    if wish.occurrence and not in_series:
        raise ToolError(GONE)
    one = _meant(parts, master, wish) if in_series else parts[0]
    alone = in_series and not wish.series
    meant = [one] if alone else parts
    check_privacy(meant, wish)
    old = copy.deepcopy(meant) if text else []
    before = events.described(one, in_series, wish.zone, owner.addresses) if text else None
    if not (wish.delete and wish.series) and any(
        "RANGE" in line.params for part in parts for line in events.every(part, "RECURRENCE-ID")
    ):
        raise ToolError("This series was changed from a date onwards. Use a calendar program.")

    old_rule = rule_of(master) if text and not alone else ""
    is_split_off = alone and not any(part is one for part in parts)
    has_new_alarm = False
    if wish.delete:
        _remove(calendar, master, meant, alone, wish.zone)
    else:
        if is_split_off:
            calendar.add_component(one)
        if text and wish.repeat:
            if alone or not master:
                raise ToolError("A rule for repeating can only be changed for a whole series.")
            master.pop("RRULE", None)  # The old rule must not stand in the way of a move.
        if text and (wish.start or wish.end):
            if any(map(zones.unknown, parts)):
                raise ToolError("Its time zone is unknown. Move it in a calendar program.")
            _move(master, meant, one, in_series and not alone, wish)
        if text and wish.repeat:
            _set_rule(master, parts, wish)
        _reword(master, meant, one, wish)
        has_new_alarm = _set_alarm([one, *meant], wish.alarm_minutes)
    new = [] if wish.delete else meant
    news = scheduling.update_attendees(parts, old, new, wish, owner)
    after = None if wish.delete else events.described(one, False, wish.zone, owner.addresses)
    rule = rule_of(master) if not alone else ""
    is_same = bool(text) and version(old) == version(new) and not news.invited
    if is_same and has_new_alarm:
        # An alarm concerns only the owner. But a server announces an occurrence that is split off.
        news = news._replace(is_quiet=True, told_by_server=news.told_by_server * is_split_off)
    if news.told_by_server:
        check_privacy(parts, wish)  # The card will show the whole file.
    if is_same and not has_new_alarm:
        raise ToolError("It is like that already. Give what is to change.")
    if not wish.notify and (news.told_by_server or news.told_by_us):
        has_other_guests = news.invited or news.uninvited
        if not (before and after) or must_be_heard(before, after):
            raise ToolError(MUST_BE_HEARD)
        if has_other_guests or rule != old_rule:
            raise ToolError(MUST_BE_HEARD)
        if news.told_by_server:
            raise ToolError(CANNOT_KEEP_QUIET)
        news = news._replace(is_quiet=True)
    changed = list(new or old)
    if wish.delete and master:
        changed.append(master)
    scheduling.stamp(parts, changed, news)
    add_zones(calendar, parts, one)
    new_text = lines.dump(calendar) if calendar.walk("VEVENT") else ""
    letters = scheduling.letters(calendar, old, new, news)
    sent = [letter.text for letter in letters]
    if news.told_by_server:
        # A server makes its invitations from the new file, and its cancellations from the old.
        is_cancelling = wish.delete or news.uninvited
        sent += filter(None, [new_text, text if is_cancelling else ""])
    return Edit(
        new_text,
        before,
        after,
        rule,
        _coming(after, parts if rule else [], wish, owner) if after else [],
        news.is_own,
        news.organizer,
        news.invited,
        news.uninvited,
        news.told_by_server,
        letters,
        properties_in(sent, wish.zone),
        old_version,
        version(calendar.walk("VEVENT")),
        (master["DTSTART"].dt - first).total_seconds() if master and in_series else 0.0,
        old_rule,
    )


def rule_of(master: Component | None) -> str:
    rules = events.every(master, "RRULE") if master else []
    return " ".join(rule.to_ical().decode() for rule in rules)


def version(parts: list[Component]) -> str:
    """Digest what the events say. Unlike an ETag, this survives reformatting by the server."""
    said = []
    for part in parts:
        own = [
            (name, str(value) if isinstance(value, str) else value.to_ical())
            for name, value in lines.properties(part)
            if name not in ("DTSTAMP", "LAST-MODIFIED", "SEQUENCE", "EXDATE", "RDATE")
        ]
        zone_names = [
            (name, part[name].params.get("TZID")) for name in ("DTSTART", "DTEND") if name in part
        ]
        dates = [
            (name, str(one)) for name in ("EXDATE", "RDATE") for one in events.dates(part, name)
        ]
        said.append(sorted(map(repr, [*own, *zone_names, *dates])))
    return hashlib.sha256(repr(sorted(said)).encode()).hexdigest()


def check_privacy(parts: list[Component], wish: FileWish) -> None:
    if not wish.sees_private and any(map(events.is_private, parts)):
        raise ToolError(PRIVATE)


def add_zones(calendar: Any, parts: list[Component], one: Component) -> None:
    """Add a VTIMEZONE for each time zone that the events use and the file lacks."""
    had = {str(zone.get("TZID")) for zone in calendar.walk("VTIMEZONE")}
    calendar.add_missing_timezones(
        datetime.date(min(part["DTSTART"].dt.year for part in [*parts, one]) - 1, 1, 1),
        datetime.date(one["DTSTART"].dt.year + ZONE_YEARS, 1, 1),
    )
    for zone in calendar.walk("VTIMEZONE"):
        if str(zone.get("TZID")) not in had:
            zone.pop("COMMENT", None)  # The library's remark would be one more line on the card.


def properties_in(sent: list[str], zone: str) -> list[SentProperty]:
    """List each property once, leaving out what an occurrence shares with its series."""
    found = dict.fromkeys(
        detail for text in sent for detail in messages.sent_properties(text, zone)
    )
    return [
        detail
        for detail in sorted(found, key=lambda detail: detail.occurrence)
        if not detail.occurrence or detail._replace(occurrence="") not in found
    ]


def _new(wish: FileWish) -> Any:
    event = icalendar.Event()
    event.add("UID", str(uuid.uuid4()))
    event_times.set_edges(event, *event_times.wished(wish, None))
    if wish.repeat:
        event_times.set_rule(event, wish)
    calendar = scheduling.empty_calendar()
    calendar.add_component(event)
    return calendar


def _meant(parts: list[Component], master: Component, wish: FileWish) -> Component:
    """Find the occurrence that the card showed, even if Sayso has since moved its series."""
    if wish.moved_since is None or not master:
        return find_occurrence(parts, wish.occurrence)
    first = master["DTSTART"].dt
    usual = event_times.like(first, datetime.datetime.fromisoformat(wish.occurrence), wish.zone)
    key = events.key(usual + datetime.timedelta(seconds=wish.moved_since))
    if wish.series:  # The occurrence only identifies its series, and may be deleted by now.
        whole = copy.deepcopy(master)
        whole.pop("EXDATE", None)
        parts = [whole if part is master else part for part in parts]
    return find_occurrence(parts, key)


def find_occurrence(parts: list[Component], key: str) -> Component:
    """Find an occurrence's own VEVENT in the file, or make one that is not in the file yet."""
    for part in parts:
        if "RECURRENCE-ID" in part and events.key(part["RECURRENCE-ID"].dt) == key:
            return part
    try:
        day = datetime.date.fromisoformat(key.partition("T")[0])
    except ValueError:
        raise ToolError(GONE) from None
    for one in events.occurrences(parts).between(day - DAY, day + 2 * DAY):
        if events.key(one["RECURRENCE-ID"].dt) == key:
            one = copy.deepcopy(one)
            master = next(part for part in parts if "RECURRENCE-ID" not in part)
            one.subcomponents = copy.deepcopy(master.subcomponents)  # Its alarms.
            return one
    raise ToolError(GONE)


def _remove(calendar: Any, master: Component, meant: list[Any], alone: bool, zone: str) -> None:
    if alone and master:
        skipped = event_times.like(master["DTSTART"].dt, meant[0]["RECURRENCE-ID"].dt, zone)
        master.add("EXDATE", skipped)
    left = [part for part in calendar.walk("VEVENT") if not any(part is one for one in meant)]
    if left and next(events.occurrences(left).all(), None) is None:
        left = []  # Servers refuse a series without any occurrence.
    calendar.subcomponents = [*calendar.walk("VTIMEZONE"), *left]


def _move(
    master: Component, meant: list[Any], one: Component, series: bool, wish: FileWish
) -> None:
    if not series:
        event_times.set_edges(one, *event_times.wished(wish, events.edges(one)))
    elif master:
        event_times.move_series(master, meant, one, wish)
    else:
        raise ToolError("This calendar has only single occurrences of it. Move them one by one.")


def _reword(master: Component, meant: list[Any], one: Component, wish: FileWish) -> None:
    """Set the title, place and description. Other occurrences that have their own keep them."""
    words = {"SUMMARY": wish.title, "LOCATION": wish.location, "DESCRIPTION": wish.description}
    for name, value in words.items():
        usual = (master or one).get(name)
        for part in [one, *(part for part in meant if part.get(name) == usual)]:
            if value and part.get(name) != value:
                put(part, name, lines.Text(value))
                if name == "DESCRIPTION":
                    part.pop("X-ALT-DESC", None)  # Outlook would go on showing this HTML twin.


def _set_rule(master: Component, parts: list[Component], wish: FileWish) -> None:
    """Give an event a new rule, unless an occurrence that was changed would lose its place."""
    event_times.set_rule(master, wish)
    for part in parts:
        if part is not master:
            try:
                find_occurrence([master], events.key(part["RECURRENCE-ID"].dt))
            except ToolError:
                raise ToolError(
                    "An occurrence that was changed on its own does not fit the new rule. "
                    "Delete that one first, or make a new series."
                ) from None


def _set_alarm(parts: list[Component], minutes: int | None) -> bool:
    """Replace the events' alarms, and return whether that changed anything."""
    if minutes is None:
        return False
    wanted = () if minutes == NO_ALARM else (minutes,)
    is_changed = False
    for part in parts:
        if events.alarms(part) == wanted and len(part.walk("VALARM")) == len(wanted):
            continue
        is_changed = True
        part.subcomponents = [one for one in part.subcomponents if one.name != "VALARM"]
        if wanted:
            alarm = icalendar.Alarm()
            alarm.add("ACTION", "DISPLAY")
            alarm.add("DESCRIPTION", "Reminder")
            alarm.add("TRIGGER", datetime.timedelta(minutes=-minutes))
            part.add_component(alarm)
    return is_changed


def _coming(after: Event, series: list[Component], wish: FileWish, owner: Owner) -> list[Event]:
    """List the first occurrences at the new times, or none if the times do not change."""
    if not (wish.start or wish.end or wish.repeat):
        return []
    if not series:
        return [after]
    span = after.span[0], after.span[0] + COMING_DAYS * DAY.total_seconds()
    return events.within(series, span, wish.zone, owner.addresses)
