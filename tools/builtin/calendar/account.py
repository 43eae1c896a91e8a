"""All the calendars of one account, and the ids by which the model names their events."""

import asyncio
import contextlib
import datetime
import hashlib
import string
from typing import Any, NamedTuple

from tools.builtin.calendar.moments import DAY
from tools.builtin.calendar.shapes import Event, Owner, Span
from tools.connections.dav import CALENDARS, Collection, Dav, Item
from tools.connections.login import Login
from tools.interface import Context, OutcomeUnknown, ToolError
from tools.support.http import Http
from tools.support.text import fold
from tools.workers import worker

WORKER_SECONDS = 20
AT_ONCE = 3  # Calendars that are fetched side by side.
CALENDAR_LETTERS, FILE_LETTERS = 3, 9
MAIN_NAMES = {"calendar", "default", "personal", "home"}  # How servers end a main calendar's path.
FILTER = '<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{}</c:comp-filter></c:comp-filter>'  # noqa: E501


class Entry(NamedTuple):
    id: str
    calendar: str
    event: Event


class Agenda(NamedTuple):
    entries: list[Entry]  # By their start.
    missing: list[str]  # What could not be read, in words for the model.


class Account:
    def __init__(self, login: Login, http: Http, sender: str = "") -> None:
        self.dav = Dav(login, http)
        self._user, self._sender = (login.url.user or "").lower(), sender.lower()
        self._owner: Owner | None = None

    async def calendars(self) -> list[Collection]:
        if not (found := await self.dav.collections(CALENDARS)):
            raise ToolError("The account in SAYSO_CALDAV_URL has no calendar.")
        return found

    async def owner(self) -> Owner:
        if not self._owner:
            known = [one.lower() for one in await self.dav.own_addresses()]
            known.sort(key=lambda one: one != self._sender)
            features = await self.dav.features((await self.calendars())[0])
            scheduled = known if "calendar-auto-schedule" in features else []
            own = dict.fromkeys([*scheduled, self._sender, *known, self._user])
            self._owner = Owner([one for one in own if "@" in one], scheduled)
        return self._owner

    async def to_write_in(self, name: str, may_read: bool) -> Collection:
        """The calendar with this name, or without one the main calendar."""
        writable = [one for one in await self.calendars() if one.writable]
        if not (fitting := [one for one in writable if not name or fold(one.name) == fold(name)]):
            if not may_read:
                raise ToolError("There is no such calendar that can be written to.")
            names = ", ".join(one.name for one in writable) or "none"
            raise ToolError(f"The calendars that can be written to are: {names}.")

        def rank(one: Collection) -> tuple[bool, bool]:
            path = one.url.path.lower().strip("/").split("/")
            return path[-1] not in MAIN_NAMES, self._user not in path

        return min(fitting, key=rank)

    async def agenda(self, span: Span, zone: str) -> Agenda:
        calendars, owner = await self.calendars(), await self.owner()
        files: list[tuple[Collection, Item]] = []
        missing, slots = [], asyncio.Semaphore(AT_ONCE)

        async def fetch(calendar: Collection) -> None:
            try:
                async with slots:
                    items = await self._near(calendar, span)
                files.extend((calendar, item) for item in items)
            except ToolError as error:
                missing.append(f"The calendar {calendar.name} could not be read. {error}")

        await asyncio.gather(*map(fetch, calendars))
        if len(missing) == len(calendars):
            raise ToolError(missing[0])
        texts = [item.text for _calendar, item in files]
        found = await work("reading:expand", texts, span, zone, owner.addresses) if texts else []
        if broken := found.count(None):
            missing.append(f"Left out because they are broken or repeat too often: {broken}.")
        entries = [
            Entry(event_id(calendar, item.name, event.occurrence), calendar.name, event)
            for (calendar, item), events in zip(files, found, strict=True)
            for event in events or ()
        ]
        return Agenda(sorted(entries, key=lambda entry: (entry.event.span, entry.id)), missing)

    async def find(self, id: str) -> tuple[Collection, Item, str]:
        """An id's calendar, file and occurrence. It is only compared with what the server lists."""
        file_id, _slash, occurrence = id.strip().partition("/")
        for calendar in await self.calendars():
            if not file_id.startswith(_letters(calendar.url.path, CALENDAR_LETTERS)):
                continue
            for name in await self.dav.names(calendar):
                if event_id(calendar, name) == file_id and (
                    item := await self.dav.get(calendar, name)
                ):
                    return calendar, item, occurrence
        raise ToolError("No event has that id. Use list_events.")

    async def _near(self, calendar: Collection, span: Span) -> list[Item]:
        # Servers take days and floating times for UTC, so a day more is asked for on each side.
        first, last = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
        edges = f'start="{first - DAY:%Y%m%dT%H%M%SZ}" end="{last + DAY:%Y%m%dT%H%M%SZ}"'
        items = await self.dav.report(calendar, FILTER.format(f"<c:time-range {edges}/>"))
        # Some find a series only at its first date. Others refuse this second question.
        with contextlib.suppress(ToolError):
            items = [*await self.dav.unless_changed(calendar, self._series), *items]
        return list({item.name: item for item in items}.values())

    async def _series(self, calendar: Collection) -> list[Item]:
        """Slow, since a server may have to parse every event to answer it."""
        return await self.dav.report(calendar, FILTER.format('<c:prop-filter name="RRULE"/>'))


def sees_private(context: Context) -> bool:
    """Private events are for the calendar's owners, the admins, where nobody else reads along."""
    return context.requester.role == "admin" and not context.in_group


def event_id(calendar: Collection, name: str, occurrence: str = "") -> str:
    """Letters, since a file's name is long, and may look like an address or an account number."""
    file_id = _letters(calendar.url.path, CALENDAR_LETTERS) + _letters(name, FILE_LETTERS)
    return f"{file_id}/{occurrence}" if occurrence else file_id


def _letters(text: str, count: int) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).digest()
    return "".join(string.ascii_lowercase[byte % 26] for byte in digest[:count])


async def work(function: str, *arguments: Any) -> Any:
    """Call a function of this package in a worker. None of them has an effect."""
    try:
        return await worker.run(f"{__package__}.{function}", *arguments, seconds=WORKER_SECONDS)
    except OutcomeUnknown as error:
        raise ToolError(f"The calendar could not be read. {error}") from None


async def check(login: Login, http: Http) -> str:
    """For the doctor: what the account has. Raises `ToolError` if it cannot be used."""
    account = Account(login, http)
    names = ", ".join(one.name for one in await account.calendars())
    by_server = (await account.owner()).scheduled
    return f"{names}; invitations go {'through this server' if by_server else 'by SMTP'}"
