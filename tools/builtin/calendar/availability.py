"""Answers `find_free_time`, from the asker's calendar and their colleagues' busy times."""

import asyncio
import datetime
import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from storage.colleagues import Colleague
from tools import Context, Plan, Result, ToolError, resources
from tools.builtin.calendar import changes, colleagues, free_time
from tools.connections import moments
from tools.connections.calendar import MOST_LISTED, BusyTimes
from tools.connections.moments import Span
from tools.connections.pool import Pool
from tools.interface import Arguments
from tools.support import due, times

NO_CALENDAR = "The user has no calendar in this chat. Give `people` to see when members are free."
UNKNOWN = "The times of those under `unknown` are hidden or unreadable. Do not say they are free."
OWN_HOURS = "The hours apply to each person in their own time zone."


class Question(NamedTuple):
    """A call's arguments, once they are understood."""

    span: Span
    windows: list[Span]  # The asker's hours within the span.
    asked: list[Colleague]


async def plan(pool: Pool, context: Context, given: Arguments) -> Plan:
    """Refuse a bad question about colleagues before the call runs.

    An error in the run would count as read from the calendar, and so be withheld from an asker
    who has none.
    """
    if given["people"] or not colleagues.in_use(context):
        await read(pool, context, given["start"], given["end"], given["hours"], given["people"])
        return Plan()
    return Plan({name: value for name, value in given.items() if name != "people"})


async def read(
    pool: Pool, context: Context, start: str, end: str, hours: str, people: Sequence[str]
) -> Question:
    if not (zone := context.requester.zone):
        raise ToolError(due.NO_ZONE)
    span = moments.read_span(start, end, zone)
    windows = free_time.windows((max(span[0], context.asked_at), span[1]), hours, zone)
    has_calendar = bool(colleagues.in_use(context))
    if has_calendar and not people:
        return Question(span, windows, [])
    everybody = await colleagues.team(pool, context)
    if people and not everybody:
        raise ToolError("The user cannot see other people's times. Leave out `people`.")
    asked = [colleagues.named(everybody, name) for name in people]
    for one in everybody:
        # Where the call does not use the asker's own calendar, they count as a colleague.
        is_asker = one.person.id == context.requester.id and one.calendars
        if is_asker and set(one.calendars).isdisjoint(colleagues.in_use(context)):
            asked.append(one)
    if not people and not any(one.shown for one in asked):
        raise ToolError(NO_CALENDAR)
    return Question(span, windows, list({one.person.id: one for one in asked}.values()))


async def answer(
    pool: Pool, context: Context, question: Question, minutes: int, hours: str
) -> Result:
    """List the gaps in which nobody is busy, and which are within everybody's hours."""
    span, zone = question.span, context.requester.zone
    (busy, notes), others = await asyncio.gather(
        _own_times(pool, context, span), colleagues.times_of(pool, context, question.asked, span)
    )
    for one in others:
        busy += [*one.busy, *free_time.outside(free_time.windows(span, hours, one.zone), span)]
    gaps = free_time.gaps(question.windows, busy, max(minutes, 1) * 60)
    at = functools.partial(datetime.datetime.fromtimestamp, tz=times.zone(zone))
    free = [
        f"{at(opens):%a %Y-%m-%d %H:%M}-{at(closes):%H:%M}"
        for opens, closes in itertools.islice(gaps, MOST_LISTED)
    ]
    if later := list(gaps):
        first = f"{at(later[0][0]):%Y-%m-%dT%H:%M}"
        notes.append(f"{len(later)} more follow. To get them, call again with start={first}.")
    found: dict[str, Any] = {"zone": zone, "hours": hours, "free": free}
    has_calendar = bool(colleagues.in_use(context))
    if known := [one.name for one in others if one.is_known]:
        found["checked"] = known
    elif not has_calendar:
        del found["free"]
    if unknown := [one.name for one in others if not one.is_known]:
        found["unknown"] = unknown
        notes.append(UNKNOWN)
    if any(one.zone != zone for one in others):
        notes.append(OWN_HOURS)
    return Result(
        json.dumps(found | ({"notes": notes} if notes else {}), ensure_ascii=False),
        members_only=bool(others),
        resource="" if has_calendar else resources.MEMBERS,
    )


async def _own_times(pool: Pool, context: Context, span: Span) -> BusyTimes:
    if not colleagues.in_use(context):
        return BusyTimes([], [])
    calendar = await changes.calendar_of(pool, context)
    return await calendar.busy_times(span, context.requester.zone)
