"""The tools that read and change the calendars."""

import dataclasses
import datetime
import functools
from typing import Annotated, Any

import pydantic
from pydantic.json_schema import SkipJsonSchema

from storage.values import Capability
from tools import Context, Internal, Result, Tool, resources, tool
from tools.builtin.calendar import availability, changes
from tools.connections import moments
from tools.connections.addresses import bare_address
from tools.connections.calendar import MOST_LISTED, NO_ALARM, Answer, Entry, Event, Search
from tools.connections.mailbox import FINAL_REPLY_SECONDS
from tools.connections.pool import Pool
from tools.i18n import N_
from tools.interface import with_connection
from tools.support import due, long_results

MOST_ATTENDEES_LISTED = 20
MOST_ALARMS_LISTED = 5
LONGEST_LINE = 300
LONGEST_DESCRIPTION = 4000  # A card shows no more of an event's notes.
EARLIEST_ALARM = 4 * 7 * 24 * 60  # In minutes.
NOTES_IN_ALL = 6000  # The characters of notes that all the events of a list may have together.


def _line(text: str) -> str:
    line = " ".join(text.split())
    if len(line) > LONGEST_LINE or any(character < " " for character in line):
        raise ValueError(f"must be plain text of at most {LONGEST_LINE} characters")
    return line


def _description(text: str) -> str:
    text = "\n".join(text.strip().splitlines())
    if len(text) > LONGEST_DESCRIPTION or any(one < " " and one not in "\n\t" for one in text):
        raise ValueError(f"must be plain text of at most {LONGEST_DESCRIPTION} characters")
    return text


def _alarm(minutes: int | None) -> int | None:
    if minutes is not None and not NO_ALARM <= minutes <= EARLIEST_ALARM:
        raise ValueError(f"must be from 0 to {EARLIEST_ALARM}, or {NO_ALARM} for no alarm")
    return minutes


Line = Annotated[str, pydantic.AfterValidator(_line)]
Description = Annotated[str, pydantic.AfterValidator(_description)]
Alarm = Annotated[int | None, pydantic.AfterValidator(_alarm)]
AsList = pydantic.BeforeValidator(
    lambda value: [value] if value and isinstance(value, str) else value or []
)
People = Annotated[list[Annotated[str, pydantic.AfterValidator(bare_address)]], AsList]
Names = Annotated[list[Annotated[Line, pydantic.BeforeValidator(str)]], AsList]
# The plan fills this hidden argument with everybody who gets a mail, so that the guard checks them.
Told = SkipJsonSchema[list[str]]


def calendar_tools(pool: Pool) -> list[Tool]:
    """Make the calendar tools. Each call works on the connection that was chosen for it."""
    main = pool.main.calendar
    plan = functools.partial(changes.plan, pool)
    internal = functools.partial(
        Internal,
        uses=Capability.CALENDAR,
        main=[Capability.CALENDAR] if main else [],
        main_address=pool.main.address,
        restricted=True,
    )
    reads: dict[str, Any] = {
        "read_only": True,
        "inside": True,
        "status": N_("Reading the calendar…"),
    }
    writes: dict[str, Any] = {
        "internal": internal(resource=resources.EVENT_CHANGES, ids=["id"], audited=["title"]),
        "untrusted": False,
        "marks_point_of_no_return": True,
        "timeout": FINAL_REPLY_SECONDS + 120,
        "depends_on": main.identity if main else {},
    }

    @tool(
        **reads,
        internal=internal(
            resource=resources.EVENTS,
            example=N_("What is on my calendar tomorrow?"),
        ),
    )
    async def list_events(
        context: Context, start: str, end: str, text: Line = "", attendee: Line = "", skip: int = 0
    ) -> dict[str, Any]:
        """Show what is on the calendar.

        Args:
            start: The first date (YYYY-MM-DD), or a time in the user's zone (YYYY-MM-DDTHH:MM).
            end: The last date, which is included, or a time.
            text: Words that must all be in the title, place or description.
            attendee: The address or name of an attendee or the organizer.
            skip: How many events to pass over.
        """
        zone = context.requester.zone or "UTC"
        calendar = await changes.calendar_of(pool, context)
        search = Search(text, attendee, changes.sees_private(context))
        entries, notes = await calendar.agenda(moments.read_span(start, end, zone), zone, search)
        if not search.sees_private:
            entries = _without_private(entries)
        skip = max(skip, 0)
        page = entries[skip : skip + MOST_LISTED]
        listed = [_listed(context, entry, NOTES_IN_ALL // len(page)) for entry in page]
        listed = listed[: long_results.fitting(listed)]
        if (done := skip + len(listed)) < len(entries):
            notes.append(_how_to_go_on(entries, done, start, end, zone))
        if not context.requester.zone:
            notes.append(due.NO_ZONE)
        found = {"total": len(entries), "zone": zone, "events": listed}
        return found | ({"notes": notes} if notes else {})

    @tool(
        **reads,
        internal=internal(resource=resources.BUSY_TIMES, colleagues="people", rare=True),
        plan=functools.partial(availability.plan, pool),
    )
    async def find_free_time(
        context: Context,
        start: str,
        end: str,
        minutes: int = 30,
        hours: str = "9-17",
        people: Names = [],  # noqa: B006
    ) -> Result:
        """Find free time in the calendar.

        Args:
            start: The first date (YYYY-MM-DD), or a time in the user's zone (YYYY-MM-DDTHH:MM).
            end: The last date, which is included, or a time.
            minutes: The shortest gap that is of use.
            hours: The part of each day to search, such as 08:30-12:00.
            people: Colleagues who must be free too, by name, username or email address.
        """
        question = await availability.read(pool, context, start, end, hours, people)
        return await availability.answer(pool, context, question, minutes, hours)

    @tool(title=N_("Add this event?"), plan=plan, destinations=["attendees", "told"], **writes)
    async def create_event(
        context: Context,
        title: Line,
        start: str,
        end: str = "",
        attendees: People = [],  # noqa: B006
        location: Line = "",
        repeat: str = "",
        calendar: str = "",
        description: Description = "",
        alarm_minutes: Alarm = None,
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Add an event to the calendar.

        Args:
            title: The event's name.
            start: A time in the user's zone (YYYY-MM-DDTHH:MM), or a date for an all-day event.
            end: The end time, or an all-day event's last date. The default is an hour, or one day.
            attendees: The email addresses to invite. Each is sent an invitation.
            location: Where it takes place.
            repeat: How it repeats, as an RRULE such as FREQ=WEEKLY;BYDAY=MO;COUNT=5.
            calendar: The name of a calendar, if not the main one.
            description: Notes, which attendees see too.
            alarm_minutes: How long before the start an alarm rings.
        """
        return await changes.apply(pool, context)

    # The next two are not marked `destructive`. That would put a warning about the id's origin on
    # every card, though the card names the event.
    @tool(
        title=N_("Change this event?"),
        plan=plan,
        destinations=["attendees", "told"],
        **writes,
    )
    async def update_event(
        context: Context,
        id: str,
        title: Line = "",
        start: str = "",
        end: str = "",
        location: Line = "",
        attendees: People = [],  # noqa: B006
        uninvite: People = [],  # noqa: B006
        series: bool = False,
        description: Description = "",
        alarm_minutes: Alarm = None,
        repeat: str = "",
        notify: bool = True,
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Move or change an event. Give only what changes. Its attendees are told.

        Args:
            id: The event's id from list_events.
            title: The new name.
            start: The new time in the user's zone (YYYY-MM-DDTHH:MM), or a date for all day.
            end: The new end time or last date. Without it, the event keeps its length.
            location: The new place.
            attendees: The email addresses to invite in addition.
            uninvite: The email addresses of attendees to remove.
            series: Whether to change the whole series, not only this occurrence.
            description: The notes that replace the old ones.
            alarm_minutes: How long before the start an alarm rings, or -1 for none.
            repeat: A new RRULE for the whole series.
            notify: False mails nobody. That is only for a new title or description.
        """
        return await changes.apply(pool, context)

    @tool(
        title=N_("Delete this event?"),
        plan=functools.partial(plan, delete=True),
        destinations=["told"],
        **writes,
    )
    async def delete_event(
        context: Context,
        id: str,
        series: bool = False,
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Delete an event from the calendar. Its attendees are told.

        Args:
            id: The event's id from list_events.
            series: Whether to delete the whole series, not only this occurrence.
        """
        return await changes.apply(pool, context)

    # Whoever sends an invitation chooses its organizer, so a yes here makes nobody trusted.
    answers = writes | {
        "internal": dataclasses.replace(writes["internal"], vouches=False, rare=True)
    }

    @tool(title=N_("Answer this invitation?"), plan=plan, destinations=["told"], **answers)
    async def answer_invitation(
        context: Context,
        id: str,
        answer: Answer,
        series: bool = False,
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Answer an invitation. Its organizer is told, and the calendar is updated.

        Args:
            id: The id of the invitation's mail, or of its event.
            answer: The user's answer.
            series: With an event's id, whether to answer for its whole series.
        """
        return await changes.apply(pool, context, is_answer=True)

    return [
        list_events,
        find_free_time,
        create_event,
        update_event,
        delete_event,
        answer_invitation,
    ]


def _how_to_go_on(entries: list[Entry], done: int, start: str, end: str, zone: str) -> str:
    """Say how many events follow the first `done`, and which call lists exactly those."""
    following = entries[done].event
    if following.span[0] > moments.read_span(start, end, zone)[0]:
        start = following.start
    rest = moments.read_span(start, end, zone)
    seen = sum(moments.overlap(entry.event.span, rest) for entry in entries[:done])
    skip = f", skip={seen}" if seen else ""
    return (
        f"{len(entries) - done} more follow, from {following.start}. "
        f"To get them, call again with start={start}, end={end}{skip}."
    )


def _without_private(entries: list[Entry]) -> list[Entry]:
    """Reduce each private event to the time that it takes up, or drop it if it takes none."""
    visible = []
    for entry in entries:
        event = entry.event
        if not event.is_private:
            visible.append(entry)
        elif event.busy:
            busy = Event("", "busy", event.start, event.end, event.span, True, "", "", [])
            visible.append(Entry(id="", series_id="", calendar="", event=busy))
    return visible


def _listed(context: Context, entry: Entry, room: int) -> dict[str, Any]:
    """Describe an event for the model, with at most `room` characters of its notes."""
    event = entry.event
    connection = context.connection_id
    fields = {
        "id": entry.id and with_connection(connection, entry.id),
        "title": event.title,
        "weekday": f"{datetime.datetime.fromisoformat(event.start):%a}",
        "start": event.start,
        "end": event.end,
        "times_are_in_unknown_zone": event.unknown_zone,
        "all_day": "T" not in event.start,
        "repeats": bool(event.occurrence),
        "free": not event.busy,
        "calendar": entry.calendar,
        "location": event.location,
        "organizer": event.organizer,
        "users_answer": event.answer,
        "attendees": event.attendees[:MOST_ATTENDEES_LISTED],
        "more_attendees": len(event.attendees[MOST_ATTENDEES_LISTED:]),
        "attendees_answers": dict(event.answers[:MOST_ATTENDEES_LISTED]),
        "alarm_minutes": list(event.alarms[:MOST_ALARMS_LISTED]),
        "description": f"{event.notes[:room]}…" if len(event.notes) > room else event.notes,
    }
    return {name: value for name, value in fields.items() if value}
