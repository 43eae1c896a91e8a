"""The gaps between events."""

import datetime

from hypothesis import given
from hypothesis import strategies as st

from tools.builtin.calendar import free_time
from tools.connections import moments

BERLIN = "Europe/Berlin"


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8))))
def test_the_gaps_are_exactly_what_no_event_covers(events):
    busy = [(start, start + length) for start, length in events]
    free = [t for gap in free_time.gaps([(2, 12), (15, 25)], busy, 1) for t in range(*gap)]
    assert free == [
        t for t in (*range(2, 12), *range(15, 25)) if not any(a <= t < b for a, b in busy)
    ]


def test_working_hours_follow_a_clock_change():
    days = free_time.windows(moments.read_span("2031-03-29", "2031-03-30", BERLIN), "9-17", BERLIN)
    assert [datetime.datetime.fromtimestamp(opens, datetime.UTC).hour for opens, _ in days] == [
        8,
        7,
    ]
