"""Plans a change for its card, and after the yes makes exactly that change."""

import uuid
from dataclasses import dataclass
from typing import Any

from tools import Context, Field, Plan, Result, ToolError
from tools.builtin.calendar import cards, invitations, moments
from tools.builtin.calendar.account import Account, event_id, work
from tools.builtin.calendar.invitations import Post
from tools.builtin.calendar.shapes import Edit, Letter, Wish
from tools.builtin.mail.send import MOST_RECIPIENTS
from tools.interface import Arguments
from tools.support.i18n import _


@dataclass(frozen=True)
class Changes:
    account: Account
    post: Post | None

    async def plan(self, context: Context, given: Arguments, delete: bool = False) -> Plan:
        zone = context.requester.zone
        if "id" in given:
            calendar, item, occurrence = await self.account.find(given["id"])
            name, etag, text = item.name, item.etag, item.text
            if not calendar.writable:
                raise ToolError(f"The calendar {calendar.name} can only be read.")
        else:
            calendar = await self.account.to_write_in(given["calendar"])
            name, etag, text, occurrence = f"{uuid.uuid4()}.ics", None, "", ""
        asked = {key: value for key, value in given.items() if key in Wish._fields}
        wish = Wish(zone, occurrence, delete=delete, **asked)
        edit: Edit = await work("editing:edit", text, wish, await self.account.owner())

        ours = [one for letter in edit.letters for one in letter.to]
        if len(ours) > MOST_RECIPIENTS:
            raise ToolError(f"At most {MOST_RECIPIENTS} attendees can be told by mail.")
        mailed = [one for one in ours if self.post and invitations.can_be_mailed(one)]
        untold = [one for one in ours if one not in mailed]
        letters = [
            (letter._replace(to=to), *invitations.words(edit, letter, zone))
            for letter in edit.letters
            if (to := [one for one in letter.to if one in mailed])
        ]
        told = [*edit.told_by_server, *mailed]
        fields = [
            *cards.event_fields(edit, calendar.name, zone, wish.series),
            *cards.people_fields(edit, told, untold),
            *await self._clashes(edit, event_id(calendar, name), wish),
        ]
        state: dict[str, Any]
        state = {"calendar": calendar.url.path, "name": name, "etag": etag, "text": edit.text}
        state |= {"letters": letters, "told": told, "untold": untold}
        return Plan(given | {"told": told}, fields, worded=[*given, "told"], state=state)

    async def make(self, context: Context) -> Result:
        state, dav = context.planned, self.account.dav
        calendars = {one.url.path: one for one in await self.account.calendars()}
        if not (calendar := calendars.get(state["calendar"])):
            raise ToolError("Nothing was done: that calendar is gone.")
        await context.point_of_no_return()
        if state["text"]:
            await dav.put(calendar, state["name"], state["text"], state["etag"])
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

    async def _clashes(self, edit: Edit, file_id: str, wish: Wish) -> list[Field]:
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
        return list(cards.clash_fields(clashes, is_complete=not agenda.missing))
