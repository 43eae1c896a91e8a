"""A surface to draw on, in pixels with y pointing down.

The picture is cut to fit all that was drawn, so long text makes it larger and is never clipped.
"""

import math
import textwrap

import resvg_py

from tools.builtin.chart import lettering

# Ten strong colours, then a pale one of each: as many as can be told apart.
COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf"),
    *("#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5"),
    *("#c49c94", "#f7b6d2", "#c7c7c7", "#dbdb8d", "#9edae5"),
)
TITLE_SIZE, TEXT_SIZE = 28, 23
MARGIN, GAP = 20, 8
LEGEND_ROW, LEGEND_INDENT = 34, 48


class Canvas:
    def __init__(self) -> None:
        self._elements: list[str] = []
        self.left = self.top = self.right = self.bottom = 0.0

    def include(self, x: float, y: float) -> None:
        """Make the picture reach this point."""
        self.left, self.right = min(self.left, x), max(self.right, x)
        self.top, self.bottom = min(self.top, y), max(self.bottom, y)

    def fill(self, path: str, colour: str) -> None:
        self._elements.append(f'<path d="{path}" fill="{colour}"/>')

    def stroke(self, path: str, colour: str, width: float) -> None:
        """Ends are round, so a path of no length is a dot."""
        self._elements.append(
            f'<path d="{path}" stroke="{colour}" stroke-width="{width}" fill="none" '
            'stroke-linecap="round" stroke-linejoin="round"/>'
        )

    def write(
        self, text: str, x: float, y: float, size: float = TEXT_SIZE, at: float = 0, turn: float = 0
    ) -> None:
        """Write a line whose start (`at` 0), middle (0.5) or end (1) is level with the point.

        It is turned about that point by `turn` degrees, anticlockwise.
        """
        width, scale = width_of(text, size), size / lettering.EM
        self._elements.append(
            f'<g transform="translate({x} {y}) rotate({-turn}) '
            f'translate({-at * width} {0.35 * size}) scale({scale} {-scale})">'
            f"{lettering.line(text).svg}</g>"
        )
        cos, sin = math.cos(math.radians(turn)), math.sin(math.radians(turn))
        for along in (-at * width, (1 - at) * width):
            for across in (-0.6 * size, 0.6 * size):
                self.include(x + along * cos + across * sin, y - along * sin + across * cos)

    def add_legend_entry(self, number: int, name: str, x: float, y: float) -> None:
        self.fill(f"M{x} {y - 9}h36v18h-36z", COLOURS[number])
        self.include(x, y)
        self.write(name, x + LEGEND_INDENT, y)

    def add_title(self, paragraphs: list[str]) -> None:
        """Write over all that is drawn, in lines of about its width."""
        room, middle = max(self.right - self.left, 1000), (self.left + self.right) / 2
        lines = []
        for text in paragraphs:
            letters = len(text) * room / (width_of(text, TITLE_SIZE) or 1)
            lines += textwrap.wrap(text, max(int(letters), 1))
        self.include(middle, self.top - GAP)
        for line in reversed(lines):
            self.write(line, middle, self.top - 0.7 * TITLE_SIZE, TITLE_SIZE, at=0.5)

    def png(self) -> bytes:
        left, top = math.floor(self.left) - MARGIN, math.floor(self.top) - MARGIN
        width, height = math.ceil(self.right) + MARGIN - left, math.ceil(self.bottom) + MARGIN - top
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left} {top} {width} {height}">'
            f"{''.join(self._elements)}</svg>"
        )
        return resvg_py.svg_to_bytes(svg, background="white", skip_system_fonts=True)


def width_of(text: str, size: float = TEXT_SIZE) -> float:
    return lettering.line(text).width * size / lettering.EM


def figure(value: float) -> str:
    """With cents if it has any, and a small or a vast one with four digits."""
    return f"{value:,.2f}".removesuffix(".00") if 10 <= abs(value) < 1e18 else f"{value:.4g}"
