"""What the model can choose about a chart, and which figures suit each choice."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from tools import ToolError

MOST_POINTS, MOST_SERIES = 2000, 10

Kind = Literal["bar", "line", "pie", "scatter"]
Values = list[float | None]
Figures = list[tuple[str, Values]]  # Each series' name, and its value for each label.

# `make_chart` takes the design's fields as arguments of its own, so it shares this description.
SECOND_AXIS = Field(description="Name a series in another unit to give it its own axis.")


class Design(BaseModel, extra="forbid"):
    kind: Kind
    title: str
    stacked: bool = False
    horizontal: bool = False
    label_axis_title: str = ""
    value_axis_title: str = ""
    second_axis: Annotated[str, SECOND_AXIS] = ""

    def check(self, labels: list[str], series: Figures) -> None:
        """Raise `ToolError`, saying what to change, if these figures cannot be drawn this way."""
        if not 0 < len(labels) <= MOST_POINTS or not 0 < len(series) <= MOST_SERIES:
            raise ToolError(
                f"A chart takes 1 to {MOST_POINTS} labels and 1 to {MOST_SERIES} series, "
                f"not {len(labels)} and {len(series)}."
            )
        for name, values in series:
            if len(values) != len(labels):
                raise ToolError(
                    f"{name} has {len(values)} values for {len(labels)} labels. "
                    "Call again with one value for each label in every series."
                )
        if self.kind != "bar" and (self.stacked or self.horizontal):
            raise ToolError("Only a bar chart can be stacked or horizontal.")
        if self.kind == "pie":
            _check_pie(series)
        if self.second_axis:
            self._check_second_axis([name for name, _values in series])

    def _check_second_axis(self, names: list[str]) -> None:
        if self.horizontal or len(names) < 2:
            raise ToolError("A second axis needs an upright chart with at least two series.")
        if names.count(self.second_axis) != 1:
            raise ToolError(f"second_axis must name exactly one of these series: {names}.")


def _check_pie(series: Figures) -> None:
    _name, values = series[0]
    if len(series) > 1 or any(value is None or value < 0 for value in values):
        raise ToolError("A pie takes one series, with no value missing or below zero.")
    if not any(values):
        raise ToolError("A pie needs a value above zero.")
