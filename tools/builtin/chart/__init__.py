"""The `make_chart` tool, and the way from any tool to the worker that draws a chart."""

import os
import shutil
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tools import File, Internal, tool
from tools.builtin.chart import design
from tools.builtin.chart.design import Design, Figures, Kind
from tools.i18n import N_
from tools.workers import worker

SECONDS = 60
LONGEST_TITLE = 500  # In characters, for each of its lines.
TITLE_BREAKS = 3  # Any further line breaks in a title become spaces.


class Series(BaseModel, extra="forbid", allow_inf_nan=False):
    name: str
    values: list[float | None] = Field(
        description="Give one number for each label, or null if it is unknown."
    )


@tool(
    read_only=True,
    inside=True,
    guests=True,
    untrusted=False,
    timeout=90,
    status=N_("Drawing the chart…"),
    internal=Internal(example=N_("Chart our sales: May 120, June 180, July 150")),
)
async def make_chart(
    kind: Kind,
    title: str,
    labels: list[str | int | float],
    series: list[Series],
    stacked: bool = False,
    horizontal: bool = False,
    label_axis_title: str = "",
    value_axis_title: str = "",
    second_axis: Annotated[str, design.SECOND_AXIS] = "",
) -> File:
    """Draw a bar, line, pie or scatter chart. It is sent to the chat. For a query's numbers, use
    that query tool's `chart` argument instead.

    Args:
        labels: These name the bars, points or slices, or are a scatter chart's x values. ISO dates
            make a date axis.
    """
    texts = [str(label) for label in labels]
    chosen = Design(
        kind=kind,
        title=title,
        stacked=stacked,
        horizontal=horizontal,
        label_axis_title=label_axis_title,
        value_axis_title=value_axis_title,
        second_axis=second_axis,
    )
    return await picture(chosen, texts, _figures_of(series, texts))


def _figures_of(series: list[Series], labels: list[str]) -> Figures:
    """Small models give each label a series with one value. Those are joined into one series."""
    shapes = [(one.name.casefold(), len(one.values)) for one in series]
    if len(series) > 1 and shapes == [(label.casefold(), 1) for label in labels]:
        return [("", [one.values[0] for one in series])]
    return [(one.name, one.values) for one in series]


async def picture(chosen: Design, labels: list[str], series: Figures) -> File:
    """Have a worker draw the chart. Raises `ToolError` if the figures do not suit the design."""
    chosen.check(labels, series)
    options = chosen.model_dump(exclude={"kind", "title"})
    png = await worker.run(
        draw, chosen.kind, chosen.title, labels, series, options, seconds=SECONDS
    )
    return File("chart.png", png)


def warm_up() -> None:
    """Load matplotlib and its font cache once, for all the workers that are forked afterwards."""
    had_folder = "MPLCONFIGDIR" in os.environ
    draw("bar", "Title", ["label"], [("name", [1.0])])
    # Without a home that it can write to, matplotlib keeps its cache in a temporary folder, which
    # it removes at exit. The warm process ends by being killed, so we remove the folder now.
    if not had_folder and "MPLCONFIGDIR" in os.environ:
        shutil.rmtree(os.environ["MPLCONFIGDIR"])


def draw(
    kind: str,
    title: str,
    labels: list[str],
    series: Figures,
    options: dict[str, Any] | None = None,
) -> bytes:
    """Draw a chart as a PNG, in a worker. `options` holds the other fields of a `Design`."""
    from tools.builtin.chart import canvas, pie, plot

    chosen = Design.model_validate({"kind": kind, "title": title, **(options or {})})
    heading = [canvas.shortened(line, LONGEST_TITLE) for line in title.split("\n", TITLE_BREAKS)]
    texts = [*heading, chosen.label_axis_title, chosen.value_axis_title, *labels]
    texts += [name for name, _values in series]
    with canvas.blank(texts) as axes:
        if kind == "pie":
            pie.draw(axes, labels, [value or 0 for value in series[0][1]])
        else:
            plot.draw(axes, chosen, labels, series)
        canvas.add_title(axes, heading)
        return canvas.png(axes)
