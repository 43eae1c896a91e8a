import pytest
from hypothesis import given
from hypothesis import strategies as st

from tools.builtin.reminder_times import runs_more_often
from tools.i18n import LANGUAGES, speaking
from tools.i18n.calendar_words import worded


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 16 * * 5", "Fridays at 16:00"),
        ("0 8 * * 0,7", "Sundays at 08:00"),
        ("30 8,17 * * mon-fri", "Monday–Friday at 08:30 and 17:30"),
        ("*/15 9-17 * * *", "Every day every 15 min (09:00–17:45)"),
        ("*/25 * * * *", "Every day every hour at minute 0, 25, and 50"),
        ("0 9 1 * 1", "Day 1 of the month, and also Mondays, at 09:00"),
        ("0 9 1-31 * 1", "Every day at 09:00"),
        ("0 9 1 * 0-6", "Every day at 09:00"),
        ("0 9 */20 * 1", "Day 1 and 21 of the month, but only Mondays, at 09:00"),
        ("0 9 L 1,6-8 *", "The last day of the month at 09:00, only in January and June–August"),
        ("0 9 * * 1#2,5L", "Monday no. 2 of the month and the last Friday of the month at 09:00"),
        ("0 0 9 * * *", "0 0 9 * * *"),
        ("0 9 30 2 *", "0 9 30 2 *"),
    ],
)
def test_a_schedule_reads_as_it_runs(cron, words):
    assert worded(cron, "cron") == words


@pytest.mark.parametrize(
    ("time", "words"),
    [
        ("2030-01-04", "Friday, 2030-01-04"),
        ("2030-01-04 16:00", "Friday, 2030-01-04 16:00"),
        ("2030-01-04T16:00:05+02:00", "Friday, 2030-01-04 16:00:05 UTC+02:00"),
        ("2030-01-04T23:30Z Europe/Berlin", "Saturday, 2030-01-05 00:30 Europe/Berlin"),
        ("2030-01-04T16:00 Nowhere", "2030-01-04T16:00 Nowhere"),
        ("in 5 minutes", "in 5 minutes"),
    ],
)
def test_a_time_has_its_weekday(time, words):
    assert worded(time, "time") == words


def test_the_weekday_is_in_the_readers_language():
    with speaking("ru"):
        assert worded("2030-01-04", "time") == "пятница, 2030-01-04"


FIELD = st.sampled_from(["*", "1", "2", "1-3", "*/2", "*/5", "1,5", "2/3", "L", "LW", "5L", "1#2"])


@given(st.lists(FIELD, min_size=5, max_size=5), st.sampled_from(list(LANGUAGES)))
def test_no_cron_is_left_half_worded(fields, language):
    with speaking(language):
        words = worded(cron := " ".join(fields), "cron")
    assert words == cron or not set(words) & set("*/#{")


@pytest.mark.parametrize(
    ("new", "old", "more"),
    [
        ("0 9 * * 1", "0 16 * * 5", False),
        ("0 9 1 * *", "0 9 L * *", False),
        ("0 9 * * 1", "0 9 * * *", False),
        ("0 9 * * 1,5", "0 9 * * 5", True),
        ("0 * 1 2 *", "0 9 * * 5", True),
        ("0 9 1 1 *", "", True),
    ],
)
def test_which_schedule_runs_more_often(new, old, more):
    assert runs_more_often(new, old) is more
