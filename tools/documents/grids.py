"""Reads CSV files and workbooks into grids of cells."""

import csv
import datetime
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tools import ToolError
from tools.documents import sparse
from tools.i18n import _, ngettext

SEPARATORS = "\t;|,"  # In a tie the earlier one wins, since a comma may be a decimal mark.
# A file's format is inferred from this many rows.
SAMPLE = 100
MOST_CELLS = 20_000_000
MOST_COLUMNS = 1000
# This turns full-width digits and non-breaking spaces into ASCII, and drops NUL.
LOOKALIKES = str.maketrans("０１２３４５６７８９．\u00a0\u202f", "0123456789.  ", "\0")
PADDING_TABS = re.compile(r'[,;|]"?\t+|\t+ *"?(?=[,;|])|^"?\t|\t"?\r?$', re.MULTILINE)

Row = list[Any]  # Cells are stripped strings. A workbook also gives numbers, dates and booleans.


class Cell(NamedTuple):
    """A value, and how many columns and rows it covers."""

    value: Any
    across: int
    down: int
    column: int = 0  # Columns count from 1. With 0, the cell takes the next free column.


class Grid(NamedTuple):
    """The cells of one sheet or CSV file, before a table is found among them."""

    sheet: str
    rows: list[Row]
    separator: str = ""
    lines: Sequence[int] = ()  # Each row's number in the file, if empty rows were skipped.
    caption: str = ""  # Words that stand outside the cells.


def from_text(text: str) -> list[Grid]:
    """Split delimited text into cells."""
    if any(chr(lookalike) in text for lookalike in LOOKALIKES):
        text = text.translate(LOOKALIKES)
    text = _composed(text)
    csv.field_size_limit(len(text) + 1)
    if declared := re.match(r'"?sep=(.)"?\r?\n', text, re.IGNORECASE):
        separator = declared[1]
        text = "\n" + text[declared.end() :]
    else:
        separator = _separator(text[:200_000])
    rows = [list(map(str.strip, row)) for row in _reader(text, separator)]
    if '="' in text:  # Exports write ="007" so that a spreadsheet keeps the zeros.
        rows = [[c[2:-1] if c[:2] == '="' and c[-1] == '"' else c for c in row] for row in rows]
    if rows and rows[-1] and text.count('"') % 2 and "\n" in rows[-1][-1]:
        raise ToolError(_("A quotation mark in row {row} is never closed.", row=len(rows)))
    return [Grid("", rows, separator)]


def is_tabbed(text: str) -> bool:
    """Whether a text file is what a spreadsheet saves as "tab delimited"."""
    lines = [line for line in text[:200_000].splitlines()[:SAMPLE] if line.strip()]
    beside = sum("\t" in line.strip() for line in lines)
    return beside > max(1, len(lines) / 2) and len({line.count("\t") for line in lines}) == 1


def from_workbook(content: bytes) -> list[Grid]:
    """Read each sheet of a workbook into a grid."""
    import python_calamine

    content, lines = sparse.closed_up(content)
    workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    # The library cannot load merged cells from an OpenDocument file.
    mergeable = not content.startswith(b"mimetype", 30)
    grids = []
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=mergeable)
        last_row, last_column = sheet.end or (0, 0)
        if (last_row + 1) * (last_column + 1) > MOST_CELLS:
            raise ToolError(too_large())
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows: list[Row] = [list(map(_tidied, row)) for row in cells]
        merged = sheet.merged_cell_ranges if mergeable else None
        for (top, left), (bottom, right) in merged or ():
            if left == right <= last_column:
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = _merged_value(rows[top][left])
        grids.append(Grid(name, rows, lines=lines))
    return grids


def unmerged(sheet: str, lines: dict[int, list[Cell]], caption: str = "") -> Grid:
    """Build a grid from cells that may span several rows or columns, as in an HTML table."""
    rows: list[Row] = []
    # For each column, this holds the last row of a merged cell and the value to repeat.
    covered: dict[int, tuple[int, Any]] = {}
    for line, cells in lines.items():
        covered = {column: cover for column, cover in covered.items() if cover[0] >= line}
        placed = {column: cover[1] for column, cover in covered.items()}
        column = 0
        for cell in cells:
            column = max(column, cell.column - 1)
            while column in placed:
                column += 1
            if column >= MOST_COLUMNS or column * len(rows) > MOST_CELLS:
                raise ToolError(too_large())
            placed[column] = value = _tidied(cell.value)
            span = range(column, min(column + cell.across, MOST_COLUMNS))
            if cell.down > 1:
                below = _merged_value(value) if cell.across == 1 else ""
                covered |= dict.fromkeys(span, (line + cell.down - 1, below))
            column = span.stop
        rows.append([placed.get(n, "") for n in range(max(placed, default=-1) + 1)])
    width = max(map(len, rows), default=0)
    if width * len(rows) > MOST_CELLS:
        raise ToolError(too_large())
    rows = [row + [""] * (width - len(row)) for row in rows]
    return Grid(sheet, rows, lines=list(lines), caption=caption)


def _merged_value(cell: Any) -> Any:
    """Return the value for a merged cell's later rows.

    A label is repeated in each, but a number is not, so that a sum counts it once.
    """
    is_amount = re.fullmatch(r"\W*[\d\s'’]+([.,]\d{3})*([.,]\d+)?\W*", str(cell))
    return "" if is_amount or isinstance(cell, int | float) else cell


def too_large() -> str:
    """Return the message for a table that is too large."""
    return ngettext(
        "It has more than {columns} columns or {count:,} cell.",
        "It has more than {columns} columns or {count:,} cells.",
        MOST_CELLS,
        columns=MOST_COLUMNS,
    )


def _tidied(cell: Any) -> Any:
    if isinstance(cell, float):
        return cell
    cell = getattr(cell, "value", cell)  # An error such as #DIV/0! is text, not an empty cell.
    if not isinstance(cell, str):
        return cell
    if not cell.isascii() or "\0" in cell:
        cell = _composed(cell).translate(LOOKALIKES)
    return cell.strip()


def _composed(text: str) -> str:
    """Join accents to their letters. A Mac may store them apart, and a query would then miss."""
    return unicodedata.normalize("NFC", text)


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _separator(sample: str) -> str:
    """Guess the separator: the one that splits the rows most regularly."""
    # Exports put a tab beside a long id to stop Excel from rounding it. Such a tab is no separator.
    has_tabs = "\t" in sample and "\t" in PADDING_TABS.sub("", sample)
    candidates = SEPARATORS if has_tabs else SEPARATORS[1:]
    scores = {mark: _regularity(sample, mark) for mark in candidates if mark in sample}
    if not any(scores.values()):
        return "\t"
    best = max(scores, key=scores.__getitem__)
    return ";" if best == "," and _is_one_column(sample) else best


def _regularity(text: str, separator: str) -> int:
    """Count the rows that a separator splits into the most common number of cells."""
    rows = itertools.islice(filter(any, _reader(text, separator)), SAMPLE)
    # A separator may end the rows and not the header, so an empty last cell counts both ways.
    widths = Counter(
        n for row in rows for n in {len(row), len(row) - (not row[-1].strip())} if n > 1
    )
    return max(widths.values(), default=0)


def _is_one_column(text: str) -> bool:
    """Whether the text is a single heading above numbers with decimal commas."""
    heading, *lines = text.strip().splitlines()[:SAMPLE]
    numbers = (re.fullmatch(r"-?[\d.]+(,\d+)?|", line.strip()) for line in lines)
    return "," not in heading and all(numbers)


def as_text(cell: Any) -> str:
    """Format a cell's value as text."""
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
