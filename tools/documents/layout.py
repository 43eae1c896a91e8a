"""Locates the tables in a grid: their headers, their rows, and the titles and notes around them.

In this module a "figure" is a cell that holds a number or a date, and a "place" is an index.
"""

import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

from tools import ToolError
from tools.documents.columns import MISSING
from tools.documents.grids import MOST_CELLS, MOST_COLUMNS, SAMPLE, Grid, Row, as_text, too_large
from tools.i18n import _, ngettext

FIGURE = re.compile(r"[-+(]?\W{0,2}\d[\d.,'/: -]*\W{0,2}")
MOST_TABLES = 50  # A sheet that seems to hold more tables than this is read as one.

Numbered = list[tuple[int, Row]]  # The rows that are not empty, with their numbers in the file.


class Layout(NamedTuple):
    """A table: its column names, its rows, and what stood around them."""

    names: list[str]
    rows: list[Row]
    lines: list[int]  # Each row's number in the file.
    title: str
    set_aside: list[str]  # What stood above and below the table.
    doubts: list[str]


def lay_out(grid: Grid) -> list[Layout]:
    """Find the tables in a grid, from top to bottom."""
    lines = zip(grid.lines or itertools.count(1), grid.rows, strict=False)
    numbered = [entry for entry in lines if entry[1].count("") < len(entry[1])]
    return [_table(block, grid.separator) for block in _blocks(numbered)] if numbered else []


def spelled(row: Row) -> str:
    """Join a row's cells into one line of text."""
    return " ".join(as_text(cell) for cell in row if cell != "")


def _blocks(numbered: Numbered) -> list[Numbered]:
    """Split the rows into tables. A new one starts at a header after an empty row or a title."""
    spacing = 2 if numbered[-1][0] - numbered[0][0] > 1.7 * len(numbered) > 8 else 1
    breaks = [
        place
        for place, ((above, row), (line, _row)) in enumerate(itertools.pairwise(numbered[:-1]), 1)
        if line > above + spacing or len(row) - row.count("") == 1
    ]
    cuts = [0]
    start = None  # This is the index of the current table's header, found when first needed.
    for place in breaks:
        row = numbered[place][1]
        if _filled_count(row) < 2 or not _is_heading(row):
            continue
        top = _title_place(numbered, place, cuts[-1])
        block = numbered[cuts[-1] : min(top, cuts[-1] + SAMPLE)]
        if not block:
            continue
        if start is None or len(block) < SAMPLE:
            start = _header_place(block)
        if len(cuts) == 1 and not _is_table(block[start:], row):
            start = None
            continue
        titles = [title for _line, title in numbered[top:place]]
        if _trimmed(row) == _trimmed(block[start][1]):
            is_new = any(title not in [r for _line, r in block[:start]] for title in titles)
        else:
            below = [r for _line, r in numbered[place + 1 : place + 6]]
            is_apart = numbered[top][0] > numbered[top - 1][0] + spacing
            is_new = _starts_new_table(row, below, block[start:], is_apart and bool(titles))
        if is_new:
            cuts.append(top)
            start = None
        if len(cuts) > MOST_TABLES:
            return [numbered]
    return [numbered[top:end] for top, end in itertools.pairwise([*cuts, len(numbered)])]


def _title_place(numbered: Numbered, place: int, earliest: int) -> int:
    """Return the index of the first title row above the header at `place`."""
    top = place
    while top > max(earliest, place - 5):
        row = numbered[top - 1][1]
        if _filled_count(row) > 1 and not _starts_with_label(row):
            break
        if top < place and numbered[top - 1][0] + 1 < numbered[top][0]:
            break
        top -= 1
    return top


def _is_table(block: Numbered, next_header: Row) -> bool:
    """Whether the rows are a table, rather than the details at the top of a bank statement."""
    header, *rows = (row for _line, row in block if _filled_count(row) > 1 or row is block[0][1])
    if not rows or _starts_with_label(header):
        return False
    if _filled_count(header) >= _filled_count(next_header) or len(block) > SAMPLE / 2:
        return True
    return len(rows) > 1 and _is_heading(header) and bool(_figure_columns(rows, 1))


def _starts_new_table(row: Row, below: list[Row], table: Numbered, is_titled: bool) -> bool:
    """Whether a row of words is the header of the rows below, not a row of the table above."""
    header, *above = (cells for _line, cells in table)
    places = _filled_columns(row)
    if not _usual_columns(below) - {0} <= places:
        return False
    if any(n < len(cells) and cells[n] == row[n] for cells in above for n in places):
        return False
    figures = _figure_columns(below[:1], 1)
    if any(not _is_figure(row[n]) or len(places) > 2 for n in places & figures):
        return all(as_text(row[n]) not in MISSING for n in places & figures)
    changes_kind = bool(places & _figure_columns(above, 0.9)) and not figures
    return not _has_figures(row) and (changes_kind or is_titled or places > _filled_columns(header))


def _table(numbered: Numbered, separator: str) -> Layout:
    """Separate one table's header and body from its titles, units and footnotes."""
    start = _header_place(numbered[:SAMPLE])
    header = numbered[start][1]
    end = len(numbered)
    while end > start + 2 and _is_footnote(numbered, end - 1, start):
        end -= 1
    aside = [spelled(row) for _line, row in numbered[:start] + numbered[end:]]
    body = numbered[start + 1 : end]
    doubts = []
    if _is_data(header, body[0][1] if body else []):
        header = []
        body = numbered[start:end]
    elif again := [place for place, (_line, row) in enumerate(body) if row == header]:
        aside.append(f"the header again, first in row {body[again[0]][0]}")
        titles = [row for _line, row in numbered[:start]]
        if apart := [p for p in again if p and _is_break(body[p - 1], body[p][0], titles)]:
            words = _("The headings come again in row {row}. I read it all as one table.")
            doubts.append(words.format(row=body[apart[0]][0]))
        body = [entry for entry in body if entry[1] != header and entry[1] not in titles]
    if header and len(body) > 1 and _is_units(body[0][1], body[1][1]):
        units = zip(header, body.pop(0)[1], strict=False)
        aside += [f"{name} is in {unit}" for name, unit in units if unit]
    rows = [row for _line, row in body]
    lines = [line for line, _row in body]
    widths = set(map(len, rows))
    width = max([len(header), *widths])
    if width > MOST_COLUMNS or width * len(body) > MOST_CELLS:
        raise ToolError(too_large())
    uneven = body if widths != {len(header)} else []
    for line, row in uneven:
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
                    separator=separator,
                )
            )
        row.extend([""] * (width - len(row)))
    names = [as_text(cell) for cell in header] + [""] * (width - len(header))
    above = [
        row
        for _line, row in numbered[:start]
        if _filled_count(row) > 1 and not _starts_with_label(row)
    ]
    if len(above) > 2:
        words = _(
            "The rows above row {row} look like another table, and are left out. "
            "Give each table a sheet of its own."
        )
        doubts.append(words.format(row=numbered[start][0]))
    elif header and start and _may_be_header(numbered[start - 1], numbered[start], rows[:SAMPLE]):
        words = _("I take row {row} for the headings, but they could be in the row above.")
        doubts.append(words.format(row=numbered[start][0]))
    title = aside[0] if start and _filled_count(numbered[0][1]) == 1 else ""
    return Layout(names, rows, lines, title, aside, doubts)


def _may_be_header(above: tuple[int, Row], header: tuple[int, Row], rows: list[Row]) -> bool:
    """Whether the row over the header names every column in use, as a header would."""
    (line, row), usual = above, _usual_columns(rows)
    is_alike = line + 1 == header[0] and len(row) == len(header[1]) and not _has_figures(row)
    return (
        is_alike and len(usual) > 1 and usual <= _filled_columns(row) < _filled_columns(header[1])
    )


def _is_break(above: tuple[int, Row], line: int, titles: list[Row]) -> bool:
    """Whether an empty row or a new title stands over a repeated header."""
    return above[1] not in titles and (above[0] + 1 < line or _filled_count(above[1]) == 1)


def _filled_columns(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row) if cell != ""}


def _trimmed(row: Row) -> Row:
    return row[: max(_filled_columns(row)) + 1]


def _usual_columns(rows: list[Row]) -> set[int]:
    """Return the columns that most of the rows fill."""
    counts = Counter(itertools.chain.from_iterable(map(_filled_columns, rows)))
    return {place for place, count in counts.items() if 2 * count > len(rows)}


def _figure_columns(rows: list[Row], share: float) -> set[int]:
    """Return the columns in which at least this share of the rows have a figure."""
    counts = Counter(
        place for row in rows for place in _filled_columns(row) if _is_figure(row[place])
    )
    return {place for place, count in counts.items() if count >= share * len(rows)}


def _is_heading(row: Row) -> bool:
    """Whether a row has only words, or words and consecutive years."""
    figures = [as_text(cell) for cell in row if _is_figure(cell)]
    years = [int(figure) for figure in figures if re.fullmatch(r"(19|20)\d\d", figure)]
    is_run = len(years) > 1 and all(abs(a - b) == 1 for a, b in itertools.pairwise(years))
    return not figures or (is_run and len(years) == len(figures))


def _filled_count(row: Row) -> int:
    return len(row) - row.count("")


def _is_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(FIGURE.fullmatch(cell))


def _has_figures(row: Row) -> bool:
    return any(map(_is_figure, row))


def _starts_with_label(row: Row) -> bool:
    """Whether the first cell ends in a colon, as in "Period:"."""
    return str(row[0]).endswith((":", "："))


def _header_place(numbered: Numbered) -> int:
    """Return the index of the header, starting from the first full row that is not a title."""
    numbered = _without_remarks(numbered)
    rows = [row for _line, row in numbered]
    fullest = max(map(_filled_count, rows))
    full = [place for place, row in enumerate(rows) if _filled_count(row) == fullest]

    def is_title(place: int) -> bool:
        if place + 1 == len(rows):
            return True
        apart = numbered[place + 1][0] > numbered[place][0] + 1 and fullest <= 2 and place < 4
        labelled = _starts_with_label(rows[place]) and _has_figures(rows[place])
        return labelled or (apart and not _has_figures(rows[place + 1]))

    return _header_over(numbered, next((p for p in full if not is_title(p)), full[0]))


def _without_remarks(numbered: Numbered) -> Numbered:
    """Blank the remarks beside rows of data, so that such a row cannot pass for the header.

    A remark stands to the right of the usual columns, in a row that is otherwise like the next.
    """
    usual = _usual_columns([row for _line, row in numbered])
    if len(usual) < 2:
        return numbered
    width = max(usual) + 1
    result = numbered[:1]
    for place, ((line_above, above), (line, row)) in enumerate(itertools.pairwise(numbered), 1):
        if not _filled_count(row[width:]):
            result.append((line, row))
            continue
        neighbour = numbered[place + 1][1] if place + 1 < len(numbered) else above
        pairs = zip(row[:width], neighbour, strict=False)
        is_alike = all(_is_figure(a) == _is_figure(b) for a, b in pairs if "" not in (a, b))
        # A title with a comma in it is shorter than the rows.
        adjoins = line_above + 1 == line and len(above) >= len(row)
        continues = adjoins and usual <= _filled_columns(above) and not _starts_with_label(above)
        heads_more = _is_heading(row) and any(map(_is_figure, filter(None, neighbour[width:])))
        is_data = not heads_more and (continues or not _is_heading(row[:width]))
        blanked = row[:width] + [""] * (len(row) - width)
        result.append((line, blanked if is_alike and is_data else row))
    return result


def _header_over(numbered: Numbered, place: int) -> int:
    """Return the header's index, given that of the fullest row.

    They are usually the same. But if a column has no heading, a data row is fuller than the header,
    so the rows above are considered too.
    """
    if place == 0:
        return 0
    rows = [row for _line, row in numbered]
    row = rows[place]
    top = place

    def is_wide(above: Row) -> bool:
        unnamed_first = _filled_count(row) == 2 and above[0] == ""
        return unnamed_first or _filled_count(above) >= max(2, _filled_count(row) / 2)

    def adjoins(below: int) -> bool:
        return numbered[below - 1][0] + 1 == numbered[below][0]

    if _has_figures(row):
        while top and is_wide(rows[top - 1]) and _has_figures(rows[top]):
            top -= 1
        surely_data = (top == place - 1 and adjoins(place)) or _is_data(row, rows[place - 1])
        return top if surely_data and not _has_figures(rows[top]) else place
    below = rows[place + 1 :]
    usual = _usual_columns(below or rows[:place])
    while (
        top
        and adjoins(top)
        and _filled_count(rows[top - 1]) > 1
        and not _starts_with_label(rows[top - 1])
    ):
        if not (_has_figures(rows[top - 1]) or usual <= _filled_columns(rows[top - 1])):
            break
        if below and len(rows[top - 1]) < len(row) <= len(below[0]):
            break  # A title with a comma in it is shorter than the rows.
        top -= 1
        if not _has_figures(rows[top]) and _has_figures(rows[top + 1]):
            break
    if top == place:
        return place
    figures = _figure_columns(below, 0.5) & _filled_columns(row)
    recurs = any(
        cell != "" and cell == other[n]
        for other in below
        if other != row
        for n, cell in enumerate(row[: len(other)])
    )
    has_headings = not recurs and any(row[n] not in MISSING for n in figures)
    follows_figures = any(map(_has_figures, rows[top:place]))
    if _has_figures(rows[top]) or (has_headings and (len(usual) <= 2 or not follows_figures)):
        return place
    return top


def _is_footnote(numbered: Numbered, place: int, start: int) -> bool:
    """Whether a row is a lone cell under the table: text after a gap, or beyond its columns."""
    headed = _filled_columns(numbered[start][1])
    for earlier in range(place, max(start, place - 10), -1):
        line, row = numbered[earlier]
        column, *others = _filled_columns(row)
        is_words = column <= min(headed) and len(headed) > 1 and not _is_figure(row[column])
        if others or not (is_words or column > max(headed)):
            return False
        if numbered[earlier - 1][0] < line - 1 or (len(row) == 1 and len(headed) > 2):
            return True
    return False


def _is_units(row: Row, below: Row) -> bool:
    """Whether a row holds units: short words above figures, with an empty first cell."""
    pairs = itertools.zip_longest(row, below, fillvalue="")
    return row[0] == "" and all(
        not _is_figure(cell) and len(cell) <= 8 and _is_figure(under)
        for cell, under in pairs
        if cell != ""
    )


def _is_data(first: Row, second: Row) -> bool:
    """Whether the first row is data, not a header. Years, months and 1, 2, 3 can be headings."""
    figures = [as_text(cell) for cell in first if cell != "" and _is_figure(cell)]
    counting = len(figures) > 2 and figures == [str(n + 1) for n in range(len(figures))]
    periods = all(re.search(r"(?<!\d)(19|20)\d\d(?![\d,]|\.\d\d?$)", figure) for figure in figures)
    shapes = [
        [re.sub(r"\d", "0", as_text(c)) for c in row if _is_figure(c)] for row in (first, second)
    ]
    dated = bool(figures) and shapes[0] == shapes[1] and not any(map(str.isdigit, figures))
    return dated or not (counting or periods)
