"""Works out a change to a file on a CalDAV server, and later makes exactly that change."""

import asyncio
import hashlib
import json
import mimetypes
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar, TypeVarTuple

from tools.connections.addresses import MOST_RECIPIENTS
from tools.connections.calendar import (
    NOT_OWN_CALENDAR,
    AppliedChange,
    Detail,
    DetailKind,
    Event,
    PlannedChange,
)
from tools.connections.dav import invitations
from tools.connections.dav.client import CHANGED, Collection, Dav, Item
from tools.connections.dav.ical import jobs
from tools.connections.dav.ical.records import Edit, FileWish, Letter, Owner, SentProperty
from tools.connections.dav.invitations import Mailer
from tools.interface import File, OutcomeUnknown, ToolError
from tools.workers import worker

WORKER_SECONDS = 20
MOST_WRITES_REMEMBERED = 1000
OUTDATED = (
    "Nothing was done: this was asked before an upgrade, and its card may not show all that it "
    "would do. Ask for it again."
)
NOT_THEIRS = (
    "That event is in somebody else's calendar, and the user does not organize it. It is not a "
    "copy of their own, and who would be told of a change is unknown. Its organizer must change it."
)
DETAIL_KINDS = {
    "SUMMARY": DetailKind.TITLE,
    "LOCATION": DetailKind.LOCATION,
    "DESCRIPTION": DetailKind.NOTES,
    "DTSTART": DetailKind.TIME,
    "RRULE": DetailKind.RULE,
    "RDATE": DetailKind.EXTRA_DATE,
    "EXDATE": DetailKind.SKIPPED_DATE,
    "ORGANIZER": DetailKind.ORGANIZER,
    "ATTENDEE": DetailKind.ATTENDEE,
}

_Arguments = TypeVarTuple("_Arguments")
_Returned = TypeVar("_Returned")


class State(TypedDict):
    """This back end's `PlannedChange.state`. Waiting requests store it, so its keys must stay."""

    calendar: str  # The calendar's path.
    name: str  # The file's name.
    etag: str | None  # This is None for a new file.
    text: str  # The file's new content. It is empty if the file is to be deleted.
    letters: list[tuple[Letter, str, str]]  # Each has its mail's subject and body.
    told: list[str]
    untold: list[str]
    # The other keys serve to redo the change if the file has changed since the card.
    # Requests from storage format 2 lack them.
    wish: dict[str, Any]
    versions: list[str]  # The file's version before and after.
    moved_by: float
    event: str  # A digest of the event as the card shows it.
    details: list[str]  # A digest of each property that the attendees are sent.


class Write(NamedTuple):
    """A change that Sayso made to a file."""

    replaced: str  # The version before it.
    told: frozenset[str]
    moved_by: float


class Changes:
    """Plans and makes one login's changes.

    A series is a single file, so approving one card changes the file under any other card for
    that series. This remembers its own writes, to tell them from somebody else's.
    """

    def __init__(
        self, dav: Dav, owner: Callable[[], Awaitable[Owner]], mailer: Mailer | None
    ) -> None:
        self._dav = dav
        self._owner = owner
        self._mailer = mailer
        self._writing = asyncio.Lock()
        self._writes: dict[str, Write] = {}  # The key is the version that the write made.

    async def apply(
        self, calendar: Collection, state: State, point_of_no_return: Callable[[], Awaitable[None]]
    ) -> AppliedChange:
        """Write or delete the file, and then mail the letters."""
        async with self._writing:
            if state["etag"] is not None:
                state = await self._brought_up_to_date(calendar, state)
            elif await self._dav.get(calendar, state["name"]):
                # Google would overwrite it, and the attendees would be invited a second time.
                raise ToolError(CHANGED)
            mailed = {one for fields, _subject, _body in state["letters"] for one in fields[0]}
            by_server = [one for one in state["told"] if one not in mailed]
            reached = {}
            if by_server and state["etag"] is not None:
                # A cancellation leaves no record, so it is judged by how the last message fared.
                reached = await self._deliveries(calendar, state["name"])
            await point_of_no_return()
            if state["text"]:
                await self._dav.put(calendar, state["name"], state["text"], state["etag"])
                self._remember(state)
            else:
                await self._dav.delete(calendar, state["name"], state["etag"] or "")
            if by_server and state["text"]:
                try:
                    reached |= await self._deliveries(calendar, state["name"])
                except ToolError:  # The event is saved, so this must not fail the change.
                    reached = dict.fromkeys(by_server, False)
        failures = [*state["untold"], *(one for one in by_server if not reached.get(one, True))]
        for fields, subject, body in state["letters"]:
            letter = Letter(*fields)
            if not self._mailer:
                failures += letter.to
            elif failure := await self._mailer.send(letter, subject, body):
                failures.append(failure)
        return AppliedChange(bool(state["told"]), failures)

    async def _deliveries(self, calendar: Collection, name: str) -> dict[str, bool]:
        """Read from the stored event whom the server's last messages reached."""
        item = await self._dav.get(calendar, name)
        return await run_job(jobs.deliveries, item.text) if item else {}

    async def work_out(
        self, calendar: Collection, item: Item, wish: FileWish
    ) -> tuple[Edit, State]:
        """Work out the new file and the letters, without any effect."""
        owner = await self._owner()
        if wish.answer and not calendar.is_own:
            raise ToolError(NOT_OWN_CALENDAR)
        if not calendar.is_own and not item.text and self._mailer:
            # A server may send invitations only for the calendar's owner, so Sayso sends these.
            owner = owner._replace(scheduled=[])
        edit = await run_job(jobs.edit, item.text, wish, owner)
        if not calendar.is_own and not edit.is_own:
            raise ToolError(NOT_THEIRS)
        ours = [one for letter in edit.letters for one in letter.to]
        if len(ours) > MOST_RECIPIENTS:
            raise ToolError(f"At most {MOST_RECIPIENTS} attendees can be told by mail.")
        mailed = [one for one in ours if self._mailer and invitations.can_be_mailed(one)]
        told = [*edit.told_by_server, *mailed]
        return edit, {
            "calendar": calendar.url.path,
            "name": item.name,
            "etag": item.etag if item.text else None,
            "text": edit.text,
            "letters": [
                (letter._replace(to=to), *invitations.subject_and_body(edit, letter, wish.zone))
                for letter in edit.letters
                if (to := [one for one in letter.to if one in mailed])
            ],
            "told": told,
            "untold": [one for one in ours if one not in mailed],
            "wish": wish._asdict(),
            "versions": [edit.old_version, edit.new_version],
            "moved_by": edit.moved_by,
            "event": _event_digest(edit),
            # Each deleted occurrence adds an EXDATE, which must not outdate the other cards.
            "details": [
                _digest([one.occurrence, one.name, one.text, one.content.hex()])
                for one in edit.sent
                if told and one.name != "EXDATE"
            ],
        }

    async def _brought_up_to_date(self, calendar: Collection, planned: State) -> State:
        """Redo the change on the file as it is now. Refuse if its card is no longer true."""
        if "wish" not in planned:  # The request was stored in format 2.
            if planned["text"] or planned["told"]:
                raise ToolError(OUTDATED)
            return planned
        if not (item := await self._dav.get(calendar, planned["name"])):
            raise ToolError(CHANGED)
        if item.etag == planned["etag"] and calendar.is_own:
            return planned
        version = await run_job(jobs.version, item.text)
        writes = self._own_writes(planned["versions"][0], version)
        wish = FileWish(**planned["wish"])
        if writes:
            wish = wish._replace(moved_since=sum(write.moved_by for write in writes))
        _edit, fresh = await self.work_out(calendar, item, wish)
        told = set(fresh["told"])
        sends_no_more = set(fresh["details"]) <= set(planned["details"])
        if writes:
            # These writes were approved. What they added may go only to people whom they told.
            is_true = told <= set(planned["told"]) and (
                sends_no_more or all(told <= write.told for write in writes)
            )
        else:
            is_same = fresh["event"] == planned["event"] and told == set(planned["told"])
            is_true = is_same and sends_no_more
        if not is_true:
            raise ToolError(CHANGED)
        return fresh

    def _remember(self, state: State) -> None:
        if state["etag"] is not None:
            old, new = state["versions"]
            if old != new:  # A new alarm makes no new version.
                self._writes[new] = Write(old, frozenset(state["told"]), state["moved_by"])
        if len(self._writes) > MOST_WRITES_REMEMBERED:
            del self._writes[next(iter(self._writes))]

    def _own_writes(self, first: str, last: str) -> list[Write]:
        """List Sayso's writes between two versions, or none if anybody else wrote in between."""
        writes: list[Write] = []
        while last != first:
            if not (write := self._writes.get(last)) or write in writes:
                return []
            writes.append(write)
            last = write.replaced
        return writes


def planned_change(
    edit: Edit, state: State, calendar: str, series_id: str, in_own_calendar: bool = True
) -> PlannedChange:
    """Describe an edit in the protocol's types."""
    return PlannedChange(
        calendar=calendar,
        series_id=series_id,
        before=edit.before,
        after=edit.after,
        rule=edit.rule,
        old_rule=edit.old_rule,
        coming=edit.coming,
        is_own=edit.is_own,
        in_own_calendar=in_own_calendar,
        organizer=edit.organizer,
        invited=edit.invited,
        uninvited=edit.uninvited,
        told=state["told"],
        untold=state["untold"],
        details=list(_details(edit.sent)),
        state=state,
    )


def _details(sent: Sequence[SentProperty]) -> Iterator[Detail]:
    files = 0
    for one in sent:
        file = None
        if one.content:
            files += 1
            media_type = re.search(r"FMTTYPE=([\w.+/-]+)", one.text)
            ending = mimetypes.guess_extension(media_type[1]) if media_type else None
            file = File(f"attachment-{files}{ending or '.bin'}", one.content)
        kind = DETAIL_KINDS.get(one.name, DetailKind.OTHER)
        yield Detail(kind, one.text, one.name, one.occurrence, file)


async def run_job(job: Callable[[*_Arguments], _Returned], *arguments: *_Arguments) -> _Returned:
    """Run one of `ical.jobs` in a worker. No job has an effect, so a stopped one simply failed."""
    try:
        return await worker.run(job, *arguments, seconds=WORKER_SECONDS)
    except OutcomeUnknown as error:
        raise ToolError(f"The calendar could not be read. {error}") from None


def _event_digest(edit: Edit) -> str:
    """Digest what a card shows. Waiting requests hold this, so it omits fields added since."""
    end = Event._fields.index("unknown_zone")
    before, after = (event and event[:end] for event in (edit.before, edit.after))
    return _digest([before, after, edit.rule, edit.is_own, edit.invited])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
