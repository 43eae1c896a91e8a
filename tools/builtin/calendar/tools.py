"""The tools that read and change the calendars."""

import datetime
import functools
import itertools
from typing import Annotated, Any

import pydantic
from pydantic.json_schema import SkipJsonSchema

from tools import Context, Internal, Result, Tool, ToolError, resources, tool
from tools.builtin.calendar import free_time, moments
from tools.builtin.calendar.account import Account, Entry, sees_private
from tools.builtin.calendar.changes import Changes
from tools.builtin.calendar.invitations import Post
from tools.builtin.calendar.shapes import MOST_LISTED, Event
from tools.builtin.mail.send import bare_address
from tools.builtin.mail.smtp import FINAL_REPLY_SECONDS, MailServer
from tools.connections.login import Login
from tools.i18n import N_
from tools.support import due, times
from tools.support.http import Http

MOST_ATTENDEES_LISTED = 20
LONGEST_LINE = 300
NOTES_IN_ALL = 6000  # Characters, shared among the events of a list.


def _line(text: str) -> str:
    line = " ".join(text.split())
    if len(line) > LONGEST_LINE or any(character < " " for character in line):
        raise ValueError(f"must be plain text of at most {LONGEST_LINE} characters")
    return line


Line = Annotated[str, pydantic.AfterValidator(_line)]
People = Annotated[
    list[Annotated[str, pydantic.AfterValidator(bare_address)]],
    pydantic.BeforeValidator(
        lambda value: [value] if value and isinstance(value, str) else value or []
    ),
]
# Everybody who will get a mail. The plan fills it in, so that they are judged as destinations.
Told = SkipJsonSchema[list[str]]


def calendar_tools(
    login: Login, http: Http, mail_server: MailServer | None, sender: str
) -> list[Tool]:
    sender = sender and bare_address(sender)
    account = Account(login, http, sender)
    changes = Changes(account, Post(mail_server, sender) if mail_server and sender else None)
    reads: dict[str, Any] = {
        "read_only": True,
        "inside": True,
        "status": N_("Reading the calendar…"),
    }
    writes: dict[str, Any] = {
        "internal": Internal(restricted=True, resource=resources.EVENT_CHANGES),
        "untrusted": False,
        "marks_point_of_no_return": True,
        "timeout": FINAL_REPLY_SECONDS + 120,
        "depends_on": {"server": login.identity, "sender": sender},
    }

    @tool(
        **reads,
        internal=Internal(
            restricted=True,
            resource=resources.EVENTS,
            example=N_("What is on my calendar tomorrow?"),
        ),
    )
    async def list_events(context: Context, start: str, end: str) -> dict[str, Any]:
        """Read the calendar. Times are the user's: YYYY-MM-DDTHH:MM with no Z, or whole dates."""
        zone = context.requester.zone or "UTC"
        entries, notes = await account.agenda(moments.read_span(start, end, zone), zone)
        if not sees_private(context):
            entries = _without_private(entries)
        if len(entries) > MOST_LISTED:
            first_left = entries[MOST_LISTED].event.start
            notes.append(f"{len(entries) - MOST_LISTED} more follow, from {first_left}.")
        if not context.requester.zone:
            notes.append(due.NO_ZONE)
        shown = entries[:MOST_LISTED]
        listed = [_listed(entry, NOTES_IN_ALL // len(shown)) for entry in shown]
        return {"zone": zone, "events": listed} | ({"notes": notes} if notes else {})

    @tool(**reads, internal=Internal(restricted=True, resource=resources.BUSY_TIMES))
    async def find_free_time(
        context: Context, start: str, end: str, minutes: int = 30, hours: str = "9-17"
    ) -> dict[str, Any]:
        """Gaps in the calendar."""
        if not (zone := context.requester.zone):
            raise ToolError(due.NO_ZONE)
        span = moments.read_span(start, end, zone)
        windows = free_time.windows((max(span[0], context.asked_at), span[1]), hours, zone)
        entries, notes = await account.agenda(span, zone)
        busy = [entry.event.span for entry in entries if entry.event.busy]
        gaps = free_time.gaps(windows, busy, max(minutes, 1) * 60)
        at = functools.partial(datetime.datetime.fromtimestamp, tz=times.zone(zone))
        free = [
            f"{at(opens):%a %Y-%m-%d %H:%M}-{at(closes):%H:%M}"
            for opens, closes in itertools.islice(gaps, MOST_LISTED)
        ]
        if next(gaps, None):
            notes.append("More follow.")
        return {"zone": zone, "hours": hours, "free": free} | ({"notes": notes} if notes else {})

    @tool(
        title=N_("Add this event?"), plan=changes.plan, destinations=["attendees", "told"], **writes
    )
    async def create_event(
        context: Context,
        title: Line,
        start: str,
        end: str = "",
        attendees: People = [],  # noqa: B006
        location: Line = "",
        repeat: str = "",
        calendar: str = "",
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Add an event and invite emails. All day: first and last date. repeat is an RRULE."""
        return await changes.make(context)

    # Neither of these is `destructive`: that would warn of each id, though the card names it.
    @tool(
        title=N_("Change this event?"),
        plan=changes.plan,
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
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Change a listed occurrence, or its series. attendees are added."""
        return await changes.make(context)

    @tool(
        title=N_("Delete this event?"),
        plan=functools.partial(changes.plan, delete=True),
        destinations=["told"],
        **writes,
    )
    async def delete_event(
        context: Context,
        id: str,
        series: bool = False,
        told: Told = [],  # noqa: B006
    ) -> Result:
        """Delete an occurrence, or its series."""
        return await changes.make(context)

    return [list_events, find_free_time, create_event, update_event, delete_event]


def _without_private(entries: list[Entry]) -> list[Entry]:
    """Of a private event there is left only the time that it takes up."""
    return [
        Entry("", "", Event("", "busy", event.start, event.end, event.span, True, "", "", []))
        if event.is_private
        else Entry(id, calendar, event)
        for id, calendar, event in entries
        if event.busy or not event.is_private
    ]


def _listed(entry: Entry, room: int) -> dict[str, Any]:
    event = entry.event
    fields = {
        "id": entry.id,
        "title": event.title,
        "weekday": f"{datetime.datetime.fromisoformat(event.start):%a}",
        "start": event.start,
        "end": event.end,
        "all_day": "T" not in event.start,
        "repeats": bool(event.occurrence),
        "free": not event.busy,
        "calendar": entry.calendar,
        "location": event.location,
        "attendees": event.attendees[:MOST_ATTENDEES_LISTED],
        "more_attendees": len(event.attendees[MOST_ATTENDEES_LISTED:]),
        "description": event.notes[:room] + "…" * (len(event.notes) > room),
    }
    return {name: value for name, value in fields.items() if value}
