"""What all charts share: the style, the fonts, the title and the PNG.

The picture is cut to fit all that was drawn, so long text makes it larger and is never clipped.
"""

import contextlib
import io
import textwrap
from collections.abc import Iterable, Iterator

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from tools.builtin.chart import fonts

# There are ten strong colours and then a pale one of each, which is as many as can be told apart.
COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"),
    *("#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5"),
    *("#c49c94", "#f7b6d2", "#c7c7c7", "#dbdb8d", "#9edae5"),
)
DPI = 72  # A point is then one pixel, so every size in this package is in pixels.
WIDTH, HEIGHT = 1120, 520  # This is the area inside the axes.
TITLE_SIZE, TEXT_SIZE = 28, 22
MARGIN, GAP = 24, 8
LONGEST_LABEL = 30  # In characters.
STYLE = {
    "text.parse_math": False,  # What stands between two dollar signs stays text.
    "text.hinting": "no_hinting",
    "font.size": TEXT_SIZE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 1.5,
    "axes.labelpad": 14,
    "axes.labelcolor": "#444444",
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 1.5,
    "xtick.major.size": GAP,
    "xtick.major.width": 1.5,
    "xtick.major.pad": GAP,
    "ytick.major.size": 0,
    "ytick.major.pad": 12,
    "legend.frameon": False,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.5,
}


@contextlib.contextmanager
def blank(texts: Iterable[str]) -> Iterator[Axes]:
    """Yield empty axes in our style, with fonts that can draw these texts."""
    # Starting from the default style undoes any matplotlibrc file on this machine.
    with matplotlib.style.context(["default", STYLE]):
        _use_fonts_for(texts)
        figure = Figure(figsize=(WIDTH / DPI, HEIGHT / DPI), dpi=DPI)
        FigureCanvasAgg(figure)
        yield figure.add_axes((0, 0, 1, 1))


def _use_fonts_for(texts: Iterable[str]) -> None:
    """Give matplotlib only the fonts that we chose, so that no namesake can stand in."""
    manager = font_manager.fontManager
    manager.ttflist.clear()
    for file in fonts.files_for("".join(texts)):
        manager.addfont(file)
    matplotlib.rcParams["font.family"] = list(dict.fromkeys(font.name for font in manager.ttflist))


def width_of(axes: Axes, text: str, size: float = TEXT_SIZE) -> float:
    """Measure a text in pixels."""
    return Text(text=text, fontsize=size, figure=axes.figure).get_window_extent().width


def extent(axes: Axes) -> Bbox:
    """The box around all that has been drawn so far, in pixels."""
    boxes = [one.get_tightbbox() for one in axes.figure.axes]
    return Bbox.union([box for box in boxes if box])


def add_title(axes: Axes, paragraphs: list[str]) -> None:
    """Write the title above all that has been drawn, wrapped to about the same width."""
    box = extent(axes)
    room = max(box.width, 1000)
    lines = []
    for text in filter(None, paragraphs):
        letters_that_fit = len(text) * room / max(width_of(axes, text, TITLE_SIZE), 1)
        lines += textwrap.wrap(text, max(int(letters_that_fit), 1))
    x, y = axes.transAxes.inverted().transform(((box.x0 + box.x1) / 2, box.y1 + 2 * GAP))
    title = "\n".join(lines)
    axes.text(x, y, title, size=TITLE_SIZE, ha="center", va="bottom", transform=axes.transAxes)


def png(axes: Axes) -> bytes:
    """Render the chart, with an even margin around it."""
    box = extent(axes).padded(MARGIN)
    in_inches = Bbox(box.get_points().round() / DPI)
    file = io.BytesIO()
    axes.figure.canvas.print_figure(file, format="png", bbox_inches=in_inches)
    return file.getvalue()


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    """Put the text on one line of at most so many characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def amount(value: float) -> str:
    """Write a value with its cents, if it has any. A small or a vast one gets four digits."""
    text = f"{value:,.2f}".removesuffix(".00") if 10 <= abs(value) < 1e18 else f"{value:.4g}"
    return text.replace("-", "−")
