"""Describes times, cron schedules and repeat rules in the reader's language."""

import contextlib
import datetime
import itertools
from collections.abc import Callable, Iterable, Sequence

from cronsim import CronSim, CronSimError

from tools.i18n import N_, _, language, ngettext
from tools.support import repeat_rules, times

MOST_TIMES = 6  # A schedule with more times a day is described as a pattern.
EACH_WEEK = (
    N_("Mondays"),
    N_("Tuesdays"),
    N_("Wednesdays"),
    N_("Thursdays"),
    N_("Fridays"),
    N_("Saturdays"),
    N_("Sundays"),
)
EVERY = {
    "MINUTELY": N_("every minute"),
    "HOURLY": N_("every hour"),
    "DAILY": N_("every day"),
    "WEEKLY": N_("every week"),
    "MONTHLY": N_("every month"),
    "YEARLY": N_("every year"),
}
MONTHS_END = {
    CronSim.LAST: N_("the last day of the month"),
    CronSim.LAST_WEEKDAY: N_("the last weekday of the month"),
}


def worded(value: str, format: str) -> str:
    """Describe a value in one of the formats of `tools.Field`. An invalid one is left as it is."""
    with contextlib.suppress(ValueError, OverflowError, CronSimError):
        if format == "time":
            return _time(value.strip())
        if format == "flag":
            return _("Yes") if value == "true" else _("No")
        if format == "rule":
            return _rule(repeat_rules.parts_of(value))
        if format == "cron" and len(value.split()) == 5:
            return _schedule(CronSim(value, datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC)))
    return value


def _time(value: str) -> str:
    written, _space, last = value.rpartition(" ")
    zone = (times.find_zone(last) or "") if written and last[0].isalpha() else ""
    written = (written if zone else value).upper()
    time = datetime.datetime.fromisoformat(written)
    if time.tzinfo and zone:
        time = time.astimezone(times.zone(zone))
    has_clock = len(written) > len("2001-01-01")
    clock = time.time().isoformat("seconds" if time.second else "minutes") if has_clock else ""
    day = f"{_weekday(time.weekday())}, {time.date()}"
    return " ".join(filter(None, [day, clock, zone or time.tzname()]))


def _rule(parts: dict[str, str]) -> str:
    """Describe an RRULE, such as "every 2 weeks, Tuesdays"."""

    def numbers(name: str) -> list[int]:
        return [int(one) for one in parts[name].split(",")] if name in parts else []

    words = [_every(parts["FREQ"], int(parts.get("INTERVAL", 1)))]
    if "BYDAY" in parts:
        words.append(_listed([_rule_day(day) for day in parts["BYDAY"].split(",")]))
    for name, phrase in (
        ("BYMONTHDAY", _("day of the month: {which}")),
        ("BYYEARDAY", _("day of the year: {which}")),
        ("BYWEEKNO", _("week of the year: {which}")),
        ("BYHOUR", _("hour: {which}")),
        ("BYMINUTE", _("minute: {which}")),
        ("BYSETPOS", _("of those only: {which}")),
    ):
        if name in parts:
            words.append(phrase.format(which=_listed([_place(one) for one in numbers(name)])))
    if "COUNT" in parts:
        words.append(ngettext("{count} time in all", "{count} times in all", int(parts["COUNT"])))
    if "UNTIL" in parts:
        words.append(_("until {date}", date=datetime.date.fromisoformat(parts["UNTIL"][:8])))
    whole = ", ".join(words)
    if months := numbers("BYMONTH"):
        return _("{schedule}, only in {months}", schedule=whole, months=_ranges(months, _month))
    return whole


def _every(frequency: str, count: int) -> str:
    if count == 1:
        return _(EVERY[frequency])
    return {
        "MINUTELY": ngettext("once in {count} minute", "once in {count} minutes", count),
        "HOURLY": ngettext("once in {count} hour", "once in {count} hours", count),
        "DAILY": ngettext("every {count} day", "every {count} days", count),
        "WEEKLY": ngettext("every {count} week", "every {count} weeks", count),
        "MONTHLY": ngettext("every {count} month", "every {count} months", count),
        "YEARLY": ngettext("every {count} year", "every {count} years", count),
    }[frequency]


def _rule_day(written: str) -> str:
    """Describe one day of a BYDAY, such as TU or -1FR."""
    day = repeat_rules.WEEKDAYS.index(written[-2:])
    return f"{_weekday(day)} ({_place(int(written[:-2]))})" if written[:-2] else _(EACH_WEEK[day])


def _place(number: int) -> str:
    if number == -1:
        return _("the last")
    return str(number) if number >= 0 else _("no. {number} from the end", number=-number)


def _schedule(cron: CronSim) -> str:
    """Describe a schedule from the scheduler's own parse of it, so that the two cannot differ."""
    words = _("{days} {times}", days=_days(cron), times=_times(cron))
    if len(cron.months) < 12:
        words = _(
            "{schedule}, only in {months}", schedule=words, months=_ranges(cron.months, _month)
        )
    return words[0].upper() + words[1:]


def _times(cron: CronSim) -> str:
    hours = sorted(cron.hours)
    minutes = sorted(cron.minutes)
    skips_hours = len(minutes) == 1 and len(_runs(hours)) > 1
    if len(hours) * len(minutes) <= MOST_TIMES or skips_hours:
        return _("at {times}", times=_listed([f"{h:02}:{m:02}" for h in hours for m in minutes]))
    step = 60 // len(minutes)
    if minutes == [0]:
        often = _("every hour")
    elif len(minutes) == 60:
        often = _("every minute")
    elif step * len(minutes) == 60 and minutes == list(range(0, 60, step)):
        often = _("every {minutes} min", minutes=step)
    else:
        often = _("every hour at minute {minutes}", minutes=_ranges(minutes, str))
    if len(hours) == 24:
        return often
    spells = (
        dict.fromkeys([f"{run[0]:02}:{minutes[0]:02}", f"{run[-1]:02}:{minutes[-1]:02}"])
        for run in _runs(hours)
    )
    return f"{often} ({_listed(['–'.join(ends) for ends in spells])})"


def _days(cron: CronSim) -> str:
    of_month = _days_of_month(cron)
    of_week = _days_of_week(cron)
    if of_month and of_week:
        both = (
            _("{dates}, but only {weekdays},")
            if cron.day_and
            else _("{dates}, and also {weekdays},")
        )
        return both.format(dates=of_month, weekdays=of_week)
    # If a day need match only one of the fields, and one matches all days, every day matches.
    return (cron.day_and and (of_month or of_week)) or _("every day")


def _days_of_month(cron: CronSim) -> str:
    """Describe the days of the month, or return "" if all of them match."""
    dates = [day for day in cron.days if day not in MONTHS_END]
    if len(dates) == 31:
        return ""
    numbered = [_("day {days} of the month", days=_ranges(dates, str))] if dates else []
    return _listed(numbered + [_(words) for day, words in MONTHS_END.items() if day in cron.days])


def _days_of_week(cron: CronSim) -> str:
    """Describe the weekdays, or return "" if all of them match.

    Cron counts them from Sunday, and Python from Monday.
    """
    weekly = {(day - 1) % 7 for day in cron.weekdays if isinstance(day, int)}
    if len(weekly) == 7:
        return ""
    named = [_ranges(weekly, _weekday, alone=lambda day: _(EACH_WEEK[day]))] if weekly else []
    for day, nth in sorted(day for day in cron.weekdays if isinstance(day, tuple)):
        last = nth == CronSim.LAST
        words = _("the last {day} of the month") if last else _("{day} no. {number} of the month")
        named.append(words.format(day=_weekday((day - 1) % 7), number=nth))
    return _listed(named)


def _runs(numbers: Iterable[int]) -> list[list[int]]:
    """Group numbers into runs of consecutive ones."""
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return [[number for _place, number in run] for _offset, run in runs]


def _ranges(
    numbers: Iterable[int], name: Callable[[int], str], alone: Callable[[int], str] | None = None
) -> str:
    """List numbers by name, shortening three or more in a row to a range such as Monday–Friday."""
    named: list[str] = []
    for run in _runs(numbers):
        named += [f"{name(run[0])}–{name(run[-1])}"] if len(run) > 2 else map(alone or name, run)
    return _listed(named)


def _locale() -> str:
    return language.get().replace("-", "_")


def _listed(items: Sequence[str]) -> str:
    from babel.lists import format_list

    return format_list(items, locale=_locale())


def _weekday(number: int) -> str:
    from babel.dates import get_day_names

    return str(get_day_names("wide", "stand-alone", _locale())[number])


def _month(number: int) -> str:
    from babel.dates import get_month_names

    return str(get_month_names("wide", "stand-alone", _locale())[number])
