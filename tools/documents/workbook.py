"""Writes rows to an xlsx file, with dates as dates, formats for money, and columns that fit."""

import datetime
import functools
import io
import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from tools.documents import csv_file
from tools.interface import ToolError

MOST_CELLS = 500_000  # This limits xlsx files only.
LONGEST_CELL = 32_767  # This is Excel's own limit.
# What XML cannot hold is written as _x0001_, so text that already looks like that is escaped too.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
WIDEST_COLUMN = 60  # In characters. Longer text wraps.
LINE_HEIGHT, TALLEST_ROW = 15, 409  # In points. The second is Excel's limit.
FIRST_DAY = datetime.datetime(1900, 3, 1)  # noqa: DTZ001  # Spreadsheets disagree before it.
MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(?P<seconds>:\d\d(\.\d+)?)?(?P<zone>Z|[+-]\d\d:\d\d)?)?"
)
ID_HEADING = re.compile(r"(?i)(?:^|[\W_])(?:id|no|nr|number|code|sku|ref|version|phone)\W*$")

# What a column is known to hold. With None, its values decide.
Kind = Literal["text", "number", "money", "date"] | None
Cell = tuple[Any, str]  # A value and its number format.


def to_bytes(rows: Sequence[Sequence[Any]], kinds: Sequence[Kind] = ()) -> bytes:
    """Write the rows, of which the first holds the headings. Dates are given in ISO form."""
    from openpyxl import Workbook  # It is slow to import.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter

    if len(rows) * len(rows[0]) > MOST_CELLS:
        raise ToolError(f"An xlsx file takes up to {MOST_CELLS} cells. Use .csv.")
    columns = [
        _column(str(heading), values, kinds[place] if kinds else None)
        for place, (heading, *values) in enumerate(zip(*rows, strict=True))
    ]
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    sheet.page_setup.fitToHeight = 0  # It is printed one page wide, and as long as it takes.
    for number, column in enumerate(columns, 1):
        width = min(max(map(_width, column)) + 4, WIDEST_COLUMN)
        sheet.column_dimensions[get_column_letter(number)].width = width
    # The indent keeps text apart from the figures in the column before it.
    text_alignment = Alignment(horizontal="left", indent=1, wrap_text=True)

    def written(cell: Cell) -> Any:
        value, number_format = cell
        made = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            made.data_type = "s"  # Otherwise =A1 would be a formula, and #N/A an error.
            made.alignment = text_alignment
        elif number_format:
            made.number_format = number_format
        return made

    headings = [written(column[0]) for column in columns]
    for heading, column in zip(headings, columns, strict=True):
        heading.font = Font(name="Calibri", size=11, bold=True)
        heading.fill = PatternFill("solid", fgColor="E9EEF5")
        if any(value is not None and not isinstance(value, str) for value, _format in column):
            heading.alignment = Alignment(horizontal="right", wrap_text=True)
    sheet.append(headings)
    for number, row in enumerate(zip(*(column[1:] for column in columns), strict=True), 2):
        # Not every spreadsheet makes a row taller by itself when its text wraps.
        if (lines := max(_line_count(value) for value, _format in row)) > 1:
            sheet.row_dimensions[number].height = min(lines * LINE_HEIGHT, TALLEST_ROW)
        sheet.append([written(cell) for cell in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


def _column(heading: str, given: Sequence[Any], kind: Kind) -> list[Cell]:
    """A column's cells, beginning with its heading."""
    values = [_value(value) for value in given]
    is_id = kind in (None, "number") and bool(ID_HEADING.search(heading))
    has_currency = any(unicodedata.category(char) == "Sc" for char in heading)
    shared_format = "" if is_id else _decimal_format(values, kind == "money" or has_currency)
    cells: list[Cell] = [(_value(heading), "")]
    for value in values:
        if isinstance(value, str):
            cells.append((value, "") if is_id or kind == "text" else _date_or_text(value))
        elif type(value) is int:
            # Without a format, a long integer would be shown as 1.2E+11.
            cells.append((value, shared_format or "0"))
        else:
            cells.append((value, shared_format if isinstance(value, float | Decimal) else ""))
    return cells


def _decimal_format(values: Sequence[Any], is_money: bool) -> str:
    """The format that lines up a column of amounts, or nothing if it holds other numbers.

    A database does not say which columns are money, so any with up to four decimals counts.
    The format never hides a digit, except for the noise in a float's last places.
    """
    places = 0
    for value in values:
        if isinstance(value, float | Decimal) and math.isfinite(value):
            number = Decimal(f"{value:.13g}") if isinstance(value, float) else value
            places = max(places, -int(number.as_tuple().exponent))
    if is_money or 0 < places <= 4:
        return "#,##0." + "0" * min(max(places, 2), 15)
    return ""


def _date_or_text(text: str) -> Cell:
    found = MOMENT.fullmatch(text)
    if not found:
        return text, ""
    try:
        moment = datetime.datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:  # There is no such day.
        return text, ""
    if moment < FIRST_DAY:
        return text, ""
    if not found["time"]:
        return moment.date(), "yyyy-mm-dd"
    number_format = "yyyy-mm-dd hh:mm:ss" if found["seconds"] else "yyyy-mm-dd hh:mm"
    if found["zone"]:  # A cell has no time zone, so its format shows the offset.
        number_format += f' "{found["zone"]}"'
    return moment, number_format


def _width(cell: Cell) -> float:
    """About how many digits wide the cell is when it is shown."""
    value, number_format = cell
    if isinstance(value, datetime.date):
        return len(number_format)
    if number_format.startswith("#"):
        return len(f"{value:,.0f}") + len(number_format.removeprefix("#,##0"))
    lines = ("" if value is None else str(value)).split("\n")
    return max(sum(map(_character_width, line[:WIDEST_COLUMN])) for line in lines)


def _line_count(value: Any) -> int:
    """About how many lines a value takes in a column of the greatest width."""
    if not isinstance(value, str):
        return 1
    widths = (sum(map(_character_width, line)) for line in value.split("\n"))
    return sum(1 + int(width // (WIDEST_COLUMN - 4)) for width in widths)


@functools.cache
def _character_width(char: str) -> float:
    if unicodedata.east_asian_width(char) in "WF":
        return 2
    return 1.3 if char.isupper() else 1


def _value(value: Any) -> Any:
    """Convert a value to one that an xlsx cell can hold without loss."""
    if isinstance(value, csv_file.Numeral) or type(value) is int:
        number = Decimal(value)
        # A spreadsheet keeps 15 digits. A number that would lose units or cents stays text.
        if abs(number) >= 10**13 and Decimal(f"{number:.15g}") != number:
            return str(value)
        return value if type(value) is int else number
    if isinstance(value, str):
        value = NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(value) > LONGEST_CELL:
            raise ToolError(f"An xlsx cell takes up to {LONGEST_CELL} characters. Use .csv.")
    return value
