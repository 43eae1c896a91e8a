"""Draws a pie. The names stand in a legend, where thin slices cannot crowd them."""

from decimal import Decimal

from matplotlib.axes import Axes

from tools.builtin.chart.canvas import COLOURS, DPI, amount, shortened

RADIUS, SHARE_SIZE = 290, 20
SMALLEST_SHARE = 0.03  # A thinner slice has its share only in the legend.


def draw(axes: Axes, labels: list[str], values: list[float]) -> None:
    """Draw the slices clockwise from the top. If there are too many, the smallest are joined."""
    # Unlike floats, decimals cannot overflow when they are added up.
    slices = [(label, Decimal(value)) for label, value in zip(labels, values, strict=True)]
    if len(slices) > len(COLOURS):
        slices.sort(key=lambda one: one[1], reverse=True)
        rest = [value for _label, value in slices[len(COLOURS) - 1 :]]
        slices[len(COLOURS) - 1 :] = [(f"… (+{len(rest)})", sum(rest, Decimal()))]
    total = sum(value for _label, value in slices)
    shares = [float(value / total) for _label, value in slices]

    axes.figure.canvas.figure.set_size_inches(2 * RADIUS / DPI, 2 * RADIUS / DPI)
    axes.pie(
        shares,
        labels=[f"{share:.1%}" if share >= SMALLEST_SHARE else "" for share in shares],
        labeldistance=1.07,
        colors=COLOURS,
        startangle=90,
        counterclock=False,
        wedgeprops={"edgecolor": "white", "linewidth": 0 if max(shares) == 1 else 2},
        textprops={"size": SHARE_SIZE},
    )
    axes.set(xlim=(-1, 1), ylim=(-1, 1))
    names = [
        f"{shortened(label)}: {amount(float(value))} ({share:.1%})"
        for (label, value), share in zip(slices, shares, strict=True)
    ]
    axes.legend(axes.patches, names, loc="center left", bbox_to_anchor=(1.17, 0.5))
