"""`make_chart`: figures as a picture."""

import io
import math
from importlib import resources
from typing import Any, Literal

from pydantic import BaseModel

from tools import File, ToolError, tool
from tools.support import worker
from tools.support.i18n import N_

MOST_POINTS, MOST_SERIES, MOST_TICKS = 2000, 10, 30
MOST_SLICES = 20  # As many as there are colours that can be told apart.
MOST_VALUES = 60  # More bars than this leave no room for their values.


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
    figures = [(one.name, [math.nan if v is None else v for v in one.values]) for one in series]
    png = await worker.run(f"{__name__}:draw", kind, title, labels, figures, seconds=60)
    return File("chart.png", png)


def warm_up() -> None:
    """Load matplotlib, which imports much of itself only as it draws."""
    draw("bar", "A", ["a"], [("a", [1.0])])


def draw(kind: str, title: str, labels: list[str], series: list[tuple[str, list[float]]]) -> bytes:
    """Render the chart as a picture. Runs in a worker process."""
    import matplotlib
    from matplotlib.figure import Figure

    names = [name for name, _values in series]
    families = _fonts_for("".join([title, *labels, *names]))
    matplotlib.rcParams.update({"font.family": families, "font.size": 12, "text.parse_math": False})
    figure = Figure(figsize=(9, 5.5), dpi=140, layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(title, wrap=True)
    if kind == "pie":
        _pie(axes, labels, series[0][1])
    else:
        _plot(axes, kind, labels, series)
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()


def _pie(axes: Any, labels: list[str], values: list[float]) -> None:
    """The names stand in a legend, in the slices' order, where thin slices cannot crowd them."""
    from matplotlib import colormaps

    slices, total = list(zip(labels, values, strict=True)), sum(values)
    if len(slices) > MOST_SLICES:
        slices.sort(key=lambda one: -one[1])
        rest = [value for _label, value in slices[MOST_SLICES - 1 :]]
        slices[MOST_SLICES - 1 :] = [(f"… (+{len(rest)})", sum(rest))]
    shades = [colormaps["tab20"](number) for number in range(MOST_SLICES)]
    axes.pie(
        [value for _label, value in slices],
        colors=shades[::2] + shades[1::2],
        autopct=lambda share: f"{share:.1f}%" if share >= 3 else "",
        pctdistance=1.16,
        startangle=90,
        counterclock=False,
        wedgeprops={"edgecolor": "white"},
    )
    names = [f"{_short(label)}: {_figure(value)} ({value / total:.1%})" for label, value in slices]
    axes.figure.legend(axes.patches, names, loc="outside right center", frameon=False, fontsize=11)


def _show_values(axes: Any, bars: list[Any], series: list[list[float]]) -> None:
    texts = [["" if math.isnan(v) else _figure(v) for v in values] for values in series]
    longest = max(len(text) for some in texts for text in some)
    upright = (longest + 1) * len(texts) * len(texts[0]) > 70  # They would not fit side by side.
    for some_bars, some_texts in zip(bars, texts, strict=True):
        axes.bar_label(some_bars, some_texts, padding=3, fontsize=9, rotation=90 * upright)
    axes.margins(y=0.05 + 0.025 * longest if upright else 0.1)


def _figure(value: float) -> str:
    """With cents if it has any, and a small one with four digits."""
    return f"{value:,.2f}".removesuffix(".00") if abs(value) >= 10 else f"{value:.4g}"


def _short(label: str) -> str:
    return label if len(label) <= 30 else f"{label[:29]}…"


def _plot(axes: Any, kind: str, labels: list[str], series: list[tuple[str, list[float]]]) -> None:
    places, width, drawn = range(len(labels)), 0.8 / len(series), []
    for number, (_name, values) in enumerate(series):
        if kind == "line":
            drawn += axes.plot(places, values, marker="o" if len(labels) <= MOST_TICKS else "")
        else:
            drawn.append(
                axes.bar([p - 0.4 + width * (number + 0.5) for p in places], values, width)
            )
    if kind == "bar" and len(labels) * len(series) <= MOST_VALUES:
        _show_values(axes, drawn, [values for _name, values in series])
    every = math.ceil(len(labels) / MOST_TICKS)
    ticks = [_short(label) for label in labels[::every]]
    crowded = len(ticks) * max(len(tick.encode()) for tick in ticks) > 70
    axes.set_xticks(places[::every], ticks, **({"rotation": 40, "ha": "right"} if crowded else {}))
    axes.yaxis.set_major_formatter("{x:,.12g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.set_axisbelow(True)
    names = [_short(name) for name, _values in series]
    axes.figure.legend(drawn, names, loc="outside lower center", ncols=3, frameon=False)


def _fonts_for(text: str) -> list[str]:
    """Enough fonts to draw every letter: matplotlib's own, our CJK one, then the system's."""
    from matplotlib import font_manager

    manager = font_manager.fontManager
    cjk = resources.files("noto_cjk_sans_jp_regular") / "NotoSansCJKjp-Regular.otf"
    manager.addfont(str(cjk))
    missing, families = {c for c in text if not c.isspace()}, []
    for entry in sorted(
        manager.ttflist, key=lambda e: (e.name != "DejaVu Sans", e.fname != str(cjk))
    ):
        if (
            missing
            and entry.style == "normal"
            and entry.weight == 400
            and "Last Resort" not in entry.name
        ):
            font = font_manager.get_font(entry.fname)
            if covered := {c for c in missing if font.get_char_index(ord(c))}:
                missing -= covered
                families.append(entry.name)
    if missing:
        raise ToolError(
            f"No installed font has {''.join(sorted(missing))[:20]}. Write those another way."
        )
    return list(dict.fromkeys(["DejaVu Sans", *families]))
