"""Draws bar, line and scatter charts, with their axes and legend."""

import datetime
import itertools
import math
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from tools import ToolError
from tools.builtin.chart import canvas, scales
from tools.builtin.chart.canvas import COLOURS, DPI, GAP, HEIGHT, WIDTH, amount, shortened, width_of
from tools.builtin.chart.design import Design, Figures, Values
from tools.builtin.chart.scales import NumberScale

VALUE_SIZE = 18
MOST_LABELS = 30  # Of more labels along the bottom, only every second, third and so on is written.
MOST_VALUES = 60  # More bars than this leave no room for their values.
FEW_BARS = 12  # Up to this many bars are each labelled, even if their labels are dates.
BAR_SHARE = 0.8  # The bars of one label fill this much of the distance to the next label.
ROW_HEIGHT = 40  # A horizontal chart grows by this much for each bar.
LONGEST_AXIS_TITLE = 60  # In characters.


class Places(NamedTuple):
    """Where the labels lie along their axis."""

    positions: list[float]
    spacing: float  # The distance between the closest two.


class Bar(NamedTuple):
    """One bar, or one part of a stack, in the axes' coordinates."""

    middle: float
    start: float
    end: float
    value: float
    series: int


def draw(axes: Axes, design: Design, labels: list[str], series: Figures) -> None:
    """Draw the series, each in the colour of its place in the list."""
    if design.horizontal:
        rows = len(labels) * (1 if design.stacked else len(series))
        height = max(min(rows, MOST_VALUES) * ROW_HEIGHT, HEIGHT // 2)
        axes.figure.canvas.figure.set_size_inches(0.85 * WIDTH / DPI, height / DPI)
    places = _lay_out_labels(axes, design, labels)
    label_axis = axes.yaxis if design.horizontal else axes.xaxis
    value_axis = axes.xaxis if design.horizontal else axes.yaxis
    label_axis.set_label_text(shortened(design.label_axis_title, LONGEST_AXIS_TITLE))
    value_axis.set_label_text(shortened(design.value_axis_title, LONGEST_AXIS_TITLE))
    value_axis.grid(True)

    names = [name for name, _values in series]
    second = names.index(design.second_axis) if design.second_axis else None
    main = {number: values for number, (_name, values) in enumerate(series) if number != second}
    if design.kind == "bar":
        handles = _draw_bars(axes, design, places, main)
    else:
        handles = _draw_points(axes, design, places, main)
    if second is not None:
        right = _add_second_axis(axes, design.second_axis, COLOURS[second])
        steps = len(axes.get_yticks()) - 1  # Both axes then share the lines of the grid.
        handles |= _draw_points(right, design, places, {second: series[second][1]}, steps)
    _add_legend(axes, [(handles[number], name) for number, name in enumerate(names) if name])


def _lay_out_labels(axes: Axes, design: Design, labels: list[str]) -> Places:
    """Make the labels' axis one of dates, of numbers or of names, whichever they call for."""
    moments = scales.as_dates(labels) or []
    distinct = len(set(moments))
    if design.kind == "scatter":
        return _date_axis(axes, moments) if distinct > 1 else _number_axis(axes, labels)
    most_as_names = FEW_BARS if design.kind == "bar" else 1
    if distinct == len(labels) > most_as_names and not design.horizontal:
        return _date_axis(axes, moments)
    return _name_axis(axes, [shortened(label) for label in labels], design.horizontal)


def _date_axis(axes: Axes, moments: list[datetime.datetime]) -> Places:
    positions = scales.date_positions(moments)
    ordered = sorted(set(positions))
    spacing = min((later - earlier for earlier, later in itertools.pairwise(ordered)), default=1)
    margin = max(spacing / 2, (ordered[-1] - ordered[0]) / 50)
    axes.set_xlim(ordered[0] - margin, ordered[-1] + margin)
    ticks = scales.date_ticks(moments)
    while _are_crowded(axes, scales.date_positions(ticks), scales.date_texts(ticks)):
        ticks = ticks[::2]
    axes.set_xticks(scales.date_positions(ticks), scales.date_texts(ticks))
    return Places(positions, spacing)


def _are_crowded(axes: Axes, positions: list[float], texts: list[str]) -> bool:
    """Whether any of these texts along the bottom would run into the next."""
    xs = [axes.transData.transform((position, 0))[0] for position in positions]
    halves = [width_of(axes, text) / 2 for text in texts]
    return any(
        x + half + GAP > next_x - next_half
        for (x, half), (next_x, next_half) in itertools.pairwise(zip(xs, halves, strict=True))
    )


def _number_axis(axes: Axes, labels: list[str]) -> Places:
    numbers = [_number(label) for label in labels]
    scale = NumberScale(numbers)
    positions = [scale.position(number) for number in numbers]
    scale.mark(axes, "x", positions)
    axes.xaxis.grid(True)
    return Places(positions, 1)


def _number(label: str) -> float:
    try:
        if math.isfinite(number := float(label)):
            return number
    except ValueError:
        pass
    raise ToolError(
        "A scatter chart's labels are its x values, so they must all be numbers, or else ISO "
        f"dates that are not all the same. {shortened(label)!r} does not fit."
    )


def _name_axis(axes: Axes, labels: list[str], horizontal: bool) -> Places:
    every = math.ceil(len(labels) / (MOST_VALUES if horizontal else MOST_LABELS))
    ticks, shown = range(0, len(labels), every), labels[::every]
    if horizontal:
        axes.set_yticks(ticks, shown)
        axes.set_ylim(len(labels) - 0.4, -0.6)  # The first label is at the top.
    else:
        room = every * WIDTH / len(labels) - GAP
        slant: dict[str, Any] = {}
        if any(width_of(axes, label) > room for label in shown):
            slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(ticks, shown, **slant)
        axes.set_xlim(-0.5, len(labels) - 0.5)
    return Places([float(place) for place in range(len(labels))], 1)


def _draw_bars(
    axes: Axes, design: Design, places: Places, series: dict[int, Values]
) -> dict[int, Artist]:
    """Draw the series as bars, and return what stands for each in the legend."""
    scale = NumberScale([value for values in series.values() for value in values])
    side_by_side = 1 if design.stacked else len(series)
    width = BAR_SHARE * places.spacing / side_by_side
    bars = _arrange_bars(places, series, scale, width, design.stacked)
    origin, corner = axes.transData.transform([(0, 0), (width, width)])
    thickness = abs(corner - origin)[1 if design.horizontal else 0]  # In pixels.

    outlines = []
    for bar in bars:
        left, right = bar.middle - width / 2, bar.middle + width / 2
        corners = [(left, bar.start), (left, bar.end), (right, bar.end), (right, bar.start)]
        outlines.append([(y, x) for x, y in corners] if design.horizontal else corners)
    colours = [COLOURS[bar.series] for bar in bars]
    # One collection is far quicker than `Axes.bar` for thousands of bars. Very thin bars get an
    # outline, so that one spike among them still shows.
    edge = 1 if thickness < 1 else 0
    collection = PolyCollection(outlines, facecolors=colours, edgecolors=colours, linewidths=edge)
    axes.add_collection(collection, autolim=False)

    # The line of a second axis would run through the values, so they are then left out.
    has_values = len(places.positions) * side_by_side <= MOST_VALUES and not design.second_axis
    ends = _stack_totals(bars, scale) if design.stacked else bars
    room = _write_values(axes, ends if has_values else [], thickness, design.horizontal)
    low, high = min([0, *(bar.end for bar in bars)]), max([0, *(bar.end for bar in bars)])
    extra = (high - low) * room  # The axis goes on far enough to hold the values' texts.
    span = [low - extra if low else 0, high + extra if high else 0]
    scale.mark(axes, "x" if design.horizontal else "y", span)
    if low < 0:
        (axes.axvline if design.horizontal else axes.axhline)(0, color="#999999", linewidth=1.5)
    if design.stacked and has_values and len(series) > 1:
        _write_parts(axes, bars, thickness, design.horizontal)
    return {number: Patch(color=COLOURS[number]) for number in series}


def _arrange_bars(
    places: Places, series: dict[int, Values], scale: NumberScale, width: float, stacked: bool
) -> list[Bar]:
    """Place the bars side by side, or in stacks in which negative values grow downwards."""
    bars = []
    stack_ends: dict[tuple[float, bool], float] = {}
    for order, (number, values) in enumerate(series.items()):
        shift = 0 if stacked else (order - (len(series) - 1) / 2) * width
        for position, value in zip(places.positions, values, strict=True):
            if value is not None:
                stack = (position, value < 0)
                start = stack_ends.get(stack, 0) if stacked else 0
                stack_ends[stack] = start + scale.position(value)
                bars.append(Bar(position + shift, start, stack_ends[stack], value, number))
    return bars


def _stack_totals(bars: list[Bar], scale: NumberScale) -> list[Bar]:
    """One bar for each whole stack. A stack with gains and losses has no end at its total."""
    stacks: dict[float, list[Bar]] = {}
    for bar in bars:
        stacks.setdefault(bar.middle, []).append(bar)
    return [
        parts[-1]._replace(start=0, value=scale.value(parts[-1].end))
        for parts in stacks.values()
        if len({part.value < 0 for part in parts}) == 1
    ]


def _write_values(axes: Axes, bars: list[Bar], thickness: float, horizontal: bool) -> float:
    """Write each value beyond its bar's end. Returns the share of the axis that they need."""
    size = min(VALUE_SIZE, max(thickness, 10))
    widest = max((width_of(axes, amount(bar.value), size) for bar in bars), default=0)
    upright = not horizontal and widest > thickness + GAP / 2
    for bar in bars:
        is_negative = bar.value < 0
        distance = -GAP * 0.75 if is_negative else GAP * 0.75
        if horizontal:
            point, offset = (bar.end, bar.middle), (distance, 0.0)
            across, along = "right" if is_negative else "left", "center_baseline"
        else:
            point, offset = (bar.middle, bar.end), (0.0, distance)
            across, along = "center", "top" if is_negative else "bottom"
        axes.annotate(
            amount(bar.value),
            point,
            offset,
            textcoords="offset points",
            annotation_clip=False,
            size=size,
            ha=across,
            va=along,
            rotation=90 if upright else 0,
        )
    if not bars:
        return 0
    needed = (widest if horizontal or upright else size) + GAP
    length = axes.bbox.width if horizontal else axes.bbox.height
    sides = len({bar.value < 0 for bar in bars})
    return float(needed / max(length - sides * needed, needed))


def _write_parts(axes: Axes, bars: list[Bar], thickness: float, horizontal: bool) -> None:
    """Write a value inside each part of a stack that is large enough to hold it."""
    for bar in bars:
        start, end = axes.transData.transform([(bar.start, bar.start), (bar.end, bar.end)])
        length = abs(end - start)[0 if horizontal else 1]
        wide, high = (length, thickness) if horizontal else (thickness, length)
        text = amount(bar.value)
        if high < VALUE_SIZE + 4 or wide < width_of(axes, text, VALUE_SIZE) + GAP:
            continue
        centre = (bar.start + bar.end) / 2
        x, y = (centre, bar.middle) if horizontal else (bar.middle, centre)
        red, green, blue = to_rgb(COLOURS[bar.series])
        ink = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.55 else "white"
        axes.text(x, y, text, size=VALUE_SIZE, color=ink, ha="center", va="center_baseline")


def _draw_points(
    axes: Axes, design: Design, places: Places, series: dict[int, Values], steps: int = 0
) -> dict[int, Artist]:
    """Draw the series as lines or scattered points, and return each for the legend."""
    scale = NumberScale([value for values in series.values() for value in values])
    order = sorted(range(len(places.positions)), key=lambda index: places.positions[index])
    xs = [places.positions[index] for index in order]
    handles: dict[int, Artist] = {}
    spanned = [0.0] if design.kind == "bar" else []  # Over bars, a line's axis has a zero too.
    for number, values in series.items():
        ys = [scale.position(values[index]) for index in order]
        spanned += ys
        look: dict[str, Any] = {"linewidth": 3, "markersize": 11, "markevery": _dots(ys)}
        if design.kind == "scatter":
            look = {"linestyle": "", "markersize": 13 if len(xs) <= 200 else 7, "alpha": 0.75}
        [handles[number]] = axes.plot(
            xs, ys, color=COLOURS[number], marker="o", markeredgewidth=0, clip_on=False, **look
        )
        handles[number].set(zorder=3, in_layout=False)
    scale.mark(axes, "y", spanned, steps)
    return handles


def _dots(ys: list[float]) -> list[bool]:
    """Say which points of a line get a dot: all of a few, and otherwise those between two gaps."""
    padded = [math.nan, *ys, math.nan]
    return [
        len(ys) <= MOST_LABELS or (math.isnan(before) and math.isnan(after))
        for before, after in zip(padded, padded[2:], strict=False)
    ]


def _add_second_axis(axes: Axes, name: str, colour: str) -> Axes:
    """Add an axis on the right, which has its series' name and colour."""
    right = axes.twinx()
    right.spines["right"].set(visible=True, color=colour)
    right.tick_params(axis="y", labelcolor=colour)
    right.set_ylabel(shortened(name, LONGEST_AXIS_TITLE), color=colour)
    return right


def _add_legend(axes: Axes, entries: list[tuple[Artist, str]]) -> None:
    """Put the legend under the chart, in as many columns as fit."""
    if not entries:
        return
    names = [shortened(name) for _handle, name in entries]
    column = max(width_of(axes, name) for name in names) + 3.6 * canvas.TEXT_SIZE
    rows = math.ceil(len(names) / max(int(axes.bbox.width / column), 1))
    _x, bottom = axes.transAxes.inverted().transform((0, canvas.extent(axes).y0))
    axes.legend(
        [handle for handle, _name in entries],
        names,
        ncols=math.ceil(len(names) / rows),
        loc="upper center",
        bbox_to_anchor=(0.5, bottom),
    )
