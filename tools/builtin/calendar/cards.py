"""Lays out the card for a new, changed or deleted event."""

import itertools
import mimetypes
import re
from collections.abc import Iterator, Sequence

from tools import Field, File
from tools.builtin.calendar import moments
from tools.builtin.calendar.shapes import Detail, Edit, Event
from tools.i18n import N_, _

MOST_CLASHES = 5
NEXT_DATES = 2
CLASH = N_("Clashes with")
# Any other property goes by its name in the file.
LABELS = {
    "SUMMARY": N_("Event"),
    "LOCATION": N_("Place"),
    "DESCRIPTION": N_("Description"),
    "DTSTART": N_("Time"),
    "RRULE": N_("Repeats"),
    "RDATE": N_("Also on"),
    "EXDATE": N_("Not on"),
    "ORGANIZER": N_("Organizer"),
    "ATTENDEE": N_("Attendees"),
}
LISTS = {"RDATE", "EXDATE", "ATTENDEE"}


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


def outgoing_fields(edit: Edit, told: Sequence[str], zone: str) -> Iterator[Field]:
    """All that the attendees are sent, but for what the card's other lines say already."""
    said = {("RRULE", edit.rule), ("ORGANIZER", edit.organizer)}
    said |= {("ATTENDEE", one) for one in (*told, edit.organizer)}
    for event in filter(None, (edit.before, edit.after)):
        said |= {("SUMMARY", event.title), ("LOCATION", event.location)}
        said.add(("DTSTART", moments.period(event.start, event.end)))
    rest = [one for one in edit.details if (one.name, one.text) not in said or one.content]
    if rest:
        yield Field("", _("They are also sent this:"))
    files = attachments(edit)
    for occurrence, details in itertools.groupby(rest, lambda one: one.occurrence):
        if occurrence:
            yield _time(N_("For the occurrence of"), occurrence, zone)
        by_name: dict[str, list[str]] = {}
        for one in details:
            text = f"📎 {files[one].name} {one.text}".rstrip() if one.content else one.text
            by_name.setdefault(one.name, []).append(text)
        for name, texts in by_name.items():
            text = (", " if name in LISTS else "\n").join(texts)
            if name in LABELS:
                yield Field(LABELS[name], text, block=name == "DESCRIPTION" or "\n" in text)
            else:
                yield Field("", f"{name}: {text}", block=True)


def attachments(edit: Edit) -> dict[Detail, File]:
    """The files that are embedded in what is sent, for the card's Open button."""
    files = {}
    for number, detail in enumerate((one for one in edit.details if one.content), 1):
        media_type = re.search(r"FMTTYPE=([\w.+/-]+)", detail.text)
        ending = mimetypes.guess_extension(media_type[1]) if media_type else None
        files[detail] = File(f"attachment-{number}{ending or '.bin'}", detail.content)
    return files


def clash_fields(clashes: Sequence[Event], is_complete: bool) -> Iterator[Field]:
    for event in clashes[:MOST_CLASHES]:
        yield Field(CLASH, f"{event.title} ({moments.period(event.start, event.end)})")
    if len(clashes) > MOST_CLASHES:
        yield Field(N_("More clashes"), str(len(clashes) - MOST_CLASHES))
    if not is_complete:
        yield Field("", _("Not every event could be checked for a clash."))


def _time(label: str, time: str, zone: str) -> Field:
    return Field(label, f"{time} {zone or 'UTC'}" if "T" in time else time, format="time")
