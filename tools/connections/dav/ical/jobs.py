"""The functions that a worker runs. They import the iCalendar libraries only there.

A worker gets its arguments as plain lists, so records are built again from their fields.
"""

from collections.abc import Sequence
from typing import Any

from tools.connections.calendar import Event, Invitation, Search
from tools.connections.dav.ical.records import Edit, FileWish, Owner
from tools.connections.moments import DAY, Span

SAMPLE = """BEGIN:VCALENDAR
BEGIN:VEVENT
DTSTART;TZID=Europe/Paris:19700101T120000
RRULE:FREQ=DAILY
END:VEVENT
END:VCALENDAR"""


def warm_up() -> None:
    """Import the libraries, and what they load only when they first meet a zone and a rule."""
    from tools.connections.dav.ical import editor, events  # noqa: F401

    events.within(events.parse(SAMPLE).walk("VEVENT"), (0, DAY.total_seconds()), "UTC", [])


def expand(
    texts: list[str], span: Span, zone: str, own: Sequence[str], search: Sequence[Any] = ()
) -> list[list[Event] | None]:
    from tools.connections.dav.ical import events

    return events.expand(texts, span, zone, own, Search(*search))


def edit(text: str, wish: Sequence[Any], owner: Sequence[Any]) -> Edit:
    from tools.connections.dav.ical import answers, editor

    wished = FileWish(*wish)
    return (answers.answer if wished.answer else editor.edit)(text, wished, Owner(*owner))


def invitation(texts: list[str], zone: str) -> Invitation:
    from tools.connections.dav.ical import answers

    return answers.invitation_in(texts, zone)


def have_uid(texts: list[str], uid: str) -> list[bool]:
    from tools.connections.dav.ical import answers

    return [answers.has_uid(text, uid) for text in texts]


def version(text: str) -> str:
    from tools.connections.dav.ical import editor, lines

    return editor.version(lines.load(text).walk("VEVENT"))


def deliveries(text: str) -> dict[str, bool]:
    from tools.connections.dav.ical import lines, scheduling

    return scheduling.deliveries(lines.load(text).walk("VEVENT"))
