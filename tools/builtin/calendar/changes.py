"""Plans a new, changed or deleted event for its card, and has the change made after the yes."""

from tools import Context, Field, Plan, Result, ToolError, resources
from tools.builtin.calendar import cards
from tools.connections import moments
from tools.connections.calendar import Calendar, Entry, PlannedChange, Wish
from tools.i18n import _
from tools.interface import Arguments
from tools.support.text import fold

MAY_NOT_READ = (
    "The card would have to show the event, and this person may not use list_events here "
    "without a yes. Somebody who may must ask for this."
)
# The tools' arguments that go into a `Wish` under the same name.
WISHED = ("title", "start", "end", "location", "repeat", "attendees", "uninvite", "series")


def sees_private(context: Context) -> bool:
    """Whether the asker may see private events. The admins own the calendar, and may in private."""
    return context.requester.role == "admin" and not context.in_group


async def plan(
    calendar: Calendar, context: Context, given: Arguments, delete: bool = False
) -> Plan:
    """Ask the back end what the call would do, and make the card from its answer."""
    may_read = resources.EVENTS in context.free_resources
    is_new = "id" not in given
    if not (is_new or may_read):
        raise ToolError(MAY_NOT_READ)
    wish = Wish(
        zone=context.requester.zone,
        event_id=given.get("id", ""),
        calendar_id=await _calendar_id(calendar, given["calendar"], may_read) if is_new else "",
        delete=delete,
        sees_private=sees_private(context),
        **{name: given[name] for name in WISHED if name in given},
    )
    change = await calendar.plan(wish)
    fields = [
        *cards.event_fields(change, wish.zone, wish.series),
        *cards.people_fields(change),
        *await _clashes(calendar, wish, change, may_read),
        *cards.outgoing_fields(change, wish.zone),
    ]
    return Plan(
        given | {"told": list(change.told)},
        fields,
        worded=[*given, "told"],
        state=change.state,
        files=[detail.file for detail in change.details if detail.file],
        always_asks=delete or bool(change.uninvited),
    )


async def apply(calendar: Calendar, context: Context) -> Result:
    """Make the change that the card showed."""
    applied = await calendar.apply(context.planned, context.point_of_no_return)
    if applied.failures:
        receipt = _(
            "The calendar was changed, but these may not have been told: {people}",
            people=", ".join(applied.failures),
        )
        # A stranger may have written the addresses, so the person sees them and the model does not.
        return Result("Done, but some attendees may not have been told.", receipt=receipt)
    if applied.has_told:
        return Result("Done. The attendees were told, so mail them nothing.")
    return Result("Done.")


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
    calendar: Calendar, wish: Wish, change: PlannedChange, may_read: bool
) -> list[Field]:
    """Show what overlaps the event's new times, as far as the asker may see it."""
    if not (spans := [event.span for event in change.coming]):
        return []
    try:
        agenda = await calendar.agenda((spans[0][0], spans[-1][1]), wish.zone)
    except ToolError:
        return list(cards.clash_fields([], is_complete=False))

    def is_being_moved(entry: Entry) -> bool:
        if not change.before or entry.series_id != change.series_id:
            return False
        return wish.series or entry.event.occurrence == change.before.occurrence

    clashes = [
        entry.event
        for entry in agenda.entries
        if entry.event.busy
        and not is_being_moved(entry)
        and any(moments.overlap(entry.event.span, span) for span in spans)
    ]
    if not may_read:
        # This person learns that there is a clash, but not when, with what or how many.
        busy = [Field(cards.CLASH, _("busy"))] if clashes else []
        return [*busy, *cards.clash_fields([], is_complete=not agenda.missing)]
    clashes = [
        event._replace(title=_("busy")) if event.is_private and not wish.sees_private else event
        for event in clashes
    ]
    return list(cards.clash_fields(clashes, is_complete=not agenda.missing))
