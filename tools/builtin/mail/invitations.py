"""Says what, when and where the events in a mail's iCalendar parts are."""

from collections.abc import Sequence
from typing import Any

from tools.connections import moments
from tools.documents.mail import one_line
from tools.workers import time_budget

MOST_FILES, MOST_EVENTS = 5, 10
SECONDS = 1.5  # The processor time for one file.
UNREADABLE = "(It has a calendar entry that cannot be read.)"
KINDS = {
    "REQUEST": "Invitation",
    "CANCEL": "Cancelled event",
    "REPLY": "Answer to an invitation",
    "COUNTER": "Proposed change to an event",
}


def describe(mails: Sequence[Sequence[str]], zone: str) -> list[str]:
    """Describe each mail's iCalendar files in the asker's zone. Call this only in a worker."""
    from tools.connections.dav.ical import events

    def file(text: str) -> str:
        calendar = events.parse(text)
        kind = KINDS.get(str(calendar.get("METHOD", "")).upper(), "Event")
        parts = calendar.walk("VEVENT")
        shown = [_event(part, kind, zone) for part in parts[:MOST_EVENTS]]
        if len(parts) > MOST_EVENTS:
            shown.append(f"(It has {len(parts) - MOST_EVENTS} more events.)")
        return "\n".join(shown)

    def mail(texts: Sequence[str]) -> str:
        files = time_budget.each(file, texts[:MOST_FILES], SECONDS)
        # Google sends each invitation twice: as a part of the text, and as an attachment.
        return "\n".join(dict.fromkeys(UNREADABLE if one is None else one for one in files))

    return [mail(texts) for texts in mails]


def _event(part: Any, kind: str, zone: str) -> str:
    from tools.connections.dav.ical import events

    kind = KINDS["CANCEL"] if events.is_cancelled(part) else kind
    fields = {kind: str(part.get("SUMMARY", "")) or "(no title)"}
    if "DTSTART" in part:  # An answer or a cancellation may leave it out.
        event = events.described(part, False, zone, [])
        clock = (zone or "UTC") if "T" in event.start else "all day"
        start = part["DTSTART"]
        if "T" in event.start and not start.dt.tzinfo and (name := start.params.get("TZID")):
            clock = f'in the unknown time zone "{name}", so not converted'
        fields["When"] = f"{moments.period(event.start, event.end)} ({clock})"
    fields["Repeats"] = " ".join(rule.to_ical().decode() for rule in events.every(part, "RRULE"))
    if "RECURRENCE-ID" in part:
        fields["Only the occurrence of"] = moments.written(part["RECURRENCE-ID"].dt, zone)
    fields["Where"] = str(part.get("LOCATION", ""))
    if kind == KINDS["REPLY"]:
        fields["Answer"] = ", ".join(
            f"{events.address(one)} {one.params.get('PARTSTAT', '').lower()}"
            for one in events.every(part, "ATTENDEE")
        )
        fields["Comment"] = str(part.get("COMMENT", ""))
        fields["Note"] = "This needs no answer. The calendar may not show it."
    else:
        fields["Organizer"] = events.organizer(part)
    lines = (f"{name}: {one_line(value)}" for name, value in fields.items() if value)
    return "\n".join(line[: events.LONGEST_LINE] for line in lines)
