"""The plain data that passes between the CalDAV back end and the worker that edits iCalendar."""

from collections.abc import Sequence
from typing import NamedTuple

from tools.connections.calendar import Event


class FileWish(NamedTuple):
    """A `Wish` as it applies to one file. Waiting requests store its fields by name."""

    zone: str
    occurrence: str = ""  # The key of the occurrence that is meant. See `events.key`.
    title: str = ""
    start: str = ""
    end: str = ""
    location: str = ""
    repeat: str = ""
    attendees: Sequence[str] = ()
    uninvite: Sequence[str] = ()
    series: bool = False
    delete: bool = False
    sees_private: bool = False
    # If Sayso itself has changed the file since the card, the seconds by which it moved the series.
    moved_since: float | None = None
    description: str = ""
    alarm_minutes: int | None = None
    notify: bool = True
    answer: str | None = None
    mailed: str = ""  # The text of the `Invitation` that is answered.


class Owner(NamedTuple):
    """The mail addresses of the calendar's owner, in lower case."""

    addresses: Sequence[str]  # The first is the organizer of new events.
    scheduled: Sequence[str]  # For these organizers, the server mails the attendees itself.


class Letter(NamedTuple):
    """An invitation, update, cancellation or answer that Sayso mails, as the server will not."""

    to: list[str]
    method: str  # REQUEST, CANCEL or REPLY.
    text: str  # An iCalendar object.


class SentProperty(NamedTuple):
    """An iCalendar property that the attendees are sent, in readable form."""

    occurrence: str  # If it belongs to one occurrence only, that occurrence's usual start.
    name: str
    text: str
    content: bytes = b""  # The bytes of a file that is embedded in the event.


class Edit(NamedTuple):
    """All that follows from a wish. `PlannedChange` explains the fields that it shares."""

    text: str  # The file's new content. It is empty if the file is to be deleted.
    before: Event | None
    after: Event | None
    rule: str
    coming: list[Event]
    is_own: bool
    organizer: str
    invited: list[str]
    uninvited: list[str]
    told_by_server: list[str]
    letters: list[Letter]
    sent: list[SentProperty]  # All that is in the letters, and in what the server sends.
    old_version: str  # See `editor.version`.
    new_version: str
    moved_by: float  # If the whole series moves, by how many seconds on its own clock.
    old_rule: str = ""
