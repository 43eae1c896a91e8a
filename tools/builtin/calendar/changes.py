"""Plans a change for its card, and after the yes makes exactly that change."""

import asyncio
import hashlib
import json
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tools import Context, Field, Plan, Result, ToolError, resources
from tools.builtin.calendar import cards, invitations, moments
from tools.builtin.calendar.account import Account, event_id, sees_private, work
from tools.builtin.calendar.invitations import Post
from tools.builtin.calendar.shapes import Edit, Letter, Wish
from tools.builtin.mail.send import MOST_RECIPIENTS
from tools.connections.dav import CHANGED, Collection, Item
from tools.i18n import _
from tools.interface import Arguments

MOST_WRITES_REMEMBERED = 1000
MAY_NOT_READ = (
    "The card would have to show the event, and this person may not use list_events here "
    "without a yes. Somebody who may must ask for this."
)
OUTDATED = (
    "Nothing was done: this was asked before an upgrade, and its card may not show all that it "
    "would do. Ask for it again."
)

# What a plan stores for its call: see `Changes._work_out`.
State = dict[str, Any]


class Write(NamedTuple):
    """A change that Sayso made to a file."""

    replaced: str  # The version before it.
    told: frozenset[str]
    moved_by: float


@dataclass(frozen=True)
class Changes:
    account: Account
    post: Post | None
    # A series is one file, so the calls for its occurrences must read and write it in turn.
    _writing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _writes: dict[str, Write] = field(default_factory=dict)  # By the version that each made.

    async def plan(self, context: Context, given: Arguments, delete: bool = False) -> Plan:
        zone, may_read = context.requester.zone, resources.EVENTS in context.free_resources
        if "id" in given:
            if not may_read:
                raise ToolError(MAY_NOT_READ)
            calendar, item, occurrence = await self.account.find(given["id"])
            if not calendar.writable:
                raise ToolError(f"The calendar {calendar.name} can only be read.")
        else:
            calendar = await self.account.to_write_in(given["calendar"], may_read)
            item, occurrence = Item(f"{uuid.uuid4()}.ics", "", ""), ""
        asked = {key: value for key, value in given.items() if key in Wish._fields}
        wish = Wish(zone, occurrence, delete=delete, sees_private=sees_private(context), **asked)
        edit, state = await self._work_out(calendar, item, wish)
        told = state["told"]
        fields = [
            *cards.event_fields(edit, calendar.name, zone, wish.series),
            *cards.people_fields(edit, told, state["untold"]),
            *await self._clashes(context, edit, event_id(calendar, item.name), wish),
            *(cards.outgoing_fields(edit, told, zone) if told else ()),
        ]
        return Plan(
            given | {"told": told},
            fields,
            worded=[*given, "told"],
            state=state,
            files=list(cards.attachments(edit).values()),
            always_asks=delete or bool(edit.uninvited),
        )

    async def make(self, context: Context) -> Result:
        state, dav = context.planned, self.account.dav
        calendars = {one.url.path: one for one in await self.account.calendars()}
        if not (calendar := calendars.get(state["calendar"])):
            raise ToolError("Nothing was done: that calendar is gone.")
        async with self._writing:
            if state["etag"] is not None:
                state = await self._brought_up_to_date(calendar, state)
            await context.point_of_no_return()
            if state["text"]:
                await dav.put(calendar, state["name"], state["text"], state["etag"])
                self._remember(state)
            else:
                await dav.delete(calendar, state["name"], state["etag"])
        failed = list(state["untold"])
        for fields, subject, body in state["letters"]:
            letter = Letter(*fields)
            failed += [await self.post.send(letter, subject, body)] if self.post else letter.to
        if people := ", ".join(filter(None, failed)):
            receipt = _(
                "The calendar was changed, but these may not have been told: {people}",
                people=people,
            )
            # The addresses may be a stranger's words, so only the person is shown them.
            return Result("Done, but some attendees may not have been told.", receipt=receipt)
        return Result(
            "Done. The attendees were told, so mail them nothing." if state["told"] else "Done."
        )

    async def _work_out(self, calendar: Collection, item: Item, wish: Wish) -> tuple[Edit, State]:
        """The new file and the letters, with what is needed to make them from a later version."""
        edit: Edit = await work("editing:edit", item.text, wish, await self.account.owner())
        ours = [one for letter in edit.letters for one in letter.to]
        if len(ours) > MOST_RECIPIENTS:
            raise ToolError(f"At most {MOST_RECIPIENTS} attendees can be told by mail.")
        mailed = [one for one in ours if self.post and invitations.can_be_mailed(one)]
        told = [*edit.told_by_server, *mailed]
        return edit, {
            "calendar": calendar.url.path,
            "name": item.name,
            "etag": item.etag if item.text else None,
            "text": edit.text,
            "letters": [
                (letter._replace(to=to), *invitations.words(edit, letter, wish.zone))
                for letter in edit.letters
                if (to := [one for one in letter.to if one in mailed])
            ],
            "told": told,
            "untold": [one for one in ours if one not in mailed],
            "wish": wish._asdict(),
            "versions": [edit.old_version, edit.new_version],
            "moved_by": edit.moved_by,
            "event": _digest([edit.before, edit.after, edit.rule, edit.is_own, edit.invited]),
            # Another skipped date is no news: it comes of each deleted occurrence.
            "details": [
                _digest([one.occurrence, one.name, one.text, one.content.hex()])
                for one in edit.details
                if told and one.name != "EXDATE"
            ],
        }

    async def _brought_up_to_date(self, calendar: Collection, planned: State) -> State:
        """The same change to the file as it is now, provided that its card is still true."""
        if "wish" not in planned:  # It has waited since format 2.
            if planned["text"] or planned["told"]:
                raise ToolError(OUTDATED)
            return planned
        if not (item := await self.account.dav.get(calendar, planned["name"])):
            raise ToolError(CHANGED)
        if item.etag == planned["etag"]:
            return planned
        version = await work("editing:file_version", item.text)
        writes, wish = self._own_writes(planned["versions"][0], version), Wish(**planned["wish"])
        if writes:
            wish = wish._replace(moved_since=sum(write.moved_by for write in writes))
        _edit, fresh = await self._work_out(calendar, item, wish)
        told = set(fresh["told"])
        sends_no_more = set(fresh["details"]) <= set(planned["details"])
        if writes:
            # Each of these had a yes. What they added may go only to those whom they told of it.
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
            self._writes[new] = Write(old, frozenset(state["told"]), state["moved_by"])
        if len(self._writes) > MOST_WRITES_REMEMBERED:
            del self._writes[next(iter(self._writes))]

    def _own_writes(self, first: str, last: str) -> list[Write]:
        """The writes between two versions, or an empty list if anybody else made one of them."""
        writes: list[Write] = []
        while last != first:
            if not (write := self._writes.get(last)) or write in writes:
                return []
            writes.append(write)
            last = write.replaced
        return writes

    async def _clashes(self, context: Context, edit: Edit, file_id: str, wish: Wish) -> list[Field]:
        if not (spans := [event.span for event in edit.coming]):
            return []
        try:
            agenda = await self.account.agenda((spans[0][0], spans[-1][1]), wish.zone)
        except ToolError:
            return list(cards.clash_fields([], is_complete=False))
        clashes = [
            event
            for id, _calendar, event in agenda.entries
            if not (id.startswith(file_id) and (wish.series or event.occurrence == wish.occurrence))
            and event.busy
            and any(moments.overlap(event.span, span) for span in spans)
        ]
        if resources.EVENTS not in context.free_resources:
            # Not even when the calendar is busy, nor how often, is this person's to read.
            busy = [Field(cards.CLASH, _("busy"))] * bool(clashes)
            return [*busy, *cards.clash_fields([], is_complete=not agenda.missing)]
        clashes = [
            event._replace(title=_("busy")) if event.is_private and not wish.sees_private else event
            for event in clashes
        ]
        return list(cards.clash_fields(clashes, is_complete=not agenda.missing))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
