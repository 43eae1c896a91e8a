"""The `Calendar` back end for a CalDAV server."""

import asyncio
import contextlib
import datetime
import itertools
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from xml.sax.saxutils import escape

from tools.connections.calendar import (
    EVERYTHING,
    NO_SUCH_EVENT,
    Agenda,
    AppliedChange,
    BusyTimes,
    CalendarInfo,
    Entry,
    PlannedChange,
    Search,
    Wish,
)
from tools.connections.dav.changes import Changes, planned_change, run_job
from tools.connections.dav.client import CALENDARS, Collection, Dav, Item
from tools.connections.dav.ical import jobs
from tools.connections.dav.ical.records import FileWish, Owner
from tools.connections.dav.invitations import Mailer, MailTransport
from tools.connections.ids import letters
from tools.connections.login import Login
from tools.connections.moments import DAY, Span
from tools.interface import ToolError
from tools.support.http import Http

AT_ONCE = 3  # How many calendars are fetched at the same time.
CALENDAR_LETTERS = 3
FILE_LETTERS = 9
MAIN_NAMES = {"calendar", "default", "personal", "home"}  # How servers end a main calendar's path.
GOOGLE = "apidata.googleusercontent.com"
# If the search for all series fails after taking this long, it is left out for a while.
SLOW_SECONDS = 2
PAUSE_SECONDS = 15 * 60
FILTER = '<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{}</c:comp-filter></c:comp-filter>'  # noqa: E501


class DavCalendar:
    """The calendars that one login has on a CalDAV server.

    Invitations that the server does not send itself go through `mail_server`, from the bare
    address `sender`. Keep one object for each login, since it caches and orders its writes.
    """

    def __init__(
        self, login: Login, http: Http, mail_server: MailTransport | None = None, sender: str = ""
    ) -> None:
        self.identity: Mapping[str, str] = {"server": login.identity, "sender": sender}
        self._dav = Dav(login, http)
        self._setting = login.setting
        self._user = (login.url.user or "").lower()
        self._sender = sender.lower()
        self._known_owner: Owner | None = None
        # Google answers the search for all series with the whole calendar, and does not need it.
        self._can_find_series = login.url.host != GOOGLE
        self._paused_until: dict[str, float] = {}  # The key is a calendar's path.
        mailer = Mailer(mail_server, sender) if mail_server and sender else None
        self._changes = Changes(self._dav, self._owner, mailer)

    async def calendars(self) -> list[CalendarInfo]:
        def rank(one: Collection) -> tuple[bool, ...]:
            path = one.url.path.lower().strip("/").split("/")
            is_usual = path[-1] in MAIN_NAMES
            return not one.is_own, not one.is_default, not is_usual, self._user not in path

        ranked = sorted(await self._collections(), key=rank)
        return [CalendarInfo(one.url.path, one.name, one.writable) for one in ranked]

    async def agenda(self, span: Span, zone: str, search: Search = EVERYTHING) -> Agenda:
        return await self._agenda(await self._collections(), span, zone, search)

    async def _agenda(
        self, calendars: list[Collection], span: Span, zone: str, search: Search = EVERYTHING
    ) -> Agenda:
        owner = await self._owner()
        files: list[tuple[Collection, Item]] = []
        missing = []
        slots = asyncio.Semaphore(AT_ONCE)

        async def fetch(calendar: Collection) -> None:
            try:
                async with slots:
                    items = await self._files_near(calendar, span)
                files.extend((calendar, item) for item in items)
            except ToolError as error:
                missing.append(f"The calendar {calendar.name} could not be read. {error}")

        await asyncio.gather(*map(fetch, calendars))
        if missing and len(missing) == len(calendars):
            raise ToolError(missing[0])
        texts = [item.text for _calendar, item in files]
        found = (
            await run_job(jobs.expand, texts, span, zone, owner.addresses, search) if texts else []
        )
        if broken := found.count(None):
            missing.append(f"Left out because they are broken or repeat too often: {broken}.")
        entries = []
        for (calendar, item), events in zip(files, found, strict=True):
            file_id = _file_id(calendar, item.name)
            for event in events or ():
                event_id = f"{file_id}/{event.occurrence}" if event.occurrence else file_id
                listed = event if _takes_time(calendar) else event._replace(busy=False)
                entries.append(Entry(event_id, file_id, calendar.name, listed))
        if unsure := sum(bool(entry.event.unknown_zone) for entry in entries):
            missing.append(
                f"Events in an unknown time zone: {unsure}. Their times are as written there, "
                "and may be hours off for the user. Say so."
            )
        return Agenda(sorted(entries, key=lambda entry: (entry.event.span, entry.id)), missing)

    async def busy_times(self, span: Span, zone: str) -> BusyTimes:
        # Not every server answers CalDAV's free-busy query, so the events are read instead.
        calendars = list(filter(_takes_time, await self._collections()))
        entries, missing = await self._agenda(calendars, span, zone)
        return BusyTimes([entry.event.span for entry in entries if entry.event.busy], missing)

    async def plan(self, wish: Wish) -> PlannedChange:
        file_id, _slash, occurrence = wish.event_id.strip().partition("/")
        if wish.invitation:
            calendar, item = await self._file_for(wish.invitation.uid)
            file_id = _file_id(calendar, item.name)
        elif wish.calendar_id:
            calendar = await self._collection(wish.calendar_id)
            item = Item(f"{uuid.uuid4()}.ics", etag="", text="")
        else:
            calendar, item = await self._find_file(file_id)
        if not calendar.writable:
            raise ToolError(f"The calendar {calendar.name} can only be read.")
        shared = {name: value for name, value in vars(wish).items() if name in FileWish._fields}
        mailed = wish.invitation.text if wish.invitation else ""
        file_wish = FileWish(occurrence=occurrence, mailed=mailed, **shared)
        edit, state = await self._changes.work_out(calendar, item, file_wish)
        return planned_change(edit, state, calendar.name, file_id, calendar.is_own)

    async def apply(
        self, state: Any, point_of_no_return: Callable[[], Awaitable[None]]
    ) -> AppliedChange:
        calendar = await self._collection(state["calendar"])
        return await self._changes.apply(calendar, state, point_of_no_return)

    async def _collections(self) -> list[Collection]:
        if not (found := await self._dav.collections(CALENDARS)):
            raise ToolError(f"The account in {self._setting} has no calendar.")
        return found

    async def _collection(self, path: str) -> Collection:
        for calendar in await self._collections():
            if calendar.url.path == path:
                return calendar
        raise ToolError("Nothing was done: that calendar is gone.")

    async def _owner(self) -> Owner:
        """Find out the owner's addresses, and whether the server mails attendees for them."""
        if not self._known_owner:
            known = [one.lower() for one in await self._dav.own_addresses()]
            known.sort(key=lambda one: one != self._sender)
            features = await self._dav.features((await self._collections())[0])
            scheduled = known if "calendar-auto-schedule" in features else []
            own = dict.fromkeys([*scheduled, self._sender, *known, self._user])
            self._known_owner = Owner([one for one in own if "@" in one], scheduled)
        return self._known_owner

    async def _find_file(self, file_id: str) -> tuple[Collection, Item]:
        """Find a file among those that the server lists. The model's id never enters a URL."""
        for calendar in await self._collections():
            if not file_id.startswith(letters(calendar.url.path, CALENDAR_LETTERS)):
                continue
            names = await self._dav.unless_changed(calendar, self._dav.names)
            if not any(_file_id(calendar, name) == file_id for name in names):
                names = await self._dav.names(calendar)  # A server may be late to tell of a change.
            for name in names:
                if _file_id(calendar, name) == file_id and (
                    item := await self._dav.get(calendar, name)
                ):
                    return calendar, item
        raise ToolError(NO_SUCH_EVENT)

    async def _file_for(self, uid: str) -> tuple[Collection, Item]:
        """Find the owner's copy of a mailed event, or else name a new file in the main calendar."""
        own = [one for one in await self._collections() if one.is_own and one.writable]
        match = f"<c:text-match>{escape(uid)}</c:text-match>"
        condition = FILTER.format(f'<c:prop-filter name="UID">{match}</c:prop-filter>')
        for calendar in own:
            # The filter also finds a part of a UID, and some servers ignore it.
            items = await self._dav.report(calendar, condition)
            verdicts = await run_job(jobs.have_uid, [item.text for item in items], uid)
            for found in itertools.compress(items, verdicts):
                if item := await self._dav.get(calendar, found.name):
                    return calendar, item
        paths = {calendar.url.path: calendar for calendar in own}
        for info in await self.calendars():
            if info.id in paths:
                # Two requests for one invitation get the same name, so only one can make the file.
                name = f"{uuid.uuid5(uuid.NAMESPACE_URL, uid)}.ics"
                return paths[info.id], Item(name, etag="", text="")
        raise ToolError("The user has no calendar of their own that can be written to.")

    async def _files_near(self, calendar: Collection, span: Span) -> list[Item]:
        """Fetch every file that may have an occurrence within the span."""
        # Servers read dates and floating times as UTC, so ask for one more day on each side.
        first, last = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
        edges = f'start="{first - DAY:%Y%m%dT%H%M%SZ}" end="{last + DAY:%Y%m%dT%H%M%SZ}"'
        items = await self._dav.report(calendar, FILTER.format(f"<c:time-range {edges}/>"))
        # Some servers find a series only at its first date, so ask for all series as well.
        # Other servers refuse that query.
        if self._can_find_series:
            with contextlib.suppress(ToolError):
                items = [*await self._dav.unless_changed(calendar, self._all_series), *items]
        return list({item.name: item for item in items}.values())

    async def _all_series(self, calendar: Collection) -> list[Item]:
        """Fetch the repeating events. This is slow, since a server may parse every event for it."""
        started = time.monotonic()
        if not self._can_find_series or started < self._paused_until.get(calendar.url.path, 0):
            raise ToolError("The server cannot be searched for repeating events.")
        try:
            items = await self._dav.report(calendar, FILTER.format('<c:prop-filter name="RRULE"/>'))
        except ToolError:
            if time.monotonic() - started >= SLOW_SECONDS:
                self._paused_until[calendar.url.path] = time.monotonic() + PAUSE_SECONDS
            raise
        series = await asyncio.to_thread(lambda: list(filter(_repeats, items)))
        if len(series) < len(items):  # The server ignores the condition, and sends everything.
            self._can_find_series = False
        return series


def _takes_time(calendar: Collection) -> bool:
    """Whether a calendar's events make the user busy."""
    return calendar.is_own and not calendar.is_transparent


def _repeats(item: Item) -> bool:
    """Whether a file holds a rule, other than a time zone's rules for changing the clocks."""
    outside_zones = re.sub(r"(?ims)^BEGIN:VTIMEZONE.*?(^END:VTIMEZONE|\Z)", "", item.text)
    return bool(re.search(r"(?im)^RRULE[:;]", outside_zones))


def _file_id(calendar: Collection, name: str) -> str:
    """Make a short id of letters. A file's name is long, and may look like an address.

    Histories and waiting requests hold these ids, so the way they are made must not change.
    """
    return letters(calendar.url.path, CALENDAR_LETTERS) + letters(name, FILE_LETTERS)
