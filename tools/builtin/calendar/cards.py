"""Lays out the card for a new, changed or deleted event."""

from collections.abc import Iterator, Sequence

from tools import Field
from tools.builtin.calendar.shapes import Edit, Event
from tools.support.i18n import N_, _

MOST_CLASHES = 5
NEXT_DATES = 2


def event_fields(edit: Edit, calendar: str, zone: str, series: bool) -> Iterator[Field]:
    event = edit.before or edit.after
    assert event
    yield Field(N_("Event"), event.title)
    yield _time(N_("Start"), event.start, zone)
    yield _time(N_("End"), event.end, zone)
    if event.location:
        yield Field(N_("Place"), event.location)
    if edit.before and (after := edit.after):
        if after.title != event.title:
            yield Field(N_("New title"), after.title)
        if (after.start, after.end) != (event.start, event.end):
            yield _time(N_("New start"), after.start, zone)
            yield _time(N_("New end"), after.end, zone)
        if after.location != event.location:
            yield Field(N_("New place"), after.location)
    if edit.before and event.occurrence:
        which = _("The whole series") if series else _("Only this occurrence")
        yield Field(N_("Applies to"), which)
    if edit.rule:
        yield Field(N_("Repeats"), edit.rule)
        for later in edit.coming[1 : 1 + NEXT_DATES]:
            yield _time(N_("Then"), later.start, zone)
    yield Field(N_("Calendar"), calendar)


def people_fields(edit: Edit, told: Sequence[str], untold: Sequence[str]) -> Iterator[Field]:
    others = [one for one in told if one not in (*edit.invited, *edit.uninvited)]
    for label, people in (
        (N_("Invite"), edit.invited),
        (N_("Uninvite"), edit.uninvited),
        (N_("Notify"), others),
        (N_("Cannot be notified"), untold),
    ):
        if people:
            yield Field(label, ", ".join(people))
    if not edit.is_own:
        yield Field("", _("Somebody else organizes it. This changes only your copy."))
    if edit.invited and edit.after and edit.after.notes:  # They will be able to read these.
        yield Field("", edit.after.notes, block=True)


def clash_fields(clashes: Sequence[Event], is_complete: bool) -> Iterator[Field]:
    for event in clashes[:MOST_CLASHES]:
        end = event.end.removeprefix(event.start.partition("T")[0])
        when = "–".join(filter(None, [event.start, end.lstrip("T")])).replace("T", " ")
        yield Field(N_("Clashes with"), f"{event.title} ({when})")
    if len(clashes) > MOST_CLASHES:
        yield Field(N_("More clashes"), str(len(clashes) - MOST_CLASHES))
    if not is_complete:
        yield Field("", _("Not every event could be checked for a clash."))


def _time(label: str, time: str, zone: str) -> Field:
    return Field(label, f"{time} {zone or 'UTC'}" if "T" in time else time, format="time")
