"""Parses a column of dates in mixed formats, with month names in any language."""

import datetime
import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = ("day first", "month first", "year first")
YEARS_AHEAD = 10  # A two-digit year further in the future belongs to the last century.
TIME = re.compile(
    r"[ T,]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+−])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?$",
    re.IGNORECASE,
)
SERIAL_EPOCH = datetime.datetime.fromisoformat("1899-12-30")  # Spreadsheets count days from here.
NUMERIC = re.compile(r"(\d{4}|\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?(?: ?[^\W\d]\.)?")
SUFFIXED = re.compile(r"(\d{4}|\d\d) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]?")
LONG_YEAR = re.compile(r"\d{4}")
ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th|er|º)\b")
WORD = re.compile(r"[^\s\d.,/'’-]+")


class Language(NamedTuple):
    """The words that a date may have in one language."""

    months: dict[str, int]
    others: set[str]  # Weekdays, and words such as the "de" of "5 de marzo".


def readings(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return each way in which all the texts can be read as dates.

    The key names the order, such as "day first". The value maps each text to its ISO form.
    """
    if not texts or not all(map(_may_be_date, texts[:20])):
        return {}
    try:
        parts = {text: _split(text) for text in texts}
    except ValueError:
        return {}
    days = list(dict.fromkeys(day for day, _time in parts.values()))
    found: dict[str, dict[str, str]] = {}
    for number, language in enumerate(_languages_of(days)):
        for order, iso in _plausible(days, language).items():
            same = next((found[other] for other in found if found[other] == iso), iso)
            found[f"{order} {number}" if number else order] = same
    spelled: dict[int, dict[str, str]] = {}  # Readings that agree share one dictionary.
    for iso in found.values():
        if id(iso) not in spelled:
            spelled[id(iso)] = {text: iso[day] + time for text, (day, time) in parts.items()}
    return {order: spelled[id(iso)] for order, iso in found.items()}


def is_date(text: str) -> bool:
    """Whether a text is a date in any order, written in digits or in English."""
    try:
        day = _split(text)[0]
    except ValueError:
        return False
    language = _language("en") if _words(day) and _needs_language(day) else None
    return any(_iso(day, order, language) for order in ORDERS)


def unsure_century(reading: dict[str, str]) -> str | None:
    """Find a text whose two-digit year may have been put in the wrong century."""
    now = _this_year()
    short = {int(iso[:4]): text for text, iso in reading.items() if iso[:4] not in text}
    earliest = min(short, default=now)
    latest = max(short, default=now)
    if earliest < now - 50:
        return short[latest if latest > now else earliest]
    return None


def offset(text: str) -> datetime.timedelta | None:
    """Return the offset from UTC that a date's time names, if it names one."""
    clock = TIME.search(text) if ":" in text else None
    if not clock or not (clock["utc"] or clock["sign"]):
        return None
    size = datetime.timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    return size if clock["sign"] == "+" else -size


def in_utc(iso: str, ahead: datetime.timedelta) -> str:
    """Convert a time in ISO form to UTC, given how far its clock is ahead of UTC."""
    return _spelled(datetime.datetime.fromisoformat(iso) - ahead)


def from_serial(days: float) -> str:
    """Return the ISO form of a spreadsheet's serial date, whose fraction is the time of day."""
    return _spelled(SERIAL_EPOCH + datetime.timedelta(seconds=round(days * 86_400)))


def _spelled(moment: datetime.datetime) -> str:
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _may_be_date(text: str) -> bool:
    return len(text) < 60 and bool(re.search(r"\d\D+\d\d|\d{4}\D|\D\d{4}", text))


def _split(text: str) -> tuple[str, str]:
    """Split a text into its unparsed date and its time in ISO form, which may be empty.

    An offset from UTC is left out. `offset` reads it.
    """
    if ":" not in text or not (clock := TIME.search(text)):
        return text, ""
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    time = datetime.time(hour, int(clock["minute"]), int(clock["second"] or 0), microsecond)
    return text[: clock.start()], f" {time}".removesuffix(" 00:00:00")


def _plausible(days: list[str], language: Language | None) -> dict[str, dict[str, str]]:
    """Return the orders that fit every date, each with the dates in ISO form.

    A two-digit year rarely comes first, so that order needs evidence from how the years spread.
    """
    if all(map(LONG_YEAR.match, days)):  # These read the same in every order.
        iso = _all_iso(days, YEAR_FIRST, language)
        return dict.fromkeys(ORDERS, iso) if iso else {}
    found = {order: iso for order in ORDERS if (iso := _all_iso(days, order, language))}
    usual = found.get(DAY_FIRST) or found.get(MONTH_FIRST)
    if usual and YEAR_FIRST in found and found[YEAR_FIRST] != usual:
        first, last = ({int(iso[:4]) for iso in r.values()} for r in (found[YEAR_FIRST], usual))
        if len(first) <= 2 and len(last) >= 8:
            return {YEAR_FIRST: found[YEAR_FIRST]}
        is_more_recent = max(last) < max(first) <= _this_year()
        if len(first) > len(last) or (len(first) == len(last) and not is_more_recent):
            del found[YEAR_FIRST]
    return found


def _all_iso(days: list[str], order: str, language: Language | None) -> dict[str, str]:
    """Map each date to its ISO form. The result is empty unless all of them fit."""
    iso = {}
    for day in days:
        if not (spelled := _iso(day, order, language)):
            return {}
        iso[day] = spelled
    return iso


def _iso(text: str, order: str, language: Language | None) -> str | None:
    """Return a date in ISO form, or None if it does not fit this order and language."""
    if found := SUFFIXED.fullmatch(text):
        return _valid_date(*found.groups())
    if found := NUMERIC.fullmatch(text):
        first, mark, second, third = found.groups()
        if len(first) == 4 or (order == YEAR_FIRST and len(first) == 2 and len(third) < 4):
            return _valid_date(first, second, third)
        if order == DAY_FIRST:
            return _valid_date(third, second, first)
        return _valid_date(third, first, second) if order == MONTH_FIRST and mark != "." else None
    if not language:
        return None
    words = _words(text)
    numbers = re.findall(r"\d+", text)
    months = [language.months[word] for word in words if word in language.months]
    if not months or not all(w in language.months or w in language.others for w in words):
        return None
    if len(numbers) == 1 and len(numbers[0]) == 4 and len(months) == 1:
        return f"{numbers[0]}-{months[0]:02}"
    if len(numbers) != 2 or len({w for w in words if w not in language.others}) > 1:
        return None
    day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return _valid_date(year, str(months[-1]), day)


def _valid_date(year: str, month: str, day: str) -> str | None:
    """Return the ISO date if it exists, expanding a two-digit year."""
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    full = int(year)
    if len(year) == 2:
        latest = _this_year() + YEARS_AHEAD
        full = latest - (latest - full) % 100
    try:
        return datetime.date(full, int(month), int(day)).isoformat()
    except ValueError:
        return None


def _this_year() -> int:
    return datetime.datetime.now(datetime.UTC).year


def _words(text: str) -> list[str]:
    return WORD.findall(ORDINAL.sub("", text.casefold()).replace("\u0307", ""))


def _needs_language(day: str) -> bool:
    return not (NUMERIC.fullmatch(day) or SUFFIXED.fullmatch(day))


def _languages_of(days: list[str]) -> Iterator[Language | None]:
    """Yield the languages in which the dates could be written, or None if they have no words.

    English wins if it knows every word. Languages that agree on the months are yielded only once.
    """
    worded = list(filter(_needs_language, days))
    if not worded:
        yield None
        return
    shape = r"\D*(?<!\d)((\d\d?\D+)?(19|20)\d\d|\d\d?\D+\d\d|\d{4}\D+\d\d?)\D*"
    if not all(re.fullmatch(shape, day) for day in worded):
        return
    words = {word for day in worded for word in _words(day)}

    def knows(language: Language) -> bool:
        return all(word in language.months or word in language.others for word in words)

    if knows(_language("en")):
        yield _language("en")
    # Some language has a month called Pro or Set, but "Pro 13 2020" is no date.
    elif len(words) < 40 and (len(words) > 1 or all(day[0].isdigit() for day in worded)):
        fitting = filter(knows, map(_language, _official_languages()))
        yield from {tuple(map(found.months.get, words)): found for found in fitting}.values()


def _official_languages() -> list[str]:
    from babel import core, localedata

    territories = core.get_global("territory_languages").values()
    codes = {
        code
        for languages in territories
        for code, facts in languages.items()
        if facts["official_status"] in ("official", "de_facto_official")
    }
    return sorted(filter(localedata.exists, codes))


@functools.cache
def _language(code: str) -> Language:
    """Collect a language's month names and other date words from Babel."""
    import babel

    locale = babel.Locale.parse(code)
    meanings: dict[str, set[int]] = {}
    others = {"of"}
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            for number, name in locale.months[context][width].items():
                *before, word = _words(name) or [""]
                others.update(before)
                # Accept any abbreviation of three letters or more.
                for length in range(min(3, len(word)), len(word) + 1):
                    meanings.setdefault(word[:length], set()).add(number)
            others.update(_words(" ".join(locale.days[context][width].values())))
    for pattern in locale.date_formats.values():
        others.update(_words(re.sub(r"%\(\w+\)s", " ", pattern.format)))
    months = {word: min(numbers) for word, numbers in meanings.items() if len(numbers) == 1}
    return Language(months, others)
