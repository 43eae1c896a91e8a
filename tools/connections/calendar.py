"""The `Calendar` protocol, and the types that pass between the calendar tools and a back end.

A change takes two steps. `Calendar.plan` turns a wish into a `PlannedChange`, from which the tools
make the card. After the yes, `Calendar.apply` makes exactly that change, perhaps in another
process. tests/connections/test_calendar_contract.py holds every back end to this.
"""

import enum
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tools.connections.moments import Span
from tools.interface import File

MOST_LISTED = 100  # An agenda's later events may come without their notes and attendees.
COMING_DAYS = 90  # How far a series is followed for its card.

# Every back end refuses with these words.
NO_SUCH_EVENT = "No event has that id. Use list_events."
PRIVATE = "That is private, in whole or in part. Only an admin, in a private chat, can change it."


class CalendarInfo(NamedTuple):
    """One of a connection's calendars."""

    id: str
    name: str
    writable: bool


class Event(NamedTuple):
    """A single event, or one occurrence of a series, in the asker's time zone.

    Waiting requests hold a digest of these fields, so adding or moving one makes them lapse.
    """

    occurrence: str  # An opaque key within its series. It is empty if the event does not repeat.
    title: str
    start: str  # A local time such as 2027-01-31T08:00, or a date if it takes all day.
    end: str  # If it takes all day, this is its last day.
    span: Span
    busy: bool  # This is false if it is marked as free, declined, or in somebody else's calendar.
    location: str
    notes: str
    attendees: list[str]
    is_private: bool = False  # Only the calendar's owner may learn more than its times.
    # The name of its zone, if nobody knows that zone. Its times are then as they were written.
    unknown_zone: str = ""


class Entry(NamedTuple):
    """An event in an agenda.

    The model sees its id, so an id is short, and looks like no address or account number. It stays
    valid after a restart, and after the event is changed.
    """

    id: str
    series_id: str  # All occurrences of a series share it. A single event has one of its own.
    calendar: str  # The calendar's name.
    event: Event


class Agenda(NamedTuple):
    """The events of all calendars within a span."""

    entries: list[Entry]  # They are sorted by their start.
    missing: list[str]  # Sentences for the model that say what could not be read.


class BusyTimes(NamedTuple):
    """When somebody is busy, but not with what."""

    spans: list[Span]  # They are sorted by their start, and may overlap.
    missing: list[str]  # As in `Agenda`. These may name a calendar, so they are not for colleagues.


@dataclass(frozen=True, kw_only=True)
class Wish:
    """A change as the model asked for it. A field that is left empty changes nothing."""

    zone: str  # The asker's time zone.
    event_id: str = ""  # The event to change or delete. It is empty for a new event.
    calendar_id: str = ""  # The calendar that a new event goes into.
    title: str = ""
    start: str = ""  # `moments.read` reads this and `end`.
    end: str = ""
    location: str = ""
    repeat: str = ""  # A rule in the model's notation, such as FREQ=WEEKLY;BYDAY=MO.
    attendees: Sequence[str] = ()  # These are invited in addition.
    uninvite: Sequence[str] = ()
    series: bool = False  # The whole series is meant, and not only this occurrence.
    delete: bool = False
    # Without this, a wish that would change or show a private event is refused with `PRIVATE`.
    # That refusal comes first, since another one could give the event's content away.
    sees_private: bool = False


class DetailKind(enum.Enum):
    TITLE = enum.auto()
    LOCATION = enum.auto()
    NOTES = enum.auto()
    TIME = enum.auto()  # Its text is written by `moments.period`.
    RULE = enum.auto()
    EXTRA_DATE = enum.auto()
    SKIPPED_DATE = enum.auto()
    ORGANIZER = enum.auto()
    ATTENDEE = enum.auto()
    OTHER = enum.auto()


class Detail(NamedTuple):
    """One piece of information that the attendees will be sent."""

    kind: DetailKind
    text: str
    name: str = ""  # What the service calls a detail of the kind `OTHER`.
    occurrence: str = ""  # If it belongs to one occurrence only, that occurrence's usual start.
    file: File | None = None  # An attachment that goes with it.


@dataclass(frozen=True, kw_only=True)
class PlannedChange:
    """Everything that will happen if a wish is approved."""

    calendar: str  # The calendar's name.
    series_id: str  # See `Entry.series_id`. It is empty for a new event.
    before: Event | None  # This is None for a new event.
    after: Event | None  # This is None for a deletion.
    rule: str = ""  # How it repeats, if the whole series is meant. See `Wish.repeat`.
    coming: Sequence[Event] = ()  # If it gets a new time: its occurrences within `COMING_DAYS`.
    is_own: bool = True  # The connection's owner organizes it.
    in_own_calendar: bool = True  # This is false in a calendar that somebody else shares.
    organizer: str = ""
    invited: Sequence[str] = ()
    uninvited: Sequence[str] = ()
    # Everybody who may get a message, from the service or from Sayso. A service that sends its
    # own may skip attendees for whom only the list of guests has changed.
    told: Sequence[str] = ()
    untold: Sequence[str] = ()  # Attendees who ought to get a message, but cannot be sent one.
    details: Sequence[Detail] = ()  # All that those messages hold, grouped by occurrence.
    state: Any  # JSON for `Calendar.apply`. Only the back end reads it.


class AppliedChange(NamedTuple):
    """What came of telling the attendees, once the calendar has been changed."""

    has_told: bool  # The change had somebody to tell.
    failures: list[str]  # The addresses that may not have been told, with the reason if known.


class Calendar(Protocol):
    """The calendars of one connection. Every method raises `ToolError` if it fails."""

    @property
    def identity(self) -> Mapping[str, str]:
        """The server and sender that a yes is given for. It holds no password."""

    async def calendars(self) -> list[CalendarInfo]:
        """List the calendars, the main one first. There is at least one."""

    async def agenda(self, span: Span, zone: str) -> Agenda:
        """List the events that overlap the span, with each series expanded into occurrences.

        Private events come in full, and the caller hides them. Cancelled ones are left out.
        """

    async def busy_times(self, span: Span, zone: str) -> BusyTimes:
        """List the owner's own busy times. All-day events are whole days in `zone`."""

    async def plan(self, wish: Wish) -> PlannedChange:
        """Work out what a wish would do, without any effect. Refuse what the service cannot do."""

    async def apply(
        self, state: Any, point_of_no_return: Callable[[], Awaitable[None]]
    ) -> AppliedChange:
        """Make the change that has this `PlannedChange.state`, and tell its attendees.

        If the event has changed so that the plan is no longer true, this refuses and does nothing.
        It awaits `point_of_no_return` before its first effect, and raises `OutcomeUnknown` if it
        cannot tell whether the calendar was changed.
        """
