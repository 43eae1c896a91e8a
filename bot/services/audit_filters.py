"""Reads the filters of /audit and `sayso audit`: a month, a person, a tool, a request's number."""

import dataclasses
import datetime
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bot.approval.card_content import literal
from storage import Db, audit, people
from storage.people import Person
from tools.i18n import LANGUAGES, N_, _, speaking
from tools.support import times

MOST_WORDS = 20
UNKNOWN = N_("“{words}” is no month, person, tool or request that I know.")
AMBIGUOUS = N_("Several people are called “{words}”. Give one of these ids: {people}")
TWICE = N_("“{words}” is one filter too many. Give at most one month, one person and one tool.")
MONTHS_AGO = {N_("this month"): 0, N_("last month"): 1}
EVERYTHING = N_("all")
YEAR = r"(?P<year>(?:19|20)\d\d)"
MONTH_FORMS = (
    rf"{YEAR}(?:[-/.]| ?年 ?)(?P<month>\w+)",
    rf"(?P<month>\w+)[-/.]{YEAR}",
    rf"(?P<month>(?!\d+ )\w+)\.?(?: del?)? {YEAR}(?: г\.?| года)?",
    rf"{YEAR} (?P<month>(?!\d+$)\w+)",
    r"(?P<year>)(?P<month>(?!\d+$)\w+)\.?",  # A bare number means a request.
)


class Unclear(Exception):
    """The typed words are not a filter. The message is translated when it is shown."""

    def __init__(self, message: str, words: str, people: str = "") -> None:
        self._message = message
        self._values = {"words": words[:100], "people": people}

    def __str__(self) -> str:
        return _(self._message).format(**{k: literal(v) for k, v in self._values.items()})


@dataclass(frozen=True)
class Filters:
    month: datetime.date | None = None  # Its first day.
    person: Person | None = None
    tool: str | None = None
    request: int | None = None
    everything: bool | None = None

    def selection(self, zone: str) -> audit.Selection:
        """Return the rows to select. A month begins and ends by the clock of this zone."""
        period = None
        if self.month:
            start = datetime.datetime.combine(self.month, datetime.time(), times.zone(zone))
            end = (start + datetime.timedelta(days=31)).replace(day=1)
            period = start.timestamp(), end.timestamp()
        return audit.Selection(period, self.person, self.tool, self.request)


def read(
    db: Db, text: str, zone: str, tools: Iterable[str] = (), named: Mapping[str, str] | None = None
) -> Filters:
    """Parse filters that were typed in any order, or raise `Unclear`.

    `named` holds filters whose kind is already known, as from the command line's options.
    """
    words = [word for word in re.split(r"[\s,，]+", text) if word]
    if len(words) > MOST_WORDS:
        raise Unclear(UNKNOWN, text)
    if not words and not named:
        return Filters()
    reader = _Reader(db, zone, tools)
    filters = Filters()
    for kind, phrase in (named or {}).items():
        if not (more := reader.read_as(kind, phrase.strip())):
            raise Unclear(UNKNOWN, phrase)
        filters = _joined(filters, more, phrase)
    while words:
        for length in range(len(words), 0, -1):  # "May Chen" is a person, though "May" is a month.
            phrase = " ".join(words[:length])
            if more := reader.read(phrase):
                break
        else:
            raise Unclear(UNKNOWN, words[0])
        filters = _joined(filters, more, phrase)
        words = words[length:]
    return filters


def months_on_record(db: Db, zone: str) -> list[datetime.date]:
    """Return the first day of each month since the audit began, the newest first."""
    first, month = (
        datetime.datetime.fromtimestamp(at, times.zone(zone)).date().replace(day=1)
        for at in (audit.began_at(db) or db.now, db.now)
    )
    months = []
    while month >= first:
        months.append(month)
        month = (month - datetime.timedelta(days=1)).replace(day=1)
    return months


def month_in(text: str, today: datetime.date) -> datetime.date | None:
    """Parse a month in any of our languages into its first day. No year means the latest one."""
    text = text.casefold()
    first = today.replace(day=1)
    for words, ago in MONTHS_AGO.items():
        if text in _in_every_language(words):
            return (first - datetime.timedelta(days=ago)).replace(day=1)
    for form in MONTH_FORMS:
        if (found := re.fullmatch(form, text)) and (month := _months().get(found["month"])):
            latest_year = today.year - 1 if month > today.month else today.year
            return datetime.date(int(found["year"] or latest_year), month, 1)
    return None


class _Reader:
    """Knows the tools and the people that a filter may name."""

    def __init__(self, db: Db, zone: str, tools: Iterable[str]) -> None:
        self._db = db
        self._today = datetime.datetime.fromtimestamp(db.now, times.zone(zone)).date()
        self._tools = {name.casefold(): name for name in [*tools, *audit.tools(db)]}
        self._by_id: dict[str, Person] = {}
        self._by_name: dict[str, set[Person]] = defaultdict(set)
        self._by_word: dict[str, set[Person]] = defaultdict(set)
        for id, name in {*audit.names(db), *((p.id, p.name) for p in people.with_roles(db))}:
            person = people.get(db, id)
            person = dataclasses.replace(person, name=person.name or name)
            self._by_id |= {str(id): person, person.handle.casefold(): person}
            self._by_name[" ".join(name.casefold().split())].add(person)
            for word in name.casefold().split():
                self._by_word[word].add(person)

    def read(self, phrase: str) -> Filters | None:
        kinds = ("request", "tool", "month", "everything", "person")
        return next(filter(None, (self.read_as(kind, phrase) for kind in kinds)), None)

    def read_as(self, kind: str, phrase: str) -> Filters | None:
        folded = phrase.casefold()
        match kind:
            case "request" if found := re.fullmatch(r"#?(\d{1,15})[.:]?", folded):
                number = int(found[1])
                return Filters(request=number) if audit.has_request(self._db, number) else None
            case "tool" if folded in self._tools:
                return Filters(tool=self._tools[folded])
            case "month" if month := month_in(folded, self._today):
                return Filters(month=month)
            case "everything" if folded in _in_every_language(EVERYTHING):
                return Filters(everything=True)
            case "person" if person := self._person(phrase):
                return Filters(person=person)
        return None

    def _person(self, phrase: str) -> Person | None:
        key = phrase.casefold().removeprefix("@")
        if key in self._by_id:
            return self._by_id[key]
        found = {p.id: p for p in self._by_name.get(key) or self._by_word.get(key) or ()}
        if len(found) > 1:
            listed = sorted(f"@{person.handle} ({person.name})" for person in found.values())
            raise Unclear(AMBIGUOUS, phrase, ", ".join(listed))
        return next(iter(found.values()), None)


def _joined(filters: Filters, more: Filters, phrase: str) -> Filters:
    given = {kind: value for kind, value in vars(more).items() if value is not None}
    if any(getattr(filters, kind) is not None for kind in given):
        raise Unclear(TWICE, phrase)
    return dataclasses.replace(filters, **given)


@functools.cache
def _in_every_language(words: str) -> set[str]:
    found = set()
    for code in LANGUAGES:
        with speaking(code):
            found.add(_(words).casefold())
    return found


@functools.cache
def _months() -> dict[str, int]:
    """Map each way to write a month, in digits or by name, to its number."""
    from babel.dates import get_month_names

    months = {
        f"{n:0{width}}{end}": n for n in range(1, 13) for width in (1, 2) for end in ("", "月")
    }
    for code in LANGUAGES:
        for width in ("wide", "abbreviated"):
            for use in ("format", "stand-alone"):
                names = get_month_names(width, use, code.replace("-", "_"))
                months |= {name.casefold().rstrip("."): n for n, name in names.items()}
    return months
