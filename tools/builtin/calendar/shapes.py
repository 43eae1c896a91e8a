"""The plain data that passes between the tools and the process that reads iCalendar."""

from collections.abc import Sequence
from typing import NamedTuple

Span = tuple[float, float]  # Unix times. The end is not part of it.
MOST_LISTED = 100


class Event(NamedTuple):
    """One occurrence, as the asker sees it."""

    occurrence: str  # Which one of its series. Empty if it does not repeat.
    title: str
    start: str  # By the asker's clock, or a date if it takes all day.
    end: str  # If it takes all day, its last day.
    span: Span
    busy: bool
    location: str
    notes: str
    attendees: list[str]
    is_private: bool = False  # Only the calendar's owner may learn more than its times.


class Wish(NamedTuple):
    """What the model asked for. Whatever is empty stays as it is."""

    zone: str
    occurrence: str = ""
    title: str = ""
    start: str = ""
    end: str = ""
    location: str = ""
    repeat: str = ""
    attendees: Sequence[str] = ()
    uninvite: Sequence[str] = ()
    series: bool = False
    delete: bool = False
    sees_private: bool = False  # The asker may read private events here.
    # If Sayso has changed the file since the card: how many seconds it moved the series by.
    moved_since: float | None = None


class Owner(NamedTuple):
    """The account's mail addresses, in lower case."""

    addresses: Sequence[str]  # The first organizes new events.
    scheduled: Sequence[str]  # For these organizers, the server mails the attendees itself.


class Letter(NamedTuple):
    """An invitation, update or cancellation that the server will not send."""

    to: list[str]
    method: str  # REQUEST or CANCEL.
    text: str


class Detail(NamedTuple):
    """One thing that the attendees are sent."""

    occurrence: str  # The usual start of the one occurrence that it belongs to, if it does.
    name: str  # The iCalendar property's.
    text: str
    content: bytes = b""  # Of a file that is embedded in the event.


class Edit(NamedTuple):
    """All that follows from a wish."""

    text: str  # The file's new content. Empty if it is to be deleted.
    before: Event | None
    after: Event | None
    rule: str  # How it repeats, if the whole series is meant.
    coming: list[Event]  # The first occurrences at the new time.
    is_own: bool  # The account organizes it.
    organizer: str
    invited: list[str]
    uninvited: list[str]
    told_by_server: list[str]
    letters: list[Letter]
    details: list[Detail]  # All that is in the letters, and in what the server sends.
    old_version: str  # See `editing.version`.
    new_version: str
    moved_by: float  # Seconds by the series' own clock, if all of it moves.
