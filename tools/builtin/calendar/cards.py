"""Lays out the card for a new, changed or deleted event."""

import datetime
import itertools
from collections.abc import Iterator, Sequence

from tools import Field
from tools.builtin.calendar.colleagues import Times
from tools.connections import moments
from tools.connections.calendar import DetailKind, Event, PlannedChange
from tools.connections.moments import Span
from tools.i18n import N_, _

MOST_CLASHES = 5
NEXT_DATES = 2
CLASH = N_("Clashes with")
LABELS = {
    DetailKind.TITLE: N_("Event"),
    DetailKind.LOCATION: N_("Place"),
    DetailKind.NOTES: N_("Description"),
    DetailKind.TIME: N_("Time"),
    DetailKind.RULE: N_("Repeats"),
    DetailKind.EXTRA_DATE: N_("Also on"),
    DetailKind.SKIPPED_DATE: N_("Not on"),
    DetailKind.ORGANIZER: N_("Organizer"),
    DetailKind.ATTENDEE: N_("Attendees"),
}
# Several details of one of these kinds share a line.
LISTS = {DetailKind.EXTRA_DATE, DetailKind.SKIPPED_DATE, DetailKind.ATTENDEE}


def event_fields(change: PlannedChange, zone: str, series: bool) -> Iterator[Field]:
    """Show the event, and what will change in it."""
    event = change.before or change.after
    assert event
    yield Field(N_("Event"), event.title)
    yield _time(N_("Start"), event.start, zone)
    yield _time(N_("End"), event.end, zone)
    if event.location:
        yield Field(N_("Place"), event.location)
    if change.before and (after := change.after):
        if after.title != event.title:
            yield Field(N_("New title"), after.title)
        if (after.start, after.end) != (event.start, event.end):
            yield _time(N_("New start"), after.start, zone)
            yield _time(N_("New end"), after.end, zone)
        if after.location != event.location:
            yield Field(N_("New place"), after.location)
    if change.before and event.occurrence:
        which = _("The whole series") if series else _("Only this occurrence")
        yield Field(N_("Applies to"), which)
    if change.rule:
        yield Field(N_("Repeats"), change.rule)
        for later in change.coming[1 : 1 + NEXT_DATES]:
            yield _time(N_("Then"), later.start, zone)
    yield Field(N_("Calendar"), change.calendar)


def people_fields(change: PlannedChange) -> Iterator[Field]:
    """Show who is invited, uninvited and notified."""
    others = [one for one in change.told if one not in (*change.invited, *change.uninvited)]
    for label, people in (
        (N_("Invite"), change.invited),
        (N_("Uninvite"), change.uninvited),
        (N_("Notify"), others),
        (N_("Cannot be notified"), change.untold),
    ):
        if people:
            yield Field(label, ", ".join(people))
    if not change.in_own_calendar:
        yield Field("", _("This is somebody else's calendar. It changes for all who use it."))
    elif not change.is_own:
        yield Field("", _("Somebody else organizes it. This changes only your copy."))


def outgoing_fields(change: PlannedChange, zone: str) -> Iterator[Field]:
    """Show all that the attendees are sent, except what the card's other lines already say."""
    if not change.told:
        return
    shown = {(DetailKind.RULE, change.rule), (DetailKind.ORGANIZER, change.organizer)}
    shown |= {(DetailKind.ATTENDEE, one) for one in (*change.told, change.organizer)}
    for event in filter(None, (change.before, change.after)):
        shown |= {(DetailKind.TITLE, event.title), (DetailKind.LOCATION, event.location)}
        shown.add((DetailKind.TIME, moments.period(event.start, event.end)))
    rest = [one for one in change.details if (one.kind, one.text) not in shown or one.file]
    if rest:
        yield Field("", _("They are also sent this:"))
    for occurrence, details in itertools.groupby(rest, lambda one: one.occurrence):
        if occurrence:
            yield _time(N_("For the occurrence of"), occurrence, zone)
        groups: dict[tuple[DetailKind, str], list[str]] = {}
        for one in details:
            text = f"📎 {one.file.name} {one.text}".rstrip() if one.file else one.text
            groups.setdefault((one.kind, one.name), []).append(text)
        for (kind, name), texts in groups.items():
            text = (", " if kind in LISTS else "\n").join(texts)
            if kind in LABELS:
                yield Field(LABELS[kind], text, block=kind is DetailKind.NOTES or "\n" in text)
            else:
                yield Field("", f"{name}: {text}", block=True)


def clash_fields(clashes: Sequence[Event], is_complete: bool) -> Iterator[Field]:
    """Show the events that overlap the new time."""
    for event in clashes[:MOST_CLASHES]:
        yield Field(CLASH, f"{event.title} ({moments.period(event.start, event.end)})")
    if len(clashes) > MOST_CLASHES:
        yield Field(N_("More clashes"), str(len(clashes) - MOST_CLASHES))
    if not is_complete:
        yield Field("", _("Not every event could be checked for a clash."))


def attendee_fields(
    attendees: Sequence[Times], spans: Sequence[Span], zone: str
) -> Iterator[Field]:
    """Show when, within the new times, each colleague is busy, and whose times are unknown."""
    for one in attendees:
        overlaps = sorted(
            {
                (max(busy[0], span[0]), min(busy[1], span[1]))
                for busy in one.busy
                for span in spans
                if moments.overlap(busy, span)
            }
        )
        periods = [_period(overlap, zone) for overlap in overlaps[:MOST_CLASHES]]
        if len(overlaps) > MOST_CLASHES:
            periods.append("…")
        if periods:
            yield Field(CLASH, f"{one.name}: {_('busy')} ({', '.join(periods)})")
    if unknown := [one.name for one in attendees if not one.is_known]:
        yield Field(N_("Not known to be free"), ", ".join(unknown))


def _period(span: Span, zone: str) -> str:
    start, end = (datetime.datetime.fromtimestamp(edge, datetime.UTC) for edge in span)
    return moments.period(moments.written(start, zone), moments.written(end, zone))


def _time(label: str, time: str, zone: str) -> Field:
    return Field(label, f"{time} {zone or 'UTC'}" if "T" in time else time, format="time")
