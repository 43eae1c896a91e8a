"""Works out the file that a wish leads to. It runs in a worker, and changes nothing itself.

The fetched file is edited and not written anew, so its alarms, answers and other lines stay.
"""

import copy
import datetime
import uuid
from typing import Any

import icalendar

from tools.builtin.calendar import reading, scheduling, timing
from tools.builtin.calendar.moments import DAY
from tools.builtin.calendar.reading import Component
from tools.builtin.calendar.shapes import Edit, Event, Owner, Wish
from tools.builtin.calendar.timing import put
from tools.interface import ToolError

COMING_DAYS = 90  # How far a series is followed for its card.
ZONE_YEARS = 30  # How far ahead a zone's clock changes are written into the file.
GONE = "That occurrence is no longer there. Use list_events."


def edit(text: str, wish_fields: list[Any], owner_fields: list[Any]) -> Edit:
    """Without a text, it makes a new event."""
    wish, owner = Wish(*wish_fields), Owner(*owner_fields)
    calendar = reading.parse(text) if text else _new(wish)
    parts = calendar.walk("VEVENT")
    master = next((part for part in parts if "RECURRENCE-ID" not in part), None)
    in_series = bool(text) and reading.is_series(parts)
    if wish.occurrence and not in_series:
        raise ToolError(GONE)
    one = _occurrence(parts, wish.occurrence) if in_series else parts[0]
    alone = in_series and not wish.series
    meant = [one] if alone else parts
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
    if text and [p.to_ical() for p in old] == [p.to_ical() for p in new] and not news.invited:
        raise ToolError("It is like that already. Give what is to change.")
    scheduling.stamp(parts, [*(new or old), *([master] if wish.delete and master else [])], news)
    year = one["DTSTART"].dt.year
    calendar.add_missing_timezones(
        datetime.date(min(part["DTSTART"].dt.year for part in [*parts, one]) - 1, 1, 1),
        datetime.date(year + ZONE_YEARS, 1, 1),
    )
    after = None if wish.delete else reading.described(one, False, wish.zone, owner.addresses)
    rules = reading.every(master, "RRULE") if master and not alone else []
    return Edit(
        calendar.to_ical().decode() if calendar.walk("VEVENT") else "",
        before,
        after,
        " ".join(rule.to_ical().decode() for rule in rules),
        _coming(after, parts if rules else [], wish, owner) if after else [],
        news.is_own,
        news.invited,
        news.uninvited,
        news.told_by_server,
        scheduling.letters(calendar, old, new, news),
    )


def _new(wish: Wish) -> Any:
    event = icalendar.Event()
    event.add("UID", str(uuid.uuid4()))
    timing.set_edges(event, *timing.wished(wish, None))
    if wish.repeat:
        timing.set_rule(event, wish)
    calendar = scheduling.empty_calendar()
    calendar.add_component(event)
    return calendar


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
                put(part, name, value)


def _coming(after: Event, series: list[Component], wish: Wish, owner: Owner) -> list[Event]:
    if not (wish.start or wish.end):
        return []
    if not series:
        return [after]
    span = after.span[0], after.span[0] + COMING_DAYS * DAY.total_seconds()
    return reading.within(series, span, wish.zone, owner.addresses)
