"""Reads Graph's events, and works out the properties that a wish changes. It sends no request."""

import datetime
import itertools

from tools.connections import moments
from tools.connections.calendar import (
    COMING_DAYS,
    NO_ALARM,
    UNANSWERED,
    Detail,
    DetailKind,
    Event,
    Wish,
)
from tools.connections.graph import recurrence, zones
from tools.connections.graph.client import Json
from tools.connections.moments import DAY, Moment, is_day
from tools.interface import ToolError

HOUR = datetime.timedelta(hours=1)
LONGEST_LINE = 300
LONGEST_NOTES = 4000
ANSWERS = {"accepted": "accept", "tentativelyAccepted": "maybe", "declined": "decline"}
ALARM_PROPERTIES = {"isReminderOn", "reminderMinutesBeforeStart"}
EXCEPTIONS_WOULD_GO = (
    "Some occurrences of this series were changed or deleted, and Outlook would undo that "
    "if the series moved or got a new rule. Move the occurrences one by one, or make a new series."
)


def described(event: Json, zone: str) -> Event:
    """Convert one of Graph's events into an `Event` in the asker's time zone."""
    start, end = edges(event)
    answer = _answer(event.get("responseStatus"))
    guests = event.get("attendees") or []
    people = [(one or {}).get("emailAddress") or {} for one in [event.get("organizer"), *guests]]
    return Event(
        occurrence_key(event),
        (event.get("subject") or "")[:LONGEST_LINE],
        moments.written(start, zone),
        moments.written(end - DAY if is_day(end) else end, zone),
        (moments.local(start, zone).timestamp(), moments.local(end, zone).timestamp()),
        answer != "decline" and event.get("showAs") not in ("free", "workingElsewhere"),
        _place(event)[:LONGEST_LINE],
        _notes(event)[:LONGEST_NOTES],
        attendees(event),
        is_private(event),
        organizer=address(event.get("organizer")) if guests or is_invitation(event) else "",
        answer=(answer or UNANSWERED) if is_invitation(event) else "",
        answers=tuple(
            (address(one), given) for one in guests if (given := _answer(one.get("status")))
        ),
        names=tuple(one["name"] for one in people if guests and one.get("name")),
        alarms=_alarms(event),
    )


def is_invitation(event: Json) -> bool:
    return not event.get("isOrganizer", True)


def _answer(status: Json | None) -> str:
    return ANSWERS.get((status or {}).get("response") or "", "")


def _alarms(event: Json) -> tuple[int, ...]:
    return (event.get("reminderMinutesBeforeStart") or 0,) if event.get("isReminderOn") else ()


def has_uid(event: Json, uid: str) -> bool:
    """Whether an event has this iCalendar UID. Exchange wraps one from outside (MS-OXCICAL)."""
    wrapped = b"vCal-Uid\x01\x00\x00\x00" + uid.encode()
    own = (event.get("iCalUId") or "").lower()
    return own == uid.lower() or own.endswith((wrapped.hex(), f"{wrapped.hex()}00"))


def occurrence_key(event: Json) -> str:
    """An occurrence is known by its usual start, which stays the same when it is moved."""
    if not event.get("seriesMasterId"):
        return ""
    usual = datetime.datetime.fromisoformat(event["originalStart"])
    return f"{usual.astimezone(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"


def edges(event: Json) -> tuple[Moment, Moment]:
    """Return the start and end. An all-day event ends on the day after its last."""

    def read(edge: Json) -> Moment:
        time = datetime.datetime.fromisoformat(edge["dateTime"])
        if event.get("isAllDay") and time.time() == datetime.time():
            return time.date()  # It has these dates on every clock, whichever zone is named.
        time = time.replace(tzinfo=zones.by_name(edge["timeZone"]) or datetime.UTC)
        if event.get("isAllDay"):
            return time.astimezone(zones.by_name(zone_name(event)) or datetime.UTC).date()
        return time.astimezone(datetime.UTC)

    return read(event["start"]), read(event["end"])


def zone_name(event: Json) -> str:
    """Graph's name for the zone in which an event was made."""
    limits = (event.get("recurrence") or {}).get("range", {})
    return limits.get("recurrenceTimeZone") or event.get("originalStartTimeZone") or ""


def is_private(event: Json) -> bool:
    return (event.get("sensitivity") or "normal") != "normal"


def address(person: Json | None) -> str:
    return str(((person or {}).get("emailAddress") or {}).get("address") or "").lower()


def attendees(event: Json) -> list[str]:
    return list(dict.fromkeys(filter(None, map(address, event.get("attendees") or []))))


def _place(event: Json) -> str:
    return (event.get("location") or {}).get("displayName") or ""


def _notes(event: Json) -> str:
    return ((event.get("body") or {}).get("content") or "").strip()


def details(event: Json, zone: str) -> list[Detail]:
    """List, in full, what Exchange sends to an event's attendees. Files are fetched separately."""
    shown = described(event, zone)
    rule = recurrence.to_rule(event["recurrence"]) if event.get("recurrence") else ""
    link = (event.get("onlineMeeting") or {}).get("joinUrl") or ""
    found = [
        Detail(DetailKind.TITLE, event.get("subject") or ""),
        Detail(DetailKind.TIME, moments.period(shown.start, shown.end)),
        Detail(DetailKind.RULE, rule),
        Detail(DetailKind.LOCATION, _place(event)),
        Detail(DetailKind.NOTES, _notes(event)),
        Detail(DetailKind.ORGANIZER, address(event.get("organizer"))),
        *(Detail(DetailKind.ATTENDEE, one) for one in shown.attendees),
        Detail(DetailKind.OTHER, "" if link in _notes(event) else link, name="URL"),
    ]
    return [one for one in found if one.text]


def new_event(wish: Wish) -> Json:
    start, end = _wished(wish, None)
    name = zones.windows_name(wish.zone, start.year)
    event = {"attendees": [], **new_words({}, wish), **_times(start, end, name)}
    if wish.repeat:
        if not name and not is_day(start):
            raise ToolError(f"Outlook has no time zone like {wish.zone}, so it cannot repeat this.")
        if name and event["start"]["timeZone"] != name:
            raise ToolError("A series cannot start in the hour that a clock change repeats.")
        event["recurrence"] = recurrence.from_rule(wish.repeat, moments.local(start, wish.zone))
        event["recurrence"]["range"]["recurrenceTimeZone"] = event["start"]["timeZone"]
        _check_length(event["recurrence"], end - start)
    return event


def new_rule(master: Json, one: Json, wish: Wish) -> tuple[Json, Json]:
    """Give an event a new rule, and move it as far as `one` moves. Return the changes to each."""
    if not (clock := zones.by_name(name := zone_name(master))):
        raise ToolError("Its time zone is unknown. Change its rule in a calendar program.")
    old, (start, end) = edges(one), _wished(wish, edges(one))
    if master.get("recurrence") and is_day(start) != is_day(old[0]):
        raise ToolError("A series cannot change between all-day and timed. Make a new one.")
    first = _wall(edges(master)[0], clock) + (_wall(start, clock) - _wall(old[0], clock))
    repeats = recurrence.from_rule(wish.repeat, first.replace(tzinfo=clock))
    repeats["range"]["recurrenceTimeZone"] = name
    old_rule = master.get("recurrence") and recurrence.to_rule(master["recurrence"])
    if (start, end) == old and recurrence.to_rule(repeats) == old_rule:
        return {}, {}
    if master.get("exceptionOccurrences") or master.get("cancelledOccurrences"):
        raise ToolError(EXCEPTIONS_WOULD_GO)
    _check_length(repeats, end - start)
    begins = first.date() if is_day(start) else first.replace(tzinfo=clock)
    changes = _times(begins, begins + (end - start), name) | {"recurrence": repeats}
    return changes, _times(start, end, name)


def _wall(moment: Moment, clock: datetime.tzinfo) -> datetime.datetime:
    """Return what a clock in this zone shows at a moment."""
    if isinstance(moment, datetime.datetime):
        return moment.astimezone(clock).replace(tzinfo=None)
    return datetime.datetime.combine(moment, datetime.time())


def _check_length(repeats: Json, length: datetime.timedelta) -> None:
    pairs = itertools.pairwise(itertools.islice(recurrence.days(repeats), 15))
    if any(later - earlier < length for earlier, later in pairs):
        raise ToolError("Outlook cannot repeat an event before its previous occurrence has ended.")


def new_words(event: Json, wish: Wish) -> Json:
    """Change the title, place, description, alarm and attendees."""
    changes: Json = {}
    if wish.title and wish.title != event.get("subject"):
        changes["subject"] = wish.title
    if wish.location and wish.location != _place(event):
        changes["location"] = {"displayName": wish.location}
    if wish.description and wish.description.strip() != _notes(event):
        if event.get("onlineMeeting") or "//teams.microsoft.com/" in _notes(event):
            raise ToolError(
                "Its description holds the link to its online meeting, which a new one would "
                "destroy. Change the description in Outlook."
            )
        changes["body"] = {"contentType": "text", "content": wish.description}
    if wish.alarm_minutes == NO_ALARM:
        if not event or _alarms(event):  # Outlook gives a new event an alarm unless told not to.
            changes["isReminderOn"] = False
    elif wish.alarm_minutes is not None and _alarms(event) != (wish.alarm_minutes,):
        changes |= {"isReminderOn": True, "reminderMinutesBeforeStart": wish.alarm_minutes}
    present, leaving = attendees(event), {one.lower() for one in wish.uninvite}
    if strangers := leaving - set(present):
        raise ToolError(f"Not among its attendees: {', '.join(sorted(strangers))}.")
    wanted = dict.fromkeys(one.lower() for one in wish.attendees)
    joining = [one for one in wanted if one not in {*present, *leaving}]
    if joining or leaving:
        # Graph replaces the whole list, so those who stay are sent again.
        changes["attendees"] = [
            {"emailAddress": one["emailAddress"], "type": one["type"]}
            for one in event.get("attendees") or []
            if address(one) not in leaving
        ] + [{"emailAddress": {"address": one}, "type": "required"} for one in joining]
    return changes


def new_times(event: Json, wish: Wish) -> Json:
    """Move a single event or one occurrence. It keeps its zone."""
    start, end = _wished(wish, edges(event))
    if (start, end) == edges(event):
        return {}
    name = zone_name(event)
    return _times(start, end, name if zones.by_name(name) else None)


def new_series_times(master: Json, one: Json, wish: Wish) -> tuple[Json, Json]:
    """Move a series as far as `one` moves on its clock. Return the changes to each of the two."""
    old, (start, end) = edges(one), _wished(wish, edges(one))
    if (start, end) == old:
        return {}, {}
    if is_day(start) != is_day(old[0]):
        raise ToolError("A series cannot change between all-day and timed. Make a new one.")
    if master.get("exceptionOccurrences") or master.get("cancelledOccurrences"):
        raise ToolError(EXCEPTIONS_WOULD_GO)
    if not (clock := zones.by_name(name := zone_name(master))):
        raise ToolError("Its time zone is unknown. Move it in a calendar program.")

    old_first = _wall(edges(master)[0], clock)
    first = old_first + (_wall(start, clock) - _wall(old[0], clock))
    repeats = recurrence.moved(master["recurrence"], old_first.date(), first.date())
    repeats["range"]["recurrenceTimeZone"] = name
    _check_length(repeats, end - start)
    begins = first.date() if is_day(start) else first.replace(tzinfo=clock)
    changes = _times(begins, begins + (end - start), name) | {"recurrence": repeats}
    return changes, _times(start, end, name)


def coming(series: Json, after: Event, zone: str) -> list[Event]:
    """List the occurrences that a series will have in the `COMING_DAYS` from `after` on."""
    start, end = edges(series)
    clock = zones.by_name(zone_name(series))
    found = []
    for day in recurrence.days(series["recurrence"]):
        begins: Moment = day
        if isinstance(start, datetime.datetime):
            begins = datetime.datetime.combine(day, start.astimezone(clock).timetz())
        at = moments.local(begins, zone).timestamp()
        if at >= after.span[0] + COMING_DAYS * DAY.total_seconds():
            break
        if at >= after.span[0]:
            found.append(described(series | _times(begins, begins + (end - start), None), zone))
    return found


def _wished(wish: Wish, old: tuple[Moment, Moment] | None) -> tuple[Moment, Moment]:
    """Return the new start and end, as dates or in UTC. Without an end, the length is kept."""

    def read(text: str) -> Moment:
        moment = moments.read(text, wish.zone)
        return moment.astimezone(datetime.UTC) if isinstance(moment, datetime.datetime) else moment

    start = read(wish.start) if wish.start or not old else old[0]
    if not wish.end:
        if old and is_day(old[0]) == is_day(start):
            return start, start + (old[1] - old[0])
        return start, start + (DAY if is_day(start) else HOUR)
    end = read(wish.end)
    if is_day(start) != is_day(end):
        raise ToolError("Give both the start and the end as dates, or both as times.")
    if is_day(end):
        end += DAY
    if end <= start:
        raise ToolError("The end must come after the start.")
    return start, end


def _times(start: Moment, end: Moment, name: str | None) -> Json:
    """Write a start and an end in the zone that Graph knows by this name, or else in UTC."""

    def edge(moment: Moment) -> Json:
        if not isinstance(moment, datetime.datetime):
            return {"dateTime": f"{moment}T00:00:00", "timeZone": name or "UTC"}
        there = moment.astimezone(zones.by_name(name or "UTC"))
        if there.fold:  # A local time cannot name the second pass of a doubled hour.
            return {
                "dateTime": f"{there.astimezone(datetime.UTC):%Y-%m-%dT%H:%M:%S}",
                "timeZone": "UTC",
            }
        return {"dateTime": f"{there:%Y-%m-%dT%H:%M:%S}", "timeZone": name or "UTC"}

    return {"start": edge(start), "end": edge(end), "isAllDay": is_day(start)}
