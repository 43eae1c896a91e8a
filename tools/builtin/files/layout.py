"""Where among a grid's cells the table is: its header, and what stands above and below it."""

import itertools
import re
from typing import Any, NamedTuple

from tools import ToolError
from tools.builtin.files.grids import (
    MOST_CELLS,
    MOST_COLUMNS,
    SAMPLE,
    Grid,
    Row,
    as_text,
    too_large,
)
from tools.support.i18n import _, ngettext

FIGURE = re.compile(r"[-+(]?\W{0,2}\d[\d.,'/: -]*\W{0,2}")

Numbered = list[tuple[int, Row]]  # The rows that are not empty, with their numbers in the file.


class Layout(NamedTuple):
    """A grid's table: its column names, its rows, and what stood around them."""

    names: list[str]
    rows: list[Row]
    lines: list[int]  # Each row's number in the file.
    set_aside: list[str]  # What stood above and below the table.
    doubts: list[str]


def lay_out(grid: Grid) -> Layout | None:
    """Find the header and the rows of the table in a grid."""
    numbered = [(line, row) for line, row in enumerate(grid.rows, 1) if row.count("") < len(row)]
    if not numbered:
        return None
    start = _header_place(numbered[:SAMPLE])
    header, end = numbered[start][1], len(numbered)
    while _filled(header) > 2 and end > start + 2 and _is_footnote(numbered, end - 1, start):
        end -= 1
    aside = [" ".join(map(str, row)).strip() for _line, row in numbered[:start] + numbered[end:]]
    body = [(line, row) for line, row in numbered[start + 1 : end] if row != header]
    if _is_data(header, body[0][1] if body else []):
        header, body = [], numbered[start:end]
    elif len(body) > 1 and _is_units(body[0][1], body[1][1]):
        units = zip(header, body.pop(0)[1], strict=False)
        aside += [f"{name} is in {unit}" for name, unit in units if unit]
    width = max(len(header), max((len(row) for _line, row in body), default=0))
    if width > MOST_COLUMNS or width * len(body) > MOST_CELLS:
        raise ToolError(too_large())
    for line, row in body:
        if header and any(row[len(header) :]):
            raise ToolError(
                ngettext(
                    "Row {row} has {cells} cells under {count} heading. "
                    "A value with “{separator}” in it needs quotes.",
                    "Row {row} has {cells} cells under {count} headings. "
                    "A value with “{separator}” in it needs quotes.",
                    len(header),
                    row=line,
                    cells=len(row),
                    separator=grid.separator,
                )
            )
        row.extend([""] * (width - len(row)))
    names = [as_text(cell) for cell in header] + [""] * (width - len(header))
    rows, lines = [row for _line, row in body], [line for line, _row in body]
    doubts = []
    if sum(_filled(row) > 1 and not _is_labelled(row) for _line, row in numbered[:start]) > 2:
        words = _(
            "The rows above row {row} look like another table, and are left out. "
            "Give each table a sheet of its own."
        )
        doubts.append(words.format(row=numbered[start][0]))
    return Layout(names, rows, lines, aside, doubts)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(FIGURE.fullmatch(cell))


def _has_figures(row: Row) -> bool:
    return any(map(_is_figure, row))


def _is_labelled(row: Row) -> bool:
    return str(row[0]).endswith((":", "："))


def _header_place(numbered: Numbered) -> int:
    rows = [row for _line, row in numbered]
    fullest = max(map(_filled, rows))
    full = [place for place, row in enumerate(rows) if _filled(row) == fullest]

    def is_title(place: int) -> bool:
        if place + 1 == len(rows):
            return True
        apart = numbered[place + 1][0] > numbered[place][0] + 1 and fullest <= 2 and place < 4
        labelled = _is_labelled(rows[place]) and _has_figures(rows[place])
        return labelled or (apart and not _has_figures(rows[place + 1]))

    return _header_over(numbered, next((p for p in full if not is_title(p)), full[0]))


def _header_over(numbered: Numbered, place: int) -> int:
    """The fullest row is the header, unless a column with no heading is what makes it so."""
    rows = [row for _line, row in numbered]
    row, top = rows[place], place

    def is_wide(above: Row) -> bool:
        unnamed_first = _filled(row) == 2 and above[0] == ""
        return unnamed_first or _filled(above) >= max(2, _filled(row) / 2)

    def adjoins(below: int) -> bool:
        return numbered[below - 1][0] + 1 == numbered[below][0]

    if _has_figures(row):
        while top and is_wide(rows[top - 1]) and _has_figures(rows[top]):
            top -= 1
        surely_data = (top == place - 1 and adjoins(place)) or _is_data(row, rows[place - 1])
        return top if surely_data and not _has_figures(rows[top]) else place
    if any(map(_has_figures, rows[place:])):
        return place
    while top and is_wide(rows[top - 1]) and adjoins(top) and not _is_labelled(rows[top - 1]):
        top -= 1
    return top if top < place - 1 else place


def _is_footnote(numbered: Numbered, place: int, start: int) -> bool:
    """A lone cell of words under the table: a sentence, or set apart by an empty row."""
    for earlier in range(place, max(start, place - 10), -1):
        line, row = numbered[earlier]
        if _filled(row) != 1 or row[0] == "" or _is_figure(row[0]):
            return False
        if numbered[earlier - 1][0] < line - 1 or len(row) == 1:
            return True
    return False


def _is_units(row: Row, below: Row) -> bool:
    """A few short words under the header, each over a figure, in a row with no label."""
    pairs = itertools.zip_longest(row, below, fillvalue="")
    return row[0] == "" and all(
        not _is_figure(cell) and len(cell) <= 8 and _is_figure(under)
        for cell, under in pairs
        if cell != ""
    )


def _is_data(first: Row, second: Row) -> bool:
    """Whether a file has no header. Years, months and 1, 2, 3 can be headings."""
    figures = [as_text(cell) for cell in first if cell != "" and _is_figure(cell)]
    counting = len(figures) > 2 and figures == [str(n + 1) for n in range(len(figures))]
    periods = all(re.search(r"(?<!\d)(19|20)\d\d(?![\d,]|\.\d\d?$)", figure) for figure in figures)
    shapes = [
        [re.sub(r"\d", "0", as_text(c)) for c in row if _is_figure(c)] for row in (first, second)
    ]
    dated = bool(figures) and shapes[0] == shapes[1] and not any(map(str.isdigit, figures))
    return dated or not (counting or periods)
