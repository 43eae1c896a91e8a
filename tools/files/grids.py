"""Cells from CSV and workbooks, and where among them the table is."""

import csv
import datetime
import io
import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

from tools import ToolError
from tools.files import documents
from tools.words import _

SEPARATORS = "\t;|,"  # In a tie the earlier wins: a comma may be a decimal one.
SAMPLE = 100
MOST_CELLS, MOST_COLUMNS = 20_000_000, 1000
LOOKALIKES = str.maketrans("０１２３４５６７８９．\u00a0\u202f", "0123456789.  ", "\0")
FIGURE = re.compile(r"[-+(]?\W{0,2}\d[\d.,'/: -]*\W{0,2}")

Row = list[Any]  # Strings, stripped; from a workbook also numbers, dates and booleans.


class Grid(NamedTuple):
    sheet: str
    rows: list[Row]
    separator: str = ""


class Layout(NamedTuple):
    names: list[str]
    rows: list[Row]
    lines: list[int]  # Each row's number in the file.
    set_aside: list[str]  # What stood above and below the table.


def from_csv(content: bytes) -> list[Grid]:
    text = documents.decode(content).translate(LOOKALIKES)
    csv.field_size_limit(len(text) + 1)
    if declared := re.match(r'"?sep=(.)"?\r?\n', text, re.IGNORECASE):
        separator, text = declared[1], "\n" + text[declared.end() :]
    else:
        separator = max(SEPARATORS, key=lambda candidate: _regularity(text[:200_000], candidate))
        if separator == "," and _is_one_column(text[:200_000]):
            separator = ";"
    reader = _reader(text, separator)
    rows = [[cell.strip() for cell in row] for row in reader]
    if rows and rows[-1] and text.count('"') % 2 and "\n" in rows[-1][-1]:
        raise ToolError(_("A quotation mark in row {row} is never closed.", row=len(rows)))
    return [Grid("", rows, separator)]


def from_workbook(content: bytes) -> list[Grid]:
    import python_calamine

    workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    mergeable = not content.startswith(b"mimetype", 30)  # Not in OpenDocument files.
    grids = []
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=mergeable)
        if sheet.height * sheet.width > MOST_CELLS:
            raise ToolError(_too_large())
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows: list[Row] = [list(map(_tidied, row)) for row in cells]
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or () if mergeable else ():
            # A label merged down over several rows belongs to each. A figure counts once.
            for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else ():
                row[left] = rows[top][left] if not isinstance(rows[top][left], int | float) else ""
        grids.append(Grid(name, rows))
    return grids


def _too_large() -> str:
    return _(
        "It has more than {columns} columns or {cells} cells.",
        columns=MOST_COLUMNS,
        cells=f"{MOST_CELLS:,}",
    )


def _tidied(cell: Any) -> Any:
    cell = getattr(cell, "value", cell)  # An error such as #DIV/0! is text, not an empty cell.
    return cell.translate(LOOKALIKES).strip() if isinstance(cell, str) else cell


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _regularity(text: str, separator: str) -> int:
    """How many rows it splits into the same number of cells."""
    rows = itertools.islice(filter(any, _reader(text, separator)), SAMPLE)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0)


def _is_one_column(text: str) -> bool:
    """A heading, and under it numbers with decimal commas."""
    heading, *lines = text.strip().splitlines()[:SAMPLE]
    numbers = (re.fullmatch(r"-?[\d.]+(,\d+)?|", line.strip()) for line in lines)
    return "," not in heading and all(numbers)


def lay_out(grid: Grid) -> Layout | None:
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
    width = max(len(header), max((len(row) for _line, row in body), default=0))
    if width > MOST_COLUMNS or width * len(body) > MOST_CELLS:
        raise ToolError(_too_large())
    for line, row in body:
        if header and any(row[len(header) :]):
            words = _(
                "Row {row} has {cells} cells under {headings} headings. "
                "A value with “{separator}” in it needs quotes."
            )
            raise ToolError(
                words.format(
                    row=line, cells=len(row), headings=len(header), separator=grid.separator
                )
            )
        row.extend([""] * (width - len(row)))
    names = [as_text(cell) for cell in header] + [""] * (width - len(header))
    return Layout(names, [row for _line, row in body], [line for line, _row in body], aside)


def as_text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(FIGURE.fullmatch(cell))


def _header_place(numbered: list[tuple[int, Row]]) -> int:
    """The first of the fullest rows, unless the one just above it is a header with gaps."""
    rows = [row for _line, row in numbered]
    fullest = max(map(_filled, rows))
    for place, (line, row) in enumerate(numbered[:-1]):
        labelled = str(row[0]).endswith((":", "：")) and any(map(_is_figure, row))
        apart = numbered[place + 1][0] > line + 1 and fullest <= 2 and place < 4
        if (
            _filled(row) < fullest
            or labelled
            or (apart and not any(map(_is_figure, rows[place + 1])))
        ):
            continue
        above = rows[place - 1] if place and numbered[place - 1][0] == line - 1 else []
        wordy = _filled(above) >= max(2, fullest / 2) and not any(
            map(_is_figure, filter(None, above))
        )
        unnamed_first = fullest == 2 and above[:1] == [""] and _filled(above) == 1
        return place - 1 if (wordy or unnamed_first) and any(map(_is_figure, row)) else place
    return next(place for place, row in enumerate(rows) if _filled(row) == fullest)


def _is_footnote(numbered: list[tuple[int, Row]], place: int, start: int) -> bool:
    """A lone cell of words under the table: a sentence, or set apart by an empty row."""
    for earlier in range(place, max(start, place - 10), -1):
        line, row = numbered[earlier]
        if _filled(row) != 1 or row[0] == "" or _is_figure(row[0]):
            return False
        if numbered[earlier - 1][0] < line - 1 or len(row) == 1:
            return True
    return False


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
