"""Every calendar back end works out an event's new times, and its id, in the same way."""

import datetime

import pytest

from tools import ToolError
from tools.connections import ids, moments

ZONE = "Europe/Berlin"
FLOATING = (datetime.datetime(2031, 3, 3, 9), datetime.datetime(2031, 3, 3, 11))  # noqa: DTZ001
DAYS = (datetime.date(2031, 3, 3), datetime.date(2031, 3, 5))


@pytest.mark.parametrize(
    ("start", "end", "old", "expected"),
    [
        ("2031-03-04T09:00", "", None, ["2031-03-04T09:00", "2031-03-04T10:00"]),
        ("2031-03-30T01:00", "", FLOATING, ["2031-03-30T01:00", "2031-03-30T04:00"]),
        ("", "2031-03-03T12:00", FLOATING, ["2031-03-03T09:00", "2031-03-03T12:00"]),
        ("2031-03-10", "", DAYS, ["2031-03-10", "2031-03-12"]),
        ("2031-03-10", "", FLOATING, ["2031-03-10", "2031-03-11"]),
        ("2031-03-10", "2031-03-10", None, ["2031-03-10", "2031-03-11"]),
    ],
)
def test_what_is_left_out_stays(start, end, old, expected):
    edges = moments.read_edges(start, end, ZONE, old)
    assert [moments.written(edge, ZONE) for edge in edges] == expected


@pytest.mark.parametrize("end", ["2031-03-04", "2031-03-04T09:00"])
def test_an_end_that_does_not_fit_is_refused(end):
    with pytest.raises(ToolError, match="the start"):
        moments.read_edges("2031-03-04T09:00", end, ZONE, None)


def test_ids_never_change():
    assert ids.letters("abc", 4) == "eqwj"  # SHA-256 of "abc" begins with ba 78 16 bf.
