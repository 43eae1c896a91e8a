"""Works out the file that a wish leads to. It runs in a worker, and changes nothing itself.

The fetched file is edited and not written anew, so its alarms, answers and other lines stay.
"""

import copy
import datetime
import hashlib
import uuid
from typing import Any

import icalendar

from tools.builtin.calendar import lines, outgoing, reading, scheduling, timing
from tools.builtin.calendar.moments import DAY
from tools.builtin.calendar.reading import Component
from tools.builtin.calendar.shapes import Detail, Edit, Event, Owner, Wish
from tools.builtin.calendar.timing import put
from tools.interface import ToolError

COMING_DAYS = 90  # How far a series is followed for its card.
ZONE_YEARS = 30  # How far ahead a zone's clock changes are written into the file.
GONE = "That occurrence is no longer there. Use list_events."
PRIVATE = "That is private, in whole or in part. Only an admin, in a private chat, can change it."


def edit(text: str, wish_fields: list[Any], owner_fields: list[Any]) -> Edit:
    """Without a text, it makes a new event."""
    wish, owner = Wish(*wish_fields), Owner(*owner_fields)
    calendar = lines.load(text) if text else _new(wish)
    parts = calendar.walk("VEVENT")
    master = next((part for part in parts if "RECURRENCE-ID" not in part), None)
    if not wish.sees_private and reading.is_private_throughout(parts):
        raise ToolError(PRIVATE)
    old_version, first = version(parts), master and master["DTSTART"].dt
    in_series = bool(text) and reading.is_series(parts)
    if wish.occurrence and not in_series:
        raise ToolError(GONE)
    one = _meant(parts, master, wish) if in_series else parts[0]
    alone = in_series and not wish.series
    meant = [one] if alone else parts
    _check_privacy(meant, wish)
    old = copy.deepcopy(meant) if text else []
    before = reading.described(one, in_series, wish.zone, owner.addresses) if text else None
    if not (wish.delete and wish.series) and any(
        "RANGE" in line.params for part in parts for line in reading.every(part, "RECURRENCE-ID")
    ):
        raise ToolError("This series was changed from a date onwards. Use a calendar program.")

    if wish.delete:
        _remove(calendar, master, meant, alone, wish.zone)
    else:
        if alone and not any(part is one for part in parts):
            calendar.add_component(one)
        if text and (wish.start or wish.end):
            _move(master, meant, one, in_series and not alone, wish)
        _reword(master, meant, one, wish)
    new = [] if wish.delete else meant
    news = scheduling.prepare(parts, old, new, wish, owner)
    if news.told_by_server:
        _check_privacy(parts, wish)  # The card will show the whole file.
    if text and version(old) == version(new) and not news.invited:
        raise ToolError("It is like that already. Give what is to change.")
    scheduling.stamp(parts, [*(new or old), *([master] if wish.delete and master else [])], news)
    _add_zones(calendar, parts, one)
    after = None if wish.delete else reading.described(one, False, wish.zone, owner.addresses)
    rules = reading.every(master, "RRULE") if master and not alone else []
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
        " ".join(rule.to_ical().decode() for rule in rules),
        _coming(after, parts if rules else [], wish, owner) if after else [],
        news.is_own,
        news.organizer,
        news.invited,
        news.uninvited,
        news.told_by_server,
        letters,
        _details(sent, wish.zone),
        old_version,
        version(calendar.walk("VEVENT")),
        (master["DTSTART"].dt - first).total_seconds() if master and in_series else 0.0,
    )


def file_version(text: str) -> str:
    return version(lines.load(text).walk("VEVENT"))


def version(parts: list[Component]) -> str:
    """A digest of what the events say. Unlike an ETag, it outlasts a server's own rewriting."""
    said = []
    for part in parts:
        own = [
            (name, str(value) if isinstance(value, str) else value.to_ical())
            for name, value in lines.properties(part)
            if name not in ("DTSTAMP", "LAST-MODIFIED", "SEQUENCE", "EXDATE", "RDATE")
        ]
        zones = [
            (name, part[name].params.get("TZID")) for name in ("DTSTART", "DTEND") if name in part
        ]
        dates = [
            (name, str(one)) for name in ("EXDATE", "RDATE") for one in reading.dates(part, name)
        ]
        said.append(sorted(map(repr, [*own, *zones, *dates])))
    return hashlib.sha256(repr(sorted(said)).encode()).hexdigest()


def _check_privacy(parts: list[Component], wish: Wish) -> None:
    if not wish.sees_private and any(map(reading.is_private, parts)):
        raise ToolError(PRIVATE)


def _add_zones(calendar: Any, parts: list[Component], one: Component) -> None:
    had = {str(zone.get("TZID")) for zone in calendar.walk("VTIMEZONE")}
    calendar.add_missing_timezones(
        datetime.date(min(part["DTSTART"].dt.year for part in [*parts, one]) - 1, 1, 1),
        datetime.date(one["DTSTART"].dt.year + ZONE_YEARS, 1, 1),
    )
    for zone in calendar.walk("VTIMEZONE"):
        if str(zone.get("TZID")) not in had:
            zone.pop("COMMENT", None)  # The library's remark would be one more line on the card.


def _details(sent: list[str], zone: str) -> list[Detail]:
    """Each once. An occurrence does not repeat what holds for its whole series."""
    found = dict.fromkeys(detail for text in sent for detail in outgoing.details(text, zone))
    return [
        detail
        for detail in sorted(found, key=lambda detail: detail.occurrence)
        if not detail.occurrence or detail._replace(occurrence="") not in found
    ]


def _new(wish: Wish) -> Any:
    event = icalendar.Event()
    event.add("UID", str(uuid.uuid4()))
    timing.set_edges(event, *timing.wished(wish, None))
    if wish.repeat:
        timing.set_rule(event, wish)
    calendar = scheduling.empty_calendar()
    calendar.add_component(event)
    return calendar


def _meant(parts: list[Component], master: Component, wish: Wish) -> Component:
    """The occurrence that the card showed, wherever Sayso's own changes have since left it."""
    if wish.moved_since is None or not master:
        return _occurrence(parts, wish.occurrence)
    first = master["DTSTART"].dt
    usual = timing.like(first, datetime.datetime.fromisoformat(wish.occurrence), wish.zone)
    key = reading.key(usual + datetime.timedelta(seconds=wish.moved_since))
    if wish.series:  # It only stands for its series, so it may be deleted by now.
        whole = copy.deepcopy(master)
        whole.pop("EXDATE", None)
        parts = [whole if part is master else part for part in parts]
    return _occurrence(parts, key)


def _occurrence(parts: list[Component], key: str) -> Component:
    """Its override in the file, or else a new one that is not in the file yet."""
    for part in parts:
        if "RECURRENCE-ID" in part and reading.key(part["RECURRENCE-ID"].dt) == key:
            return part
    try:
        day = datetime.date.fromisoformat(key.partition("T")[0])
    except ValueError:
        raise ToolError(GONE) from None
    for one in reading.occurrences(parts).between(day - DAY, day + 2 * DAY):
        if reading.key(one["RECURRENCE-ID"].dt) == key:
            one = copy.deepcopy(one)
            master = next(part for part in parts if "RECURRENCE-ID" not in part)
            one.subcomponents = copy.deepcopy(master.subcomponents)  # Its alarms.
            return one
    raise ToolError(GONE)


def _remove(calendar: Any, master: Component, meant: list[Any], alone: bool, zone: str) -> None:
    if alone and master:
        skipped = timing.like(master["DTSTART"].dt, meant[0]["RECURRENCE-ID"].dt, zone)
        master.add("EXDATE", skipped)
    left = [part for part in calendar.walk("VEVENT") if not any(part is one for one in meant)]
    if left and next(reading.occurrences(left).all(), None) is None:
        left = []  # Servers refuse a series without any occurrence.
    calendar.subcomponents = [*calendar.walk("VTIMEZONE"), *left]


def _move(master: Component, meant: list[Any], one: Component, series: bool, wish: Wish) -> None:
    if not series:
        timing.set_edges(one, *timing.wished(wish, reading.edges(one)))
    elif master:
        timing.move_series(master, meant, one, wish)
    else:
        raise ToolError("This calendar has only single occurrences of it. Move them one by one.")


def _reword(master: Component, meant: list[Any], one: Component, wish: Wish) -> None:
    """Another occurrence that has a title or a place of its own keeps it."""
    for name, value in (("SUMMARY", wish.title), ("LOCATION", wish.location)):
        usual = (master or one).get(name)
        for part in [one, *(part for part in meant if part.get(name) == usual)]:
            if value and part.get(name) != value:
                put(part, name, lines.Text(value))


def _coming(after: Event, series: list[Component], wish: Wish, owner: Owner) -> list[Event]:
    if not (wish.start or wish.end):
        return []
    if not series:
        return [after]
    span = after.span[0], after.span[0] + COMING_DAYS * DAY.total_seconds()
    return reading.within(series, span, wish.zone, owner.addresses)
