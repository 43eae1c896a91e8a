"""Bars and lines, with their axes and legend."""

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal

from tools.builtin.chart.canvas import (
    COLOURS,
    GAP,
    LEGEND_INDENT,
    LEGEND_ROW,
    TEXT_SIZE,
    Canvas,
    figure,
    width_of,
)

WIDTH, HEIGHT = 1120, 520
VALUE_SIZE = 18
MOST_LABELS, MOST_STEPS = 30, 8  # Along the bottom, and up the side.
MOST_VALUES = 60  # More bars than this leave no room for their values.

Values = Sequence[float | None]


class Scale:
    """Round numbers that span the values. Decimals keep them exact at any size."""

    def __init__(self, values: Sequence[float]) -> None:
        low, high = (Decimal(f"{end(values, default=0):.15g}") for end in (min, max))
        if low == high:
            low, high = (low - abs(low) / 20, high + abs(high) / 20) if low else (low, Decimal(1))
        least = (high - low) / MOST_STEPS
        sizes = (Decimal(size).scaleb(least.adjusted()) for size in ("1", "2", "2.5", "5", "10"))
        step = next(size for size in sizes if size >= least)
        self.ticks = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]

    def y(self, value: float | Decimal) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(HEIGHT * float((high - Decimal(f"{value:.15g}")) / (high - low)), 2)


def draw(
    canvas: Canvas, kind: str, labels: list[str], series: Sequence[tuple[str, Values]]
) -> None:
    rows = [values for _name, values in series]
    known = [value for values in rows for value in values if value is not None]
    scale = Scale([0, *known] if kind == "bar" else known)
    for tick in scale.ticks:
        canvas.stroke(f"M0 {scale.y(tick)}H{WIDTH}", "#e4e4e4" if tick else "#999", 1.5)
        canvas.write(_tick_text(tick), -1.5 * GAP, scale.y(tick), at=1)
    slot = WIDTH / len(labels)
    (_bars if kind == "bar" else _lines)(canvas, scale, slot, rows)
    # The axis goes under any value that hangs below its bar.
    floor = HEIGHT if scale.ticks[0] == 0 else canvas.bottom + GAP
    canvas.stroke(f"M0 0V{floor}H{WIDTH}", "black", 1.5)
    canvas.include(WIDTH, floor)
    _labels(canvas, labels, slot, floor)
    _legend(canvas, [name for name, _values in series])


def _tick_text(tick: Decimal) -> str:
    tick = tick.normalize()
    return (f"{tick:,f}" if -7 < tick.adjusted() < 15 else f"{tick:e}").replace("-", "−")


def _bars(canvas: Canvas, scale: Scale, slot: float, rows: list[Values]) -> None:
    """A bar is at least a pixel wide, so that one spike among thousands shows."""
    width, zero, bars = 0.8 * slot / len(rows), scale.y(0), []
    for number, values in enumerate(rows):
        some = [
            ((place + 0.1) * slot + number * width, value)
            for place, value in enumerate(values)
            if value is not None
        ]
        for x, value in some:
            canvas.fill(f"M{x} {zero}V{scale.y(value)}h{max(width, 1)}V{zero}z", COLOURS[number])
        bars += some
    if len(rows) * len(rows[0]) > MOST_VALUES:
        return
    room = (slot if len(rows) == 1 else width) - GAP / 2
    upright = any(width_of(figure(value), VALUE_SIZE) > room for _x, value in bars)
    for x, value in bars:
        distance = GAP if upright else GAP + VALUE_SIZE / 3
        y = scale.y(value) + (distance if value < 0 else -distance)
        at, turn = (float(value < 0), 90) if upright else (0.5, 0)
        canvas.write(figure(value), x + width / 2, y, min(VALUE_SIZE, width), at, turn)


def _lines(canvas: Canvas, scale: Scale, slot: float, rows: list[Values]) -> None:
    for values, colour in zip(rows, COLOURS, strict=False):
        points = [
            "" if value is None else f"{(place + 0.5) * slot:.2f} {scale.y(value)}"
            for place, value in enumerate(values)
        ]
        stretches = [list(some) for known, some in itertools.groupby(points, bool) if known]
        canvas.stroke("".join(f"M{'L'.join(some)}" for some in stretches), colour, 3)
        # Even among many points, one between two gaps needs a dot to be seen.
        dotted = (some for some in stretches if len(values) <= MOST_LABELS or len(some) == 1)
        canvas.stroke("".join(f"M{point}h0" for some in dotted for point in some), colour, 13)


def _labels(canvas: Canvas, labels: list[str], slot: float, floor: float) -> None:
    every = math.ceil(len(labels) / MOST_LABELS)
    slanted = any(width_of(label) > every * slot - GAP for label in labels[::every])
    at, turn = (1, 40) if slanted else (0.5, 0)
    for place in range(0, len(labels), every):
        x = (place + 0.5) * slot
        canvas.stroke(f"M{x} {floor}v{GAP}", "black", 1.5)
        canvas.write(labels[place], x, floor + GAP + 0.7 * TEXT_SIZE, at=at, turn=turn)


def _legend(canvas: Canvas, names: list[str]) -> None:
    """Under the chart, in as many columns as fit."""
    widest, between = LEGEND_INDENT + max(map(width_of, names)), 4 * GAP
    columns = min(len(names), int((WIDTH + between) / (widest + between)) or 1)
    left, top = (WIDTH + between - columns * (widest + between)) / 2, canvas.bottom
    for number, name in enumerate(names):
        row, column = divmod(number, columns)
        x, y = left + column * (widest + between), top + (row + 1) * LEGEND_ROW
        canvas.add_legend_entry(number, name, x, y)
