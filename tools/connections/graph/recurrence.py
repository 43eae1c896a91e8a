"""Converts between RRULEs and Graph's six recurrence patterns."""

import datetime
import re
from collections.abc import Iterator

from dateutil.rrule import rrulestr  # type: ignore[import-untyped]

from tools.connections.graph.client import Json
from tools.connections.moments import DAY
from tools.interface import ToolError

NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DAYS = {name[:2].upper(): name for name in NAMES}
INDEXES = {1: "first", 2: "second", 3: "third", 4: "fourth", -1: "last"}
# Within a month, Outlook counts one day of the week, or else days, working days or weekend days.
GROUPS = [NAMES, NAMES[:5], NAMES[5:]]
# Graph answers with every property of a pattern, but takes only those that its type needs.
NEEDED = {
    "daily": [],
    "weekly": ["daysOfWeek", "firstDayOfWeek"],
    "absoluteMonthly": ["dayOfMonth"],
    "relativeMonthly": ["daysOfWeek", "index"],
    "absoluteYearly": ["dayOfMonth", "month"],
    "relativeYearly": ["daysOfWeek", "index", "month"],
}
MOST_OCCURRENCES = 999
LONGEST_INTERVAL = 99
SHORTEST_MONTH = 28
WEEKDAY = "(MO|TU|WE|TH|FR|SA|SU)"
RULE = re.compile(
    r"FREQ=(DAILY|WEEKLY|MONTHLY|YEARLY)"
    rf"(;(INTERVAL|COUNT)=[1-9]\d{{0,3}}|;UNTIL=\d{{8}}(T\d{{6}}Z?)?|;WKST={WEEKDAY}"
    rf"|;BYDAY=(,?([-+]?\d\d?)?{WEEKDAY})+|;BY(MONTHDAY|MONTH|SETPOS)=[-+\d,]+)*",
    re.ASCII,
)
MALFORMED = "Write repeat like FREQ=WEEKLY;BYDAY=MO;COUNT=5, at most daily."
NO_PATTERN = (
    "Outlook cannot repeat an event like that. It repeats daily, weekly on given days, or on one "
    "day of a month or a year, such as the 15th, the second Tuesday or the last working day."
)
SHORT_MONTHS = (
    "Outlook cannot skip the months that lack that day: it would take their last day. "
    "For a month's last day, use BYMONTHDAY=-1."
)


def from_rule(rule: str, start: datetime.datetime) -> Json:
    """Make the recurrence that gives exactly the rule's days. `start` is in the series' zone."""
    text = rule.strip().upper().removeprefix("RRULE:")
    if not RULE.fullmatch(text) or ("COUNT" in text and "UNTIL" in text):
        raise ToolError(MALFORMED)
    parts = dict(part.split("=") for part in text.split(";"))
    try:
        recurrence = {"pattern": _pattern(parts, start), "range": _range(parts, start)}
    except (ValueError, KeyError, OverflowError):
        raise ToolError(MALFORMED) from None
    if next(days(recurrence), None) != start.date():
        raise ToolError(f"The start must be the rule's first occurrence, and {start:%a %F} is not.")
    return recurrence


def _pattern(parts: dict[str, str], start: datetime.date) -> Json:
    frequency, interval = parts["FREQ"], int(parts.get("INTERVAL", 1))
    given = {name for name in parts if name.startswith("BY")}
    if interval > LONGEST_INTERVAL:
        raise ToolError(f"Outlook takes an INTERVAL of at most {LONGEST_INTERVAL}.")
    if frequency == "DAILY" and not given:
        return {"type": "daily", "interval": interval}
    if frequency == "WEEKLY" or (frequency == "DAILY" and interval == 1):
        if given - {"BYDAY"}:
            raise ToolError(NO_PATTERN)
        return {
            "type": "weekly",
            "interval": interval,
            "daysOfWeek": _names(parts["BYDAY"]) if given else [NAMES[start.weekday()]],
            "firstDayOfWeek": DAYS[parts.get("WKST", "MO")],  # Graph's own default is Sunday.
        }
    if frequency == "DAILY" or any("," in parts[name] for name in given - {"BYDAY"}):
        raise ToolError(NO_PATTERN)
    pattern: Json = {"interval": interval}
    if frequency == "YEARLY":
        if given and "BYMONTH" not in given:
            raise ToolError(NO_PATTERN)
        given.discard("BYMONTH")
        pattern["month"] = int(parts.get("BYMONTH", start.month))
        if not 1 <= pattern["month"] <= 12:
            raise ToolError(MALFORMED)
    if given <= {"BYMONTHDAY"} and (day := int(parts.get("BYMONTHDAY", start.day))) > 0:
        try:
            datetime.date(2001, pattern.get("month", 2), day)  # That was no leap year.
        except ValueError:
            raise ToolError(SHORT_MONTHS) from None
        return pattern | {"type": f"absolute{frequency.title()}", "dayOfMonth": day}
    return pattern | {"type": f"relative{frequency.title()}"} | _place_in_month(parts, given)


def _place_in_month(parts: dict[str, str], given: set[str]) -> Json:
    """Read a day such as "the second Tuesday" or "the last working day"."""
    if given == {"BYMONTHDAY"} and parts["BYMONTHDAY"] == "-1":
        names, place = NAMES, -1
    elif given == {"BYDAY"} and (found := re.fullmatch(r"([-+]?\d+)(\D\D)", parts["BYDAY"])):
        names, place = [DAYS[found[2]]], int(found[1])
    elif given == {"BYDAY", "BYSETPOS"}:
        names, place = _names(parts["BYDAY"]), int(parts["BYSETPOS"])
    else:
        raise ToolError(NO_PATTERN)
    if place not in INDEXES or (len(names) > 1 and names not in GROUPS):
        raise ToolError(NO_PATTERN)
    return {"daysOfWeek": names, "index": INDEXES[place]}


def _names(codes: str) -> list[str]:
    if not (listed := set(codes.split(","))) <= set(DAYS):
        raise ToolError(NO_PATTERN)
    return [name for code, name in DAYS.items() if code in listed]


def _range(parts: dict[str, str], start: datetime.datetime) -> Json:
    begins = {"startDate": start.date().isoformat()}
    if "COUNT" in parts:
        if (count := int(parts["COUNT"])) > MOST_OCCURRENCES:
            raise ToolError(f"Outlook takes a COUNT of at most {MOST_OCCURRENCES}.")
        return {"type": "numbered", "numberOfOccurrences": count, **begins}
    if "UNTIL" not in parts:
        return {"type": "noEnd", **begins}
    until = datetime.datetime.fromisoformat(parts["UNTIL"])
    if until.tzinfo:
        until = until.astimezone(start.tzinfo)
    last = until.date()
    if "T" in parts["UNTIL"] and until.time() < start.time():
        last -= DAY  # Graph's range would include the whole of that day.
    if last < start.date():
        raise ToolError("UNTIL is before the start.")
    return {"type": "endDate", "endDate": last.isoformat(), **begins}


def to_rule(recurrence: Json) -> str:
    """Write a recurrence as an RRULE."""
    pattern, limits = recurrence["pattern"], recurrence["range"]
    needed = NEEDED[pattern["type"]]
    parts = {"FREQ": re.sub("absolute|relative", "", pattern["type"]).upper()}
    if pattern["interval"] > 1:
        parts["INTERVAL"] = pattern["interval"]
        if "firstDayOfWeek" in needed:
            parts["WKST"] = pattern["firstDayOfWeek"][:2].upper()
    if "month" in needed:
        parts["BYMONTH"] = pattern["month"]
    if "daysOfWeek" in needed:
        parts["BYDAY"] = ",".join(name[:2].upper() for name in pattern["daysOfWeek"])
    if "index" in needed:
        parts["BYSETPOS"] = str(next(n for n, word in INDEXES.items() if word == pattern["index"]))
    if "dayOfMonth" in needed:
        day = pattern["dayOfMonth"]  # In a month that lacks this day, Outlook takes the last one.
        parts["BYMONTHDAY"] = ",".join(map(str, range(min(day, SHORTEST_MONTH), day + 1)))
        if day > SHORTEST_MONTH:
            parts["BYSETPOS"] = "-1"
    if limits["type"] == "numbered":
        parts["COUNT"] = limits["numberOfOccurrences"]
    elif limits["type"] == "endDate":
        parts["UNTIL"] = limits["endDate"].replace("-", "")
    return ";".join(f"{name}={value}" for name, value in parts.items())


def days(recurrence: Json) -> Iterator[datetime.date]:
    """Yield the days of a series on its own clock. There may be no end to them."""
    first = datetime.datetime.fromisoformat(recurrence["range"]["startDate"])
    return (one.date() for one in rrulestr(to_rule(recurrence), dtstart=first))


def moved(recurrence: Json, old: datetime.date, new: datetime.date) -> Json:
    """Make the recurrence of a series whose first day moves from `old` to `new`."""
    kind, limits = recurrence["pattern"]["type"], recurrence["range"]
    pattern = {name: recurrence["pattern"][name] for name in ["type", "interval", *NEEDED[kind]]}
    if old != new and kind != "daily":
        stays_in_month = old.month == new.month and max(old.day, new.day) <= SHORTEST_MONTH
        if kind == "weekly" and len(pattern["daysOfWeek"]) == 1:
            pattern["daysOfWeek"] = [NAMES[new.weekday()]]
        elif pattern.get("dayOfMonth") == old.day and stays_in_month:
            pattern["dayOfMonth"] = new.day
        else:
            raise ToolError("This series' rule fixes its days. Give a new `repeat` too.")
    new_limits = {"type": limits["type"], "startDate": new.isoformat()}
    if limits["type"] == "numbered":
        new_limits["numberOfOccurrences"] = limits["numberOfOccurrences"]
    elif limits["type"] == "endDate":
        new_limits["endDate"] = str(datetime.date.fromisoformat(limits["endDate"]) + (new - old))
    return {"pattern": pattern, "range": new_limits}
