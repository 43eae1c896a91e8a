"""A pie. The names stand in a legend, in the slices' order, where thin slices cannot crowd them."""

import math
from decimal import Decimal

from tools.builtin.chart.canvas import COLOURS, GAP, LEGEND_ROW, Canvas, figure, width_of

RADIUS, SHARE_SIZE = 290, 20
SMALLEST_SHARE = 0.03  # A thinner slice has its share only in the legend.


def draw(canvas: Canvas, labels: list[str], values: list[float]) -> None:
    amounts = [Decimal(value) for value in values]  # Their sum cannot overflow.
    slices = list(zip(labels, amounts, strict=True))
    if len(slices) > len(COLOURS):
        slices.sort(key=lambda one: -one[1])
        rest = [value for _label, value in slices[len(COLOURS) - 1 :]]
        slices[len(COLOURS) - 1 :] = [(f"… (+{len(rest)})", sum(rest, Decimal()))]
    canvas.include(-RADIUS, -RADIUS)
    canvas.include(RADIUS, RADIUS)
    names, start, total = [], 0.0, sum(amounts)
    for (label, value), colour in zip(slices, COLOURS, strict=False):
        share = float(value / total)
        _slice(canvas, start, share, colour)
        names.append(f"{label}: {figure(float(value))} ({share:.1%})")
        start += share
    x = canvas.right + 4 * GAP
    for number, name in enumerate(names):
        canvas.add_legend_entry(number, name, x, (number - (len(names) - 1) / 2) * LEGEND_ROW)


def _slice(canvas: Canvas, start: float, share: float, colour: str) -> None:
    first, (x, y), last = (_direction(start + part * share) for part in (0, 0.5, 1))
    begin, middle, end = (f"{RADIUS * dx} {RADIUS * dy}" for dx, dy in (first, (x, y), last))
    arc = f"A{RADIUS} {RADIUS} 0 0 1"  # Used twice, since one arc cannot be a whole circle.
    canvas.fill(f"M0 0L{begin}{arc} {middle}{arc} {end}z", colour)
    if 0 < share < 1:
        canvas.stroke(f"M{begin}L0 0L{end}", "white", 2)
    if share >= SMALLEST_SHARE:
        text = f"{share:.1%}"
        wide, high = RADIUS + 2 * GAP + width_of(text, SHARE_SIZE) / 2, RADIUS + GAP + SHARE_SIZE
        canvas.write(text, x * wide, y * high, SHARE_SIZE, at=0.5)


def _direction(turns: float) -> tuple[float, float]:
    """Clockwise from the top."""
    return math.sin(turns * math.tau), -math.cos(turns * math.tau)
