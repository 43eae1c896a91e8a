"""RRULEs become Graph's patterns with exactly the same days, or are refused."""

import collections
import datetime
import random
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr

from tests.doubles.graph.calendar import REQUIRED, days_of
from tools import ToolError
from tools.connections.graph import recurrence, zones

CODES = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
YEARS = datetime.timedelta(days=5 * 366)
TUESDAY = datetime.datetime(2031, 3, 4, 9, tzinfo=ZoneInfo("America/New_York"))


def random_rule(chance):
    frequency = chance.choice(["DAILY", "WEEKLY", "MONTHLY", "YEARLY"])
    some = ",".join(chance.choice([chance.sample(CODES, 2), CODES[:1], CODES[:5], CODES[5:]]))
    place = chance.choice([1, 2, 3, 4, -1, -2])
    choices = ["", f";BYDAY={some}"]
    if frequency in ("MONTHLY", "YEARLY"):
        choices += [f";BYDAY={place}{chance.choice(CODES)}", f";BYDAY={some};BYSETPOS={place}"]
        choices.append(f";BYMONTHDAY={chance.choice([1, 15, 28, 29, -1, -2])}")
    month = chance.random() < (0.8 if frequency == "YEARLY" else 0.1)
    rule = f"FREQ={frequency}{chance.choice(choices)}"
    rule += f";BYMONTH={chance.choice([1, 3, 4, 12])}" if month else ""
    return rule + chance.choice(["", "", ";INTERVAL=2", ";INTERVAL=2;WKST=SU"])


def test_an_accepted_rule_gives_the_same_days_in_outlook_and_when_written_back():
    chance, kinds = random.Random(27), collections.Counter()
    for _ in range(400):
        rule = random_rule(chance)
        near = TUESDAY + datetime.timedelta(days=chance.randrange(800))
        start = rrulestr(rule.replace(";INTERVAL=2", ""), dtstart=near)[0]
        until = start + datetime.timedelta(hours=chance.randrange(9000))
        ending = f";UNTIL={until.astimezone(datetime.UTC):%Y%m%dT%H%M%SZ}"
        rule += chance.choice(["", f";COUNT={chance.randint(1, 9)}", ending])
        try:
            made = recurrence.from_rule(rule, start)
        except ToolError as refusal:
            assert str(refusal).startswith("Outlook cannot"), rule
            continue
        kinds[made["pattern"]["type"]] += 1
        last = start + YEARS
        wanted = [one.date() for one in rrulestr(rule, dtstart=start).between(start, last, True)]
        assert days_of(made, last.date()) == wanted, rule
        assert [day for day, _ in zip(recurrence.days(made), wanted, strict=False)] == wanted, rule
    assert set(kinds) == set(REQUIRED)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ("FREQ=HOURLY", "at most daily"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20320101", "Write repeat like"),
        ("FREQ=DAILY;UNTIL=20319999", "Write repeat like"),
        ("FREQ=YEARLY;BYMONTH=13", "Write repeat like"),
        ("FREQ=DAILY;UNTIL=20300101", "before the start"),
        ("FREQ=DAILY;COUNT=1000", "at most 999"),
        ("FREQ=WEEKLY;BYDAY=MO", "first occurrence"),
        ("FREQ=MONTHLY;BYMONTHDAY=4,18", "cannot repeat"),
        ("FREQ=MONTHLY;BYDAY=1TU,3TU", "cannot repeat"),
        ("FREQ=MONTHLY;BYDAY=5TU", "cannot repeat"),
        ("FREQ=MONTHLY;BYMONTHDAY=31", "cannot skip"),
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29", "cannot skip"),
    ],
)
def test_a_rule_is_refused_with_its_reason(rule, reason):
    with pytest.raises(ToolError, match=reason):
        recurrence.from_rule(rule, TUESDAY)


def test_outlooks_31st_is_the_last_day_of_a_shorter_month():
    pattern = {"type": "absoluteMonthly", "interval": 1, "dayOfMonth": 31}
    limits = {"type": "numbered", "numberOfOccurrences": 4, "startDate": "2031-01-31"}
    days = recurrence.days({"pattern": pattern, "range": limits})
    assert [day.day for day in days] == [31, 28, 31, 30]


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        ("Europe/Berlin", "W. Europe Standard Time"),
        ("America/Phoenix", "US Mountain Standard Time"),
        ("Asia/Kathmandu", "Nepal Standard Time"),
        ("", "UTC"),
        ("Antarctica/Troll", None),
    ],
)
def test_a_zone_gets_the_windows_name_that_has_its_clocks(zone, name):
    assert zones.windows_name(zone, 2031) == name
