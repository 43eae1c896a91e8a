"""The `Calendar` back end for Microsoft Graph. Exchange itself mails the attendees."""

import asyncio
import base64
import datetime
import hashlib
import json
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from tools.connections import moments
from tools.connections.calendar import (
    ANSWERED_ALREADY,
    CANNOT_KEEP_QUIET,
    EVERYTHING,
    MUST_BE_HEARD,
    NO_INVITATION,
    NO_SUCH_EVENT,
    NOT_OWN_CALENDAR,
    OTHER_ORGANIZER,
    PRIVATE,
    SUPERSEDED,
    Agenda,
    AppliedChange,
    BusyTimes,
    CalendarInfo,
    Detail,
    DetailKind,
    Entry,
    Invitation,
    PlannedChange,
    Search,
    Wish,
    must_be_heard,
)
from tools.connections.graph import events, recurrence, zones
from tools.connections.graph.client import Graph, Json, NoAnswer, Refusal, segment
from tools.connections.ids import letters
from tools.connections.moments import DAY, Span
from tools.interface import File, OutcomeUnknown, ToolError

# Graph gives `originalStart` only if it is asked for.
FIELDS = (
    "id,subject,body,start,end,isAllDay,location,attendees,organizer,isOrganizer,isCancelled,"
    "sensitivity,showAs,responseStatus,seriesMasterId,originalStart,originalStartTimeZone,"
    "recurrence,hasAttachments,onlineMeeting,isReminderOn,reminderMinutesBeforeStart"
)
SERIES = {
    "$select": f"{FIELDS},cancelledOccurrences,exceptionOccurrences",
    "$expand": "exceptionOccurrences",
}
AS_TEXT = 'outlook.body-content-type="text"'
PAGE = 500
MOST_ITEMS = 50_000
CALENDAR_LETTERS = 3
EVENT_LETTERS = 9
CHANGED = "Nothing was done: the event has changed since the card was made. Look at it again."
GONE = "That occurrence is no longer there. Use list_events."
ANSWER_ACTIONS = {"accept": "accept", "maybe": "tentativelyAccept", "decline": "decline"}


class Folder(NamedTuple):
    """A calendar, as Graph lists it."""

    info: CalendarInfo
    is_own: bool

    @property
    def path(self) -> str:
        return f"/calendars/{segment(self.info.id)}"

    def event_path(self, id: str) -> str:
        return f"{self.path}/events/{segment(id)}"

    def short_id(self, id: str) -> str:
        """Graph's ids are too long for the model. Histories hold these, so they must not change."""
        return letters(self.info.id, CALENDAR_LETTERS) + letters(id, EVENT_LETTERS)


class Target(NamedTuple):
    """What a change is made to: a single event, one occurrence, or a series."""

    event: Json
    exceptions: list[Json]  # The occurrences of a series that were changed on their own.
    files: list[Detail]

    @property
    def parts(self) -> list[Json]:
        return [self.event, *self.exceptions]

    @property
    def guests(self) -> list[str]:
        everybody = dict.fromkeys(one for part in self.parts for one in events.attendees(part))
        return [one for one in everybody if one != events.address(self.event.get("organizer"))]

    def version(self, with_exceptions: bool) -> str:
        """Digest what a card rests on. Unlike an ETag, this survives an attendee's answer."""
        parts = self.parts if with_exceptions else [self.event]
        said = [
            [[one.text for one in events.details(part, "UTC")] for part in parts],
            sorted(self.guests),
            {events.address(one): one["type"] for one in self.event.get("attendees") or []},
            any(map(events.is_private, self.parts)),
            [self.event.get(name) for name in ("isOrganizer", "isCancelled")],
            with_exceptions and self.event.get("cancelledOccurrences"),
            [(one.text, one.file and letters(repr(one.file), 32)) for one in self.files],
        ]
        return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()


class GraphCalendar:
    """The calendars of one mailbox, whose address is `address`."""

    def __init__(self, graph: Graph, address: str) -> None:
        self.identity: Mapping[str, str] = {"server": graph.login.identity, "sender": address}
        self._graph, self._address = graph, address.lower()
        self._writing = asyncio.Lock()

    async def calendars(self) -> list[CalendarInfo]:
        return [folder.info for folder in await self._folders()]

    async def agenda(self, span: Span, zone: str, search: Search = EVERYTHING) -> Agenda:
        entries, missing = await self._agenda(await self._folders(), span, zone)
        return Agenda([entry for entry in entries if search.matches(entry.event)], missing)

    async def busy_times(self, span: Span, zone: str) -> BusyTimes:
        # Personal accounts have no `getSchedule`, so the events are read instead.
        own = [folder for folder in await self._folders() if folder.is_own]
        entries, missing = await self._agenda(own, span, zone)
        return BusyTimes([entry.event.span for entry in entries if entry.event.busy], missing)

    async def _agenda(self, folders: list[Folder], span: Span, zone: str) -> Agenda:
        entries, missing = [], []

        async def read(folder: Folder) -> None:
            try:
                found = await self._near(f"{folder.path}/calendarView", span)
            except ToolError as error:
                missing.append(f"The calendar {folder.info.name} could not be read. {error}")
                return
            for one in found:
                event = events.described(one, zone)
                if moments.overlap(event.span, span) and not one.get("isCancelled"):
                    series_id = folder.short_id(one.get("seriesMasterId") or one["id"])
                    id = f"{series_id}/{event.occurrence}" if event.occurrence else series_id
                    event = event._replace(busy=event.busy and folder.is_own)
                    entries.append(Entry(id, series_id, folder.info.name, event))

        await asyncio.gather(*map(read, folders))
        if missing and len(missing) == len(folders):
            raise ToolError(missing[0])
        return Agenda(sorted(entries, key=lambda entry: (entry.event.span, entry.id)), missing)

    async def plan(self, wish: Wish) -> PlannedChange:
        if wish.invitation:
            return await self._plan_mailed_answer(wish.invitation, wish)
        if wish.calendar_id:
            return self._plan_new(await self._writable(wish.calendar_id), wish)
        series_id, _slash, key = wish.event_id.strip().partition("/")
        folder, master = await self._find(series_id)
        _check_privacy([master], wish)
        _check_writable(folder)
        repeats = bool(master.get("recurrence"))
        if bool(key) != repeats:
            raise ToolError(GONE)
        one = await self._occurrence(folder, master, key) if repeats else master
        is_series = repeats and wish.series
        target = await self._target(folder, (master if is_series else one)["id"], is_series)
        _check_privacy([one, *target.parts], wish)
        event = target.event
        one = one if is_series else event
        if wish.answer:
            return _plan_answer(folder, series_id, target, one, wish)
        if wish.repeat and repeats and not is_series:
            raise ToolError("A rule for repeating can only be changed for a whole series.")
        is_own, organizer = bool(event.get("isOrganizer")), events.address(event.get("organizer"))
        if not is_own and (wish.attendees or wish.uninvite):
            raise ToolError("Only its organizer can change who is invited.")

        changes, shown = ({}, {}) if wish.delete else _changes(event, one, wish)
        is_moved = "start" in changes
        if is_moved and repeats and not is_series:
            await self._check_neighbours(folder, master, one, one | changes)
        new = event | changes
        before = events.described(one, wish.zone)
        after = None if wish.delete else events.described(one | shown, wish.zone)
        coming = []
        if after and is_moved:
            coming = events.coming(new, after, wish.zone) if _rule(new) else [after]
        had, has = events.attendees(event), events.attendees(new)
        invited = [guest for guest in has if guest not in had]
        if changes and set(changes) <= events.ALARM_PROPERTIES:
            told = []  # An alarm is the owner's own affair.
        elif is_own:
            told = list(dict.fromkeys([*target.guests, *invited]))
        else:  # Exchange may tell the organizer that a deleted invitation is declined.
            told = [organizer] if wish.delete and organizer else []
        if told and not wish.notify:
            is_vital = not after or must_be_heard(before, after) or is_moved or had != has
            raise ToolError(MUST_BE_HEARD if is_vital else CANNOT_KEEP_QUIET)
        # The exceptions matter to the card if a move would undo them, or newcomers will get them.
        with_exceptions = is_moved or bool(invited)
        return PlannedChange(
            calendar=folder.info.name,
            series_id=series_id,
            before=before,
            after=after,
            rule=_rule(new),
            old_rule=_rule(event),
            coming=coming,
            is_own=is_own,
            in_own_calendar=folder.is_own,
            organizer=organizer,
            invited=invited,
            uninvited=[guest for guest in had if guest not in has],
            told=told,
            details=_details(new, target, wish.zone) if told else [],
            state={
                "calendar": folder.info.id,
                "event": event["id"],
                "is_series": is_series,
                "with_exceptions": with_exceptions,
                "version": target.version(with_exceptions),
                "changes": None if wish.delete else changes,
                "tells": is_own and bool(told),
            },
        )

    async def _plan_mailed_answer(self, invitation: Invitation, wish: Wish) -> PlannedChange:
        """Answer the event that Exchange made from the mail. Nothing of the mail is written."""
        folder, master = await self._find_by_uid(invitation.uid)
        _check_privacy([master], wish)
        _check_writable(folder)
        mailed, one = invitation.event, master
        if events.address(master.get("organizer")) != mailed.organizer:
            raise ToolError(OTHER_ORGANIZER)
        if mailed.occurrence and master.get("recurrence"):
            one = await self._occurrence(folder, master, mailed.occurrence)
        target = await self._target(folder, one["id"], bool(one.get("recurrence")))
        _check_privacy(target.parts, wish)
        # Graph does not show an event's SEQUENCE, so an outdated mail is known by its times.
        if events.described(target.event, wish.zone).span != mailed.span:
            raise ToolError(SUPERSEDED)
        return _plan_answer(folder, folder.short_id(master["id"]), target, target.event, wish)

    def _plan_new(self, folder: Folder, wish: Wish) -> PlannedChange:
        event = events.new_event(wish)
        after = events.described(event, wish.zone)
        return PlannedChange(
            calendar=folder.info.name,
            series_id="",
            before=None,
            after=after,
            rule=recurrence.to_rule(event["recurrence"]) if wish.repeat else "",
            coming=events.coming(event, after, wish.zone) if wish.repeat else [after],
            in_own_calendar=folder.is_own,
            organizer=self._address if folder.is_own else "",
            invited=after.attendees,
            told=after.attendees,
            details=events.details(event, wish.zone) if after.attendees else [],
            state={
                "calendar": folder.info.id,
                "event": "",
                "changes": event | {"transactionId": str(uuid.uuid4())},
                "tells": bool(after.attendees),
            },
        )

    async def apply(
        self, state: Any, point_of_no_return: Callable[[], Awaitable[None]]
    ) -> AppliedChange:
        folder = await self._writable(state["calendar"])
        async with self._writing:
            if state["event"]:
                etag = await self._unchanged(folder, state)
                await point_of_no_return()
                path = folder.event_path(state["event"])
                if "answer" in state:
                    await self._answer(path, state["answer"])
                else:
                    await self._write(path, state["changes"], etag)
            else:
                await point_of_no_return()
                await self._create(folder, state["changes"])
        return AppliedChange(state["tells"], [])

    async def _unchanged(self, folder: Folder, state: Json) -> str:
        """Compare a fresh read with the card, since Graph does not promise to heed If-Match."""
        try:
            target = await self._target(folder, state["event"], state["is_series"])
        except Refusal as refusal:
            if refusal.status == 404:
                raise ToolError("Nothing was done: that event is gone.") from None
            raise
        if target.version(state["with_exceptions"]) != state["version"]:
            raise ToolError(CHANGED)
        if events.described(target.event, "UTC").answer == state.get("answer"):
            raise ToolError(ANSWERED_ALREADY)
        return str(target.event["@odata.etag"])

    async def _create(self, folder: Folder, event: Json) -> None:
        url = self._graph.url(f"{folder.path}/events")
        try:
            await self._graph.request("POST", url, event, expect=201)
        except NoAnswer:
            try:  # The event's `transactionId` keeps this from making a second one.
                await self._graph.request("POST", url, event, expect=201)
            except ToolError as error:
                raise OutcomeUnknown("Microsoft did not say whether the event was made.") from error

    async def _answer(self, path: str, answer: str) -> None:
        url = self._graph.url(f"{path}/{ANSWER_ACTIONS[answer]}")
        try:
            await self._graph.request("POST", url, {"SendResponse": True}, expect=202)
        except NoAnswer as error:
            raise OutcomeUnknown("Microsoft did not say whether the answer was sent.") from error

    async def _write(self, path: str, changes: Json | None, etag: str) -> None:
        """Change an event, or delete it if `changes` is None."""
        method, status = ("DELETE", 204) if changes is None else ("PATCH", 200)
        url, headers = self._graph.url(path), {"If-Match": etag}
        try:
            await self._graph.request(method, url, changes, expect=status, headers=headers)
        except NoAnswer as error:
            raise OutcomeUnknown("Microsoft did not say whether the event was changed.") from error
        except Refusal as refusal:
            if refusal.status == 412:
                raise ToolError(CHANGED) from None
            # aiohttp repeats a deletion after a hang-up, and the repeat finds nothing.
            if not (method == "DELETE" and refusal.status == 404):
                raise

    async def _folders(self) -> list[Folder]:
        found = await self._all("/calendars", {})
        if not found:
            raise ToolError("That Microsoft account has no calendar.")

        def owner(one: Json) -> str:
            return events.address({"emailAddress": one.get("owner")})

        # The login's address may be an alias, so the main calendar says who the owner is.
        own = {self._address, *(owner(one) for one in found if one.get("isDefaultCalendar"))}
        found.sort(key=lambda one: (not one.get("isDefaultCalendar"), owner(one) not in own))
        return [
            Folder(CalendarInfo(one["id"], one["name"], bool(one["canEdit"])), owner(one) in own)
            for one in found
        ]

    async def _writable(self, id: str) -> Folder:
        for folder in await self._folders():
            if folder.info.id == id:
                _check_writable(folder)
                return folder
        raise ToolError("Nothing was done: that calendar is gone.")

    async def _find(self, short_id: str) -> tuple[Folder, Json]:
        """Find an event or series among those that Graph lists. The model's id enters no URL."""
        for folder in await self._folders():
            if short_id.startswith(letters(folder.info.id, CALENDAR_LETTERS)):
                url = self._graph.url(f"{folder.path}/events", {"$select": "id", "$top": PAGE})
                async for page in self._graph.pages(url):
                    for one in page["value"]:
                        if folder.short_id(one["id"]) == short_id:
                            return folder, await self._read(folder, one["id"])
        raise ToolError(NO_SUCH_EVENT)

    async def _find_by_uid(self, uid: str) -> tuple[Folder, Json]:
        for folder in await self._folders():
            if folder.is_own:
                query = {"$select": "id,iCalUId", "$top": str(PAGE)}
                for one in await self._all(f"{folder.path}/events", query):
                    if events.has_uid(one, uid):
                        return folder, await self._read(folder, one["id"])
        raise ToolError(
            "Outlook has not put this invitation into the calendar, or it was declined or "
            "deleted there. It can only be answered in Outlook."
        )

    async def _occurrence(self, folder: Folder, master: Json, key: str) -> Json:
        try:
            usual = moments.local(moments.read(key, "UTC"), "UTC").timestamp()
        except ToolError:
            raise ToolError(GONE) from None
        path = folder.event_path(master["id"]) + "/instances"
        for days in (0, moments.LONGEST_SPAN_DAYS):  # It may have been moved far from its day.
            reach = days * DAY.total_seconds()
            for one in await self._near(path, (usual - reach, usual + reach)):
                if events.occurrence_key(one) == key:
                    return one
        raise ToolError(GONE)

    async def _check_neighbours(self, folder: Folder, master: Json, old: Json, new: Json) -> None:
        """Refuse now what Exchange would refuse after the yes."""
        clock = zones.by_name(events.zone_name(master)) or datetime.UTC

        def day(event: Json) -> datetime.date:
            start = events.edges(event)[0]
            return start.astimezone(clock).date() if isinstance(start, datetime.datetime) else start

        first, last = sorted([day(old), day(new)])
        span = moments.local(first, "UTC").timestamp(), moments.local(last + DAY, "UTC").timestamp()
        for other in await self._near(folder.event_path(master["id"]) + "/instances", span):
            if other["id"] != old["id"] and first <= day(other) <= last:
                raise ToolError(
                    "Outlook cannot move an occurrence to or past the day of another one. "
                    "Delete this occurrence and create a single event."
                )

    async def _target(self, folder: Folder, id: str, is_series: bool) -> Target:
        event = await self._read(folder, id, SERIES if is_series else None)
        changed = sorted(one["id"] for one in event.get("exceptionOccurrences") or [])
        target = Target(event, [await self._read(folder, one) for one in changed], [])
        for part in target.parts:
            # `hasAttachments` does not count the pictures within the notes.
            if part.get("hasAttachments") or "[cid:" in str(part.get("body")):
                listed = await self._all(folder.event_path(part["id"]) + "/attachments", {})
                target.files.extend(one for one in map(_file, listed) if one not in target.files)
        return target

    async def _read(self, folder: Folder, id: str, query: Mapping[str, str] | None = None) -> Json:
        url = self._graph.url(folder.event_path(id), query or {"$select": FIELDS})
        return (await self._graph.request("GET", url, prefer=AS_TEXT)).json()

    async def _near(self, path: str, span: Span) -> list[Json]:
        """List occurrences, with a day to spare on each side for those that take all day."""
        first, last = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
        bounds = {
            "startDateTime": f"{first - DAY:%Y-%m-%dT%H:%M:%SZ}",
            "endDateTime": f"{last + DAY:%Y-%m-%dT%H:%M:%SZ}",
        }
        return await self._all(path, {**bounds, "$select": FIELDS, "$top": PAGE})

    async def _all(self, path: str, query: Mapping[str, str | int]) -> list[Json]:
        found: list[Json] = []
        async for page in self._graph.pages(self._graph.url(path, query), AS_TEXT):
            found += page["value"]
            if len(found) > MOST_ITEMS:
                raise ToolError("There are too many events. Ask for fewer days.")
        return found


def _plan_answer(
    folder: Folder, series_id: str, target: Target, one: Json, wish: Wish
) -> PlannedChange:
    """Plan an answer to `target`. The card shows `one`, which may be one of its occurrences."""
    event, shown = target.event, events.described(one, wish.zone)
    if not folder.is_own:
        raise ToolError(NOT_OWN_CALENDAR)
    if not (events.is_invitation(event) and shown.organizer):
        raise ToolError(NO_INVITATION)
    if event.get("isCancelled"):
        raise ToolError("That event is cancelled, so there is nothing to answer.")
    if events.described(event, wish.zone).answer == wish.answer:
        raise ToolError(ANSWERED_ALREADY)
    rule, start = _rule(event), max(shown.span[0], time.time())
    coming = events.coming(event, shown._replace(span=(start, start)), wish.zone) if rule else []
    return PlannedChange(
        calendar=folder.info.name,
        series_id=series_id,
        before=shown,
        after=shown._replace(answer=str(wish.answer)),
        rule=rule,
        old_rule=rule,
        coming=coming or [shown],
        is_own=False,
        organizer=shown.organizer,
        told=[shown.organizer],
        state={
            "calendar": folder.info.id,
            "event": event["id"],
            "is_series": bool(rule),
            "with_exceptions": False,
            "version": target.version(with_exceptions=False),
            "answer": wish.answer,
            "tells": True,
        },
    )


def _rule(event: Json) -> str:
    return recurrence.to_rule(event["recurrence"]) if event.get("recurrence") else ""


def _changes(event: Json, one: Json, wish: Wish) -> tuple[Json, Json]:
    """Return the changes to `event`, and what they make of `one`, which the card shows."""
    words = events.new_words(event, wish)
    if wish.repeat:
        times, shown = events.new_rule(event, one, wish)
    elif event.get("recurrence"):
        times, shown = events.new_series_times(event, one, wish)
    else:
        times = shown = events.new_times(event, wish)
    if not (words or times):
        raise ToolError("It is like that already. Give what is to change.")
    # An occurrence that has its own title, place or attendees keeps them.
    inherited = {
        name: value
        for name, value in words.items()
        if name == "attendees" or one.get(name) == event.get(name)
    }
    return words | times, inherited | shown


def _details(new: Json, target: Target, zone: str) -> list[Detail]:
    """List all that attendees get: the event, its files, and what is special in its exceptions."""
    found = [*events.details(new, zone), *target.files]
    usual = {*found, *events.details(target.event, zone)}
    for part in target.exceptions:
        start = moments.written(datetime.datetime.fromisoformat(part["originalStart"]), zone)
        own = [one for one in events.details(part, zone) if one not in usual]
        found += [one._replace(occurrence=start) for one in own]
    return found


def _file(attachment: Json) -> Detail:
    name = attachment.get("name") or "attachment"
    if "contentBytes" not in attachment:  # It is an attached mail, or a link to a shared file.
        return Detail(DetailKind.OTHER, name, name="ATTACH")
    file = File(name, base64.b64decode(attachment["contentBytes"]))
    return Detail(DetailKind.OTHER, "", name="ATTACH", file=file)


def _check_privacy(parts: list[Json], wish: Wish) -> None:
    if not wish.sees_private and any(map(events.is_private, parts)):
        raise ToolError(PRIVATE)


def _check_writable(folder: Folder) -> None:
    if not folder.info.writable:
        raise ToolError(f"The calendar {folder.info.name} can only be read.")
