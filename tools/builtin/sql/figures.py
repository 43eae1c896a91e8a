"""Turns a query's rows into the labels and series of a chart."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from tools import Result, ToolError
from tools.builtin import chart
from tools.builtin.chart.design import MOST_POINTS, MOST_SERIES, Design, Figures
from tools.documents import query_rows

MOST_ROWS = MOST_POINTS * MOST_SERIES
LONGEST_LABEL = 200  # In characters. A chart shows fewer, so longer text need not travel.


class Charted(NamedTuple):
    """A query's usual result, with the figures to draw beside it."""

    result: Result
    labels: list[str]
    series: Figures

    async def drawn(self, design: Design) -> Result:
        """Have the chart drawn, and add it to the query's result."""
        picture = await chart.picture(design, self.labels, self.series)
        return dataclasses.replace(
            self.result,
            text=f"{self.result.text}\nThe chart shows every row that the query found.",
            files=[picture, *self.result.files],
        )


def of_rows(names: Sequence[str], found: query_rows.Rows, file_name: str) -> Charted:
    """Read the first column as labels, and each further column as a series.

    Three columns with text in the second are read as a label, a series' name and a value, which
    is what GROUP BY gives. Rows are never cut off here, since a chart of some would mislead.
    """
    kept = list(itertools.islice(found, MOST_ROWS + 1))
    if not kept:
        raise ToolError("The query found no rows, so there is nothing to draw.")
    if len(kept) > MOST_ROWS:
        raise ToolError(f"A chart cannot show over {MOST_ROWS} rows. Aggregate them in the query.")
    if len(names) < 2:
        raise ToolError("A chart needs a column of labels, and then at least one of numbers.")
    result = query_rows.present(names, kept, file_name)
    if len(names) == 3 and any(isinstance(row[1], str) for row in kept):
        return _pivoted(result, names, kept)
    series = [
        (name, [_number(row[column], name) for row in kept])
        for column, name in enumerate(names[1:], 1)
    ]
    return Charted(result, [_label(row[0]) for row in kept], series)


def _pivoted(result: Result, names: Sequence[str], kept: list[Sequence[Any]]) -> Charted:
    by_series: dict[str, dict[str, float | None]] = {}
    for label, name, value in kept:
        values = by_series.setdefault(_label(name), {})
        if _label(label) in values:
            raise ToolError(
                f"Several rows have {query_rows.literal([label, name])[:200]}. "
                f"Group by {names[0]} and {names[1]}."
            )
        values[_label(label)] = _number(value, names[2])
    if len(by_series) > MOST_SERIES:
        raise ToolError(
            f"Each text in {names[1]} would be a series, but a chart holds only {MOST_SERIES}."
        )
    labels = list(dict.fromkeys(_label(row[0]) for row in kept))
    series = [(name, [values.get(label) for label in labels]) for name, values in by_series.items()]
    return Charted(result, labels, series)


def _label(value: Any) -> str:
    if value is None:
        return "—"
    return query_rows.as_text(value)[:LONGEST_LABEL]


def _number(value: Any, column: str) -> float | None:
    """Text is refused even if it looks like a number, because 1.234 can mean two things."""
    if value is None:
        return None
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        return float(value)
    raise ToolError(
        f"The column {column} holds {query_rows.literal(value)[:100]}, which is not a number "
        "that can be drawn. Put the labels first, and convert or leave out other text."
    )
