"""Places numbers and dates along an axis, and writes its ticks."""

import datetime
import itertools
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

import babel.dates
from matplotlib import dates
from matplotlib.axes import Axes

from tools import i18n
from tools.builtin.chart.canvas import GAP, width_of

MOST_STEPS = 8  # An axis of numbers has at most this many steps from tick to tick.
MOST_DATE_TICKS = 13
ISO_DATE = re.compile(r"[1-8]\d{3}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?")


class NumberScale:
    """Converts values to positions, and gives an axis round ticks that span them."""

    def __init__(self, values: Sequence[float | None]) -> None:
        largest = max((abs(value) for value in values if value), default=1)
        # matplotlib's arithmetic fails near the limits of floats, so such values are scaled.
        self._exponent = 0 if 1e-9 < largest < 1e15 else Decimal(largest).adjusted()

    def position(self, value: float | None) -> float:
        """A missing value becomes NaN, for which matplotlib draws nothing."""
        return math.nan if value is None else float(Decimal(value).scaleb(-self._exponent))

    def value(self, position: float) -> float:
        return float(Decimal(position).scaleb(self._exponent))

    def mark(
        self, axes: Axes, axis: Literal["x", "y"], positions: Sequence[float], steps: int = 0
    ) -> None:
        """Make the axis span these positions. With `steps`, it has exactly so many steps."""
        known = [position for position in positions if not math.isnan(position)]
        low, high = min(known, default=0), max(known, default=0)
        if math.isclose(low, high, rel_tol=1e-12):
            low, high = (low - abs(low) / 20, high + abs(high) / 20) if low else (0, 1)
        ticks = _round_ticks(low, high, steps or MOST_STEPS)
        if axis == "x":  # Long numbers side by side need fewer ticks.
            widest = max(width_of(axes, self._text(tick)) for tick in ticks)
            fitting = int(axes.bbox.width / (widest + 3 * GAP))
            ticks = _round_ticks(low, high, max(min(fitting, MOST_STEPS), 2))
        while len(ticks) <= steps:
            ticks.append(2 * ticks[-1] - ticks[-2])
        places = [float(tick) for tick in ticks]
        texts = [self._text(tick) for tick in ticks]
        (axes.set_xticks if axis == "x" else axes.set_yticks)(places, texts)
        (axes.set_xlim if axis == "x" else axes.set_ylim)(places[0], places[-1])

    def _text(self, tick: Decimal) -> str:
        tick = tick.scaleb(self._exponent).normalize()
        return (f"{tick:,f}" if -7 < tick.adjusted() < 15 else f"{tick:e}").replace("-", "−")


def _round_ticks(low: float, high: float, most_steps: int) -> list[Decimal]:
    """Round numbers from `low` or below to `high` or above. As decimals, they print exactly."""
    first, last = Decimal(f"{low:.15g}"), Decimal(f"{high:.15g}")
    exponent = ((last - first) / most_steps).adjusted()
    for size in ("1", "2", "2.5", "5", "10", "20", "25", "50"):
        step = Decimal(size).scaleb(exponent)
        multiples = range(math.floor(first / step), math.ceil(last / step) + 1)
        if len(multiples) <= most_steps + 1:
            break
    return [multiple * step for multiple in multiples]


def as_dates(labels: list[str]) -> list[datetime.datetime] | None:
    """Read the labels as ISO months, dates or times. Returns None unless all of them are."""
    if not all(ISO_DATE.fullmatch(label) for label in labels):
        return None
    if all(label[5:] == f"{(int(label[:4]) + 1) % 100:02}" for label in labels):
        return None  # These are seasons or fiscal years, such as 2010-11 and 2011-12.
    try:
        moments = [
            datetime.datetime.fromisoformat(f"{label}-01" if len(label) == 7 else label)
            for label in labels
        ]
    except ValueError:
        return None
    # Times with an offset are all shown in the zone of the first.
    zone = moments[0].tzinfo
    if any((moment.tzinfo is None) != (zone is None) for moment in moments):
        return None
    return [(one.astimezone(zone) if zone else one).replace(tzinfo=None) for one in moments]


def date_positions(moments: list[datetime.datetime]) -> list[float]:
    return [float(day) for day in dates.date2num(moments)]  # type: ignore[no-untyped-call]


def date_ticks(moments: list[datetime.datetime]) -> list[datetime.datetime]:
    """Choose a few round dates among these, never finer than the dates themselves."""
    first, last = min(moments), max(moments)
    days = (last - first).days
    if all(_is_midnight(moment) for moment in moments):
        if all(moment.day == 1 for moment in moments) and len(moments) <= 4:
            return sorted(moments)
        if days < 120:
            step = next(step for step in (1, 2, 7, 14) if days / step < 10)
            return [first + datetime.timedelta(day) for day in range(0, days + 1, step)]
    locator = dates.AutoDateLocator(minticks=3, maxticks=MOST_DATE_TICKS)  # type: ignore[no-untyped-call]
    start, end = (moment.replace(tzinfo=datetime.UTC) for moment in (first, last))
    found = dates.num2date(locator.tick_values(start, end))  # type: ignore[no-untyped-call]
    return [tick.replace(tzinfo=None) for tick in found if start <= tick <= end]


def date_texts(ticks: list[datetime.datetime]) -> list[str]:
    """Write the ticks in the reader's language. The year or day goes below, where it changes."""
    if not all(_is_midnight(tick) for tick in ticks):
        fine, coarse = "Hms" if any(tick.second for tick in ticks) else "Hm", "yMMMd"
    elif any(tick.day != 1 for tick in ticks):
        fine, coarse = "MMMd", "y"
    elif any(tick.month != 1 for tick in ticks):
        fine, coarse = "MMM", "y"
    else:
        return [str(tick.year) for tick in ticks]
    locale = babel.Locale.parse(i18n.language.get() or "en", sep="-")

    def written(skeleton: str, tick: datetime.datetime) -> str:
        return babel.dates.format_skeleton(skeleton, tick, locale=locale)

    texts = []
    for period, group in itertools.groupby(ticks, lambda tick: written(coarse, tick)):
        first, *others = (written(fine, tick) for tick in group)
        texts += [f"{first}\n{period}", *others]
    return texts


def _is_midnight(moment: datetime.datetime) -> bool:
    return moment.time() == datetime.time()
