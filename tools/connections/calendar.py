"""The `Calendar` protocol, and the types that pass between the calendar tools and a back end.

A change takes two steps. `Calendar.plan` turns a wish into a `PlannedChange`, from which the tools
make the card. After the yes, `Calendar.apply` makes exactly that change, perhaps in another
process. tests/connections/test_calendar_contract.py holds every back end to this.
"""

import enum
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from tools.connections.moments import Span
from tools.interface import File
from tools.support.text import fold

MOST_LISTED = 100  # An agenda's later events may come without their notes and attendees.
COMING_DAYS = 90  # How far a series is followed for its card.

# Every back end refuses with these words.
NO_SUCH_EVENT = "No event has that id. Use list_events."
PRIVATE = "That is private, in whole or in part. Only an admin, in a private chat, can change it."
MUST_BE_HEARD = (
    "Attendees must hear of a new time, place, rule or list of guests. Leave out notify=false."
)
CANNOT_KEEP_QUIET = (
    "This calendar's service mails the attendees itself, and cannot be kept from it. "
    "Ask the user whether they may be told, and then leave out notify=false."
)
NO_INVITATION = "That is no invitation to the user: nobody else organizes it."
NOT_OWN_CALENDAR = "That is in somebody else's calendar, so it is not the user's to answer."
OTHER_ORGANIZER = (
    "The calendar has this event from another organizer, so the mail may be forged. "
    "Nothing was done. Tell the user."
)
SUPERSEDED = (
    "The calendar has another version of this event than the mail. "
    "Find it with list_events, and answer it by that id."
)
ANSWERED_ALREADY = "The user has given that answer already."

NO_ALARM = -1  # As `Wish.alarm_minutes`, this removes an event's alarms.

Answer = Literal["accept", "maybe", "decline"]
UNANSWERED = "none yet"


class CalendarInfo(NamedTuple):
    """One of a connection's calendars."""

    id: str
    name: str
    writable: bool


class Event(NamedTuple):
    """A single event, or one occurrence of a series, in the asker's time zone.

    Waiting requests hold a digest of the fields up to `is_private`, so add new ones at the end.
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
    organizer: str = ""  # An address. It may be empty if nobody is invited.
    answer: str = ""  # If somebody else organizes it: the owner's `Answer`, or `UNANSWERED`.
    answers: Sequence[tuple[str, str]] = ()  # Each other attendee who has answered, and how.
    names: Sequence[str] = ()  # The names that it gives for its organizer and attendees.
    alarms: Sequence[int] = ()  # How many minutes before the start each alarm rings.


class Search(NamedTuple):
    """Which events an agenda is to hold. A condition that is left empty holds for all."""

    text: str = ""  # Each word must be in the title, the place or the notes.
    attendee: str = (
        ""  # An attendee or the organizer: a whole address, or words of a name or address.
    )
    sees_private: bool = False  # Without this, a private event meets no condition.

    def matches(self, event: Event) -> bool:
        if not (self.text or self.attendee):
            return True
        if event.is_private and not self.sees_private:
            return False
        words = [event.title, event.location, event.notes]
        people = [event.organizer, *event.attendees, *event.names]
        if re.fullmatch(r"\S+@\S+\.\S+", self.attendee):
            return _has_words(words, self.text) and self.attendee.lower() in people
        return _has_words(words, self.text) and _has_words(people, self.attendee)


EVERYTHING = Search()


def _has_words(texts: Sequence[str], wanted: str) -> bool:
    """Whether the texts hold each wanted word, whatever its case and accents."""

    def plain(text: str) -> list[str]:
        return [fold(word) or word for word in text.split()]

    whole = " ".join(plain(" ".join(texts))) if wanted else ""
    return all(word in whole for word in plain(wanted))


def must_be_heard(before: Event, after: Event) -> bool:
    """Whether attendees could come at the wrong time or place if they missed this change."""
    return (before.span, before.location) != (after.span, after.location)


class Invitation(NamedTuple):
    """An invitation that came by mail. A stranger may have written all of it."""

    text: str  # Its iCalendar object.
    uid: str
    event: (
        Event  # The event, or its series' first occurrence, or the one occurrence that it is for.
    )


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
    description: str = ""
    alarm_minutes: int | None = None  # It replaces the event's alarms. See `NO_ALARM`.
    # A rule in the model's notation, such as FREQ=WEEKLY;BYDAY=MO. For a series, set `series` too.
    repeat: str = ""
    attendees: Sequence[str] = ()  # These are invited in addition.
    uninvite: Sequence[str] = ()
    series: bool = False  # The whole series is meant, and not only this occurrence.
    delete: bool = False
    # If this is false, the change tells nobody, or else is refused with `MUST_BE_HEARD` or
    # `CANNOT_KEEP_QUIET`.
    notify: bool = True
    # An answer goes to the organizer of `event_id` or of `invitation`, and is the only change.
    answer: Answer | None = None
    # It changes a stored event only if it has the same organizer, and is no older version.
    invitation: Invitation | None = None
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
    old_rule: str = ""  # How it repeated before.
    # If it gets a new time or rule, or is answered: its occurrences within `COMING_DAYS`.
    coming: Sequence[Event] = ()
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
    state: Any  # A JSON object for `Calendar.apply`, which ignores any key that the caller adds.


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

    async def agenda(self, span: Span, zone: str, search: Search = EVERYTHING) -> Agenda:
        """List the matching events that overlap the span, each series as its occurrences.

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
