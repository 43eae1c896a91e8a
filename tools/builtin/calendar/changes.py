"""Plans a change to an event or an answer for its card, and has it made after the yes."""

import asyncio
import contextlib
import dataclasses

from tools import Context, Field, Plan, Result, ToolError, resources
from tools.builtin.calendar import cards, colleagues, mailed_invitations
from tools.connections import moments
from tools.connections.calendar import NO_SUCH_EVENT, PRIVATE, Calendar, Entry, PlannedChange, Wish
from tools.connections.moments import Span
from tools.connections.pool import Pool
from tools.i18n import _
from tools.interface import Arguments, split_id
from tools.support.text import fold

MAY_NOT_READ = (
    "The card would have to show the event, and this person may not use list_events here "
    "without a yes. Somebody who may must ask for this."
)
ONLY_ITS_OWNER = (
    "That is private, in whole or in part. Only the calendar's owner, in a private chat, can "
    "change it."
)
# The tools' arguments that go into a `Wish` under the same name.
WISHED = (
    "title",
    "start",
    "end",
    "location",
    "description",
    "alarm_minutes",
    "repeat",
    "attendees",
    "uninvite",
    "series",
    "notify",
    "answer",
)
# The model learns only that there is a clash. A title is a stranger's words, or may be private.
OWN_CLASH = "It clashes with another event in the calendar, as the card showed."
ATTENDEE_CLASH = "An attendee is busy then, as the card showed."


async def calendar_of(pool: Pool, context: Context) -> Calendar:
    """The calendars of the connection that a call uses."""
    if not (calendar := (await pool.of(context)).calendar):
        raise ToolError("That connection has no calendar.")
    return calendar


def sees_private(context: Context) -> bool:
    """Whether the asker owns the calendar, and asks in private. The admins own `main`."""
    if context.in_group:
        return False
    if context.connection:
        return context.connection.owner == context.requester.id
    return context.requester.role == "admin"


async def plan(pool: Pool, context: Context, given: Arguments, delete: bool = False) -> Plan:
    """Ask the back end what the call would do, and make the card from its answer."""
    calendar = await calendar_of(pool, context)
    may_read = resources.EVENTS in context.free_resources
    is_new = "id" not in given
    if not (is_new or may_read):
        raise ToolError(MAY_NOT_READ)
    if given.get("repeat") and not is_new:
        given = given | {"series": True}  # A rule belongs to the whole series.
    wish = Wish(
        zone=context.requester.zone,
        event_id=split_id(given.get("id", ""))[1],
        calendar_id=await _calendar_id(calendar, given["calendar"], may_read) if is_new else "",
        delete=delete,
        sees_private=sees_private(context),
        **{name: given[name] for name in WISHED if name in given},
    )
    sender = ""
    if not (change := await _planned(calendar, wish, context)):
        invitation, sender = await mailed_invitations.read(pool, context, given["id"])
        wish = dataclasses.replace(wish, event_id="", invitation=invitation, series=False)
        change = await _planned(calendar, wish, context)
    assert change
    is_for_admins = resources.EVENT_CHANGES in context.asking_admins
    # Clashes are only reported. They are not checked again, so a new one does not undo a yes.
    own_clashes, attendees_clashes = await asyncio.gather(
        _clashes(calendar, wish, change, may_read, is_for_admins),
        _attendees_clashes(pool, context, calendar, wish, change),
    )
    people = (
        cards.answer_fields(change, wish, sender)
        if wish.answer
        else cards.people_fields(change, wish.notify)
    )
    clashes = [
        sentence
        for sentence, lines in ((OWN_CLASH, own_clashes), (ATTENDEE_CLASH, attendees_clashes))
        if wish.answer != "decline" and any(line.label == cards.CLASH for line in lines)
    ]
    fields = [
        *cards.event_fields(change, wish.zone, wish.series),
        *people,
        *own_clashes,
        *attendees_clashes,
        *cards.outgoing_fields(change, wish.zone),
    ]
    is_own = change.is_own and change.in_own_calendar
    return Plan(
        given | {"told": list(change.told)},
        fields,
        worded=[*given, "told"],
        state=change.state | {"clashes": clashes},
        attendees=change.before.attendees if change.before and is_own else (),
        files=[detail.file for detail in change.details if detail.file],
        always_asks=delete or bool(change.uninvited),
        subject=change.before.title if change.before else "",
    )


async def _planned(calendar: Calendar, wish: Wish, context: Context) -> PlannedChange | None:
    """Have a wish planned. Return None if it answers an id that is no event's, and so a mail's."""
    try:
        return await calendar.plan(wish)
    except ToolError as error:
        if wish.answer and str(error) == NO_SUCH_EVENT:
            return None
        if context.connection and str(error) == PRIVATE:
            raise ToolError(ONLY_ITS_OWNER) from None
        raise


async def apply(pool: Pool, context: Context, is_answer: bool = False) -> Result:
    """Make the change that the card showed."""
    calendar = await calendar_of(pool, context)
    applied = await calendar.apply(context.planned, context.point_of_no_return)
    clashes = "".join(f" {sentence}" for sentence in context.planned.get("clashes", ()))
    if applied.failures:
        receipt = _(
            "The calendar was changed, but these may not have been told: {people}",
            people=", ".join(applied.failures),
        )
        # A stranger may have written the addresses, so the person sees them and the model does not.
        who = "the organizer" if is_answer else "some attendees"
        return Result(f"Done, but {who} may not have been told.{clashes}", receipt=receipt)
    if applied.has_told:
        who = "organizer was" if is_answer else "attendees were"
        return Result(f"Done. The {who} told, so mail them nothing.{clashes}")
    return Result(f"Done.{clashes}")


async def _calendar_id(calendar: Calendar, name: str, may_read: bool) -> str:
    """Pick the writable calendar that has this name, or the main one if no name is given."""
    writable = [one for one in await calendar.calendars() if one.writable]
    for one in writable:
        if not name or fold(one.name) == fold(name):
            return one.id
    if not may_read:
        raise ToolError("There is no such calendar that can be written to.")
    names = ", ".join(one.name for one in writable) or "none"
    raise ToolError(f"The calendars that can be written to are: {names}.")


async def _clashes(
    calendar: Calendar, wish: Wish, change: PlannedChange, may_read: bool, is_for_admins: bool
) -> list[Field]:
    """Show what overlaps the event's new times, as far as the card's readers may see it.

    Admins who decide a request on a person's connection do not learn that person's other events.
    """
    if not (spans := [event.span for event in change.coming]):
        return []
    try:
        agenda = await calendar.agenda((spans[0][0], spans[-1][1]), wish.zone)
    except ToolError:
        return list(cards.clash_fields([], is_complete=False))
    clashes = [
        entry.event
        for entry in agenda.entries
        if entry.event.busy
        and not _is_being_moved(entry, wish, change)
        and any(moments.overlap(entry.event.span, span) for span in spans)
    ]
    if not may_read:
        # This person learns that there is a clash, but not when, with what or how many.
        busy = [Field(cards.CLASH, _("busy"))] if clashes else []
        return [*busy, *cards.clash_fields([], is_complete=not agenda.missing)]
    clashes = [
        event._replace(title=_("busy"))
        if is_for_admins or (event.is_private and not wish.sees_private)
        else event
        for event in clashes
    ]
    return list(cards.clash_fields(clashes, is_complete=not agenda.missing))


def _is_being_moved(entry: Entry, wish: Wish, change: PlannedChange) -> bool:
    if not change.before or entry.series_id != change.series_id:
        return False
    is_whole = wish.series or not change.before.occurrence
    return is_whole or entry.event.occurrence == change.before.occurrence


async def _attendees_clashes(
    pool: Pool, context: Context, calendar: Calendar, wish: Wish, change: PlannedChange
) -> list[Field]:
    """Show which colleagues are busy: all who attend at a new time, or else those newly invited."""
    if not change.after or wish.answer:
        return []
    invited = {address.lower() for address in change.invited}
    checked = invited | {one.lower() for one in change.after.attendees if change.coming}
    everybody = await colleagues.team(pool, context) if checked else []
    if not (asked := [one for one in everybody if one.addresses & checked]):
        return []
    spans = [event.span for event in change.coming or [change.after]]
    whole = spans[0][0], spans[-1][1]
    attendees, old_spans = await asyncio.gather(
        colleagues.times_of(pool, context, asked, whole), _old_spans(calendar, wish, change, whole)
    )
    for colleague, times in zip(asked, attendees, strict=True):
        if not colleague.addresses & invited:
            # Their own copy of the event is still at its old time, and is no clash.
            for span in set(old_spans).intersection(times.busy):
                times.busy.remove(span)
    return list(cards.attendee_fields(attendees, spans, wish.zone))


async def _old_spans(
    calendar: Calendar, wish: Wish, change: PlannedChange, within: Span
) -> list[Span]:
    """List the times that the event has before the change."""
    if not change.before:
        return []
    if wish.series and change.before.occurrence:
        with contextlib.suppress(ToolError):  # The card then says that the check is incomplete.
            entries = (await calendar.agenda(within, wish.zone)).entries
            return [one.event.span for one in entries if _is_being_moved(one, wish, change)]
    return [change.before.span]
