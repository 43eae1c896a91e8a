"""Finds the rows that hold totals, which a sum over the table would count twice."""

import math
import re
from collections.abc import Iterator, Sequence

from tools.builtin.files.columns import Column
from tools.builtin.files.grids import Row

LABEL = re.compile(
    r"\b(((grand|sub)[ -]?)?totals?|sum|(gesamt|zwischen)?(summe|ergebnis)|gesamt|suma"
    r"|итого?|всего)\b|[合总總小][计計]|汇总",
    re.IGNORECASE,
)


def find(rows: Sequence[Row], columns: Sequence[Column]) -> tuple[set[int], list[int]]:
    """The places of the totals, and of the rows that look like one but do not add up.

    A label alone proves nothing: Total may be a customer.
    """
    firsts = [str(next(cell for cell in row if cell != "")) for row in rows]
    labelled = {place for place, first in enumerate(firsts) if LABEL.search(first)}
    last = len(rows) - 1
    unlabelled = {last} if last > 1 and rows[last][0] == "" and _is_emptier(rows, last) else set()
    totals: set[int] = set()
    for column in columns if labelled or unlabelled else ():
        if column.kind in ("INTEGER", "REAL"):
            totals.update(_adding_up(rows, column.values(), labelled | unlabelled))
    plain = (place for place in labelled - totals if LABEL.fullmatch(firsts[place].rstrip(":：")))
    return totals, sorted(place for place in plain if _is_emptier(rows, place))


def _adding_up(
    rows: Sequence[Row], values: Sequence[float | None], candidates: set[int]
) -> Iterator[int]:
    """A total is the sum of all above it, or of its section; in the first row, of all below."""
    overall = section = 0.0
    start = count = 0  # A row may equal one other row by chance, so more evidence is needed.
    if 0 in candidates and len(values) > 2 and _equal(values[0], sum(filter(None, values[1:]))):
        start = 1
        yield 0
    for place, value in enumerate(values[start:], start):
        adds_up = place in candidates and (_equal(value, section) or _equal(value, overall))
        if adds_up and (count != 1 or _is_emptier(rows, place) or place == len(rows) - 1):
            section = count = 0
            yield place
        elif value:
            overall, section, count = overall + value, section + value, count + 1


def _equal(value: float | None, total: float) -> bool:
    return bool(value) and math.isclose(value or 0, total, abs_tol=0.011)


def _is_emptier(rows: Sequence[Row], place: int) -> bool:
    return rows[place].count("") > rows[place - 1].count("")
