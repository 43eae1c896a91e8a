"""Finds the gaps between events."""

import datetime
import math
import re
from collections.abc import Iterator, Sequence

from tools.connections import moments
from tools.connections.moments import Span
from tools.interface import ToolError
from tools.support import times

HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?[-–](\d\d?)(?::([0-5]\d))?")


def windows(span: Span, hours: str, zone: str) -> list[Span]:
    """List the part of each local day that is within both the span and the hours."""
    found = HOURS.fullmatch(hours.replace(" ", ""))
    numbers = [int(number) for number in found.groups("0")] if found else [0] * 4
    opens, closes = (datetime.timedelta(hours=h, minutes=m) for h, m in (numbers[:2], numbers[2:]))
    if not opens < closes <= moments.DAY:
        raise ToolError("Write hours like 9-17 or 08:30-12:00.")
    day = datetime.datetime.fromtimestamp(span[0], times.zone(zone))
    day = day.replace(hour=0, minute=0, second=0, microsecond=0)
    each = []
    while day.timestamp() < span[1]:
        each.append(
            (max(span[0], (day + opens).timestamp()), min(span[1], (day + closes).timestamp()))
        )
        day += moments.DAY
    return each


def gaps(within: Sequence[Span], busy: Sequence[Span], seconds: float) -> Iterator[Span]:
    """Yield the free stretches that last at least `seconds`. `within` must be sorted."""
    coming = sorted((span for span in busy if span[0] < span[1]), reverse=True)
    free_from = -math.inf
    for opens, closes in within:
        free_from = max(free_from, opens)
        while coming and coming[-1][0] < closes:
            start, end = coming.pop()
            if start - free_from >= seconds:
                yield free_from, start
            free_from = max(free_from, end)
        if closes - free_from >= seconds:
            yield free_from, closes


def outside(within: Sequence[Span], span: Span) -> list[Span]:
    """List the parts of the span that the sorted windows leave out."""
    open_ones = [window for window in within if window[0] < window[1]]
    return list(gaps([span], open_ones, 1))
