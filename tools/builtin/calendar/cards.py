"""Lays out the card for a new, changed or deleted event."""

import datetime
import itertools
from collections.abc import Iterator, Sequence

from tools import Field
from tools.builtin.calendar.colleagues import Times
from tools.connections import moments
from tools.connections.calendar import DetailKind, Event, PlannedChange, Wish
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
    if event.unknown_zone:
        yield Field("", _("Its time zone is unknown, so these times may be hours off."))
    if not change.before:
        if event.notes:
            yield Field(N_("Description"), event.notes, block=True)
        if event.alarms:
            yield _alarm(event)
    if change.before and (after := change.after):
        if after.title != event.title:
            yield Field(N_("New title"), after.title)
        if (after.start, after.end) != (event.start, event.end):
            yield _time(N_("New start"), after.start, zone)
            yield _time(N_("New end"), after.end, zone)
        if after.location != event.location:
            yield Field(N_("New place"), after.location)
        if after.notes != event.notes:
            if event.notes:
                yield Field(N_("Description"), event.notes, block=True)
            yield Field(N_("New description"), after.notes, block=True)
        if after.alarms != event.alarms:
            yield _alarm(after)
    if change.before and event.occurrence:
        which = _("The whole series") if series else _("Only this occurrence")
        yield Field(N_("Applies to"), which)
    if change.rule:
        is_new_rule = change.before and change.rule != change.old_rule
        if is_new_rule and change.old_rule:
            yield Field(N_("Repeats"), change.old_rule)
        yield Field(N_("Will repeat") if is_new_rule else N_("Repeats"), change.rule)
        start = (change.after or event).span[0]
        for later in [one for one in change.coming if one.span[0] > start][:NEXT_DATES]:
            yield _time(N_("Then"), later.start, zone)
    yield Field(N_("Calendar"), change.calendar)


def _alarm(event: Event) -> Field:
    if not event.alarms:
        return Field("", _("It will have no alarm."))
    return Field(N_("Alarm, minutes before"), ", ".join(map(str, event.alarms)))


def answer_fields(change: PlannedChange, wish: Wish, sender: str) -> Iterator[Field]:
    """Show an answer, and who gets it. `sender` is the address that mailed the invitation."""
    words = {"accept": _("Accept"), "maybe": _("Maybe"), "decline": _("Decline")}
    yield Field(N_("Your answer"), words[str(wish.answer)])
    yield Field(N_("Organizer"), change.organizer)
    if wish.invitation and sender.lower() != change.organizer:
        yield Field(N_("Mailed by somebody else"), sender or "?")
    if change.untold:
        yield Field(N_("Cannot be notified"), ", ".join(change.untold))


def people_fields(change: PlannedChange, notify: bool = True) -> Iterator[Field]:
    """Show who is invited, uninvited and notified."""
    if not notify:
        yield Field("", _("Nobody is notified."))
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
    if change.after and (not change.before or change.before.notes != change.after.notes):
        shown.add((DetailKind.NOTES, change.after.notes))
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
