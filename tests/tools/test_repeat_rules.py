"""Repeat rules give the right local times, and bad ones are refused."""

import datetime
import itertools
import random

import pytest
from dateutil.rrule import rrulestr

from tools.i18n.calendar_words import worded
from tools.support import repeat_rules, times

ZONE = "Europe/Berlin"
START = datetime.datetime(2027, 3, 16, 8, tzinfo=times.zone(ZONE))


def coming(rule, after=None):
    schedule = repeat_rules.schedule(rule, START.timestamp(), ZONE)
    found = repeat_rules.times_after(schedule, ZONE, after or START.timestamp() - 1)
    return list(itertools.islice(found, 3))


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        ("FREQ=WEEKLY;INTERVAL=2", ["03-16", "03-30", "04-13"]),
        ("rrule:freq=monthly;byday=-1fr;count=2", ["03-26", "04-30"]),
        ("FREQ=DAILY;UNTIL=20270317", ["03-16", "03-17"]),
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", []),
    ],
)
def test_a_rule_keeps_its_local_time(rule, days):
    assert [times.moment(due, ZONE)[5:16] for due in coming(rule)] == [f"{d} 08:00" for d in days]


def test_skipping_past_periods_changes_no_time():
    chance = random.Random(1)
    for _ in range(40):
        days = ",".join(chance.sample(repeat_rules.WEEKDAYS, 2))
        frequency = chance.choice(["DAILY", "WEEKLY", "MONTHLY"])
        rule = f"FREQ={frequency};INTERVAL={chance.randint(1, 5)};BYDAY={days}"
        after = START + datetime.timedelta(hours=chance.randint(0, 20000))
        expected = rrulestr(rule, dtstart=START).xafter(after, 3)
        assert coming(rule, after.timestamp()) == [time.timestamp() for time in expected]


@pytest.mark.parametrize("rule", ["weekly", "FREQ=SECONDLY", "FREQ=DAILY;INTERVAL=0", "COUNT=2"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(ValueError, match=r"cannot be used|no FREQ"):
        repeat_rules.parts_of(rule)


def test_a_rule_is_put_in_words():
    assert worded("FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", "rule") == "every 2 weeks, Tuesdays"
