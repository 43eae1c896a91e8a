"""`make_chart`: figures as a picture."""

import string
from typing import Literal

from pydantic import BaseModel

from tools import File, ToolError, tool
from tools.i18n import N_
from tools.workers import worker

MOST_POINTS, MOST_SERIES = 2000, 10
LONGEST_LABEL, LONGEST_TITLE = 30, 500  # Characters.
TITLE_BREAKS = 3  # Any more line breaks in a title become spaces.


class Series(BaseModel, extra="forbid", allow_inf_nan=False):
    name: str
    values: list[float | None]


@tool(
    read_only=True,
    inside=True,
    guests=True,
    untrusted=False,
    timeout=90,
    status=N_("Drawing the chart…"),
)
async def make_chart(
    kind: Literal["bar", "line", "pie"], title: str, labels: list[str], series: list[Series]
) -> File:
    """Draw a chart. A series has one value for each label."""
    if not 0 < len(labels) <= MOST_POINTS or not 0 < len(series) <= MOST_SERIES:
        raise ToolError(f"Give 1 to {MOST_POINTS} labels and 1 to {MOST_SERIES} series.")
    series = _as_one(series, labels)
    for one in series:
        if len(one.values) != len(labels):
            raise ToolError(
                f"{one.name} has {len(one.values)} values for {len(labels)} labels. "
                "Call again with one value for each label in every series."
            )
    if kind == "pie" and (len(series) > 1 or any(v is None or v < 0 for v in series[0].values)):
        raise ToolError("A pie takes one series, with no value missing or below zero.")
    if kind == "pie" and not any(series[0].values):
        raise ToolError("A pie needs a value above zero.")
    figures = [(one.name, one.values) for one in series]
    png = await worker.run(f"{__name__}:draw", kind, title, labels, figures, seconds=60)
    return File("chart.png", png)


def _as_one(series: list[Series], labels: list[str]) -> list[Series]:
    """Small models give each label a series of its own, with its one value."""
    shapes = [(one.name.casefold(), len(one.values)) for one in series]
    if len(series) > 1 and shapes == [(label.casefold(), 1) for label in labels]:
        return [Series(name="", values=[one.values[0] for one in series])]
    return series


def warm_up() -> None:
    """Load the libraries, the fonts and the outlines of the commonest letters."""
    draw("bar", string.ascii_letters + string.digits, ["a"], [("a", [1.0])])


def draw(
    kind: str, title: str, labels: list[str], series: list[tuple[str, list[float | None]]]
) -> bytes:
    """Render the chart as a picture. Runs in a worker process."""
    from tools.builtin.chart import canvas, lettering, pie, plot

    labels = [_short(label, LONGEST_LABEL) for label in labels]
    series = [(_short(name, LONGEST_LABEL), values) for name, values in series]
    heading = [_short(line, LONGEST_TITLE) for line in title.split("\n", TITLE_BREAKS)]
    lettering.require_fonts([*heading, *labels, *(name for name, _values in series)])
    picture = canvas.Canvas()
    if kind == "pie":
        pie.draw(picture, labels, [value or 0 for value in series[0][1]])
    else:
        plot.draw(picture, kind, labels, series)
    picture.add_title(heading)
    return picture.png()


def _short(text: str, most: int) -> str:
    """The text on one line of at most so many characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
