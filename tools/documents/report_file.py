"""Writes rows to a CSV or xlsx file, according to the suffix of its name."""

import io
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from tools.documents import csv_file
from tools.interface import File, ToolError

FORMATS = ("csv", "xlsx")
MOST_CELLS = 500_000  # This limits xlsx files only.
LONGEST_CELL = 32_767  # This is Excel's own limit.
# What XML cannot hold is written as _x0001_, so text that already looks like that is escaped too.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

Rows = Sequence[Sequence[Any]]


def named(wanted: str, subject: str, usual: str = "csv", formats: Collection[str] = FORMATS) -> str:
    """Check and complete the file name that the model asked for.

    A missing stem is made from `subject`, and a missing suffix is `usual`.
    """
    stem = wanted.strip()
    suffix = usual
    if found := re.fullmatch(r"(?s)(.*)\.([A-Za-z]{2,4})", stem):
        stem = found[1]
        suffix = found[2].lower()
    if suffix not in formats:
        raise ToolError(f"file_name must end in one of: .{', .'.join(formats)}.")
    stem = stem.strip(" .") or re.sub(r"\W+", "-", subject.lower())[:40].strip("-") or "report"
    return f"{stem[:80]}.{suffix}"


def of(name: str, rows: Rows) -> File:
    """Write the rows to a file of this name. The first row holds the headings."""
    return File(name, _xlsx(rows) if name.endswith(".xlsx") else csv_file.to_bytes(rows))


def _xlsx(rows: Rows) -> bytes:
    from openpyxl import Workbook  # It is slow to import.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    if len(rows) * len(rows[0]) > MOST_CELLS:
        raise ToolError(f"An xlsx file takes up to {MOST_CELLS} cells. Use .csv.")
    values = [[_value(value) for value in row] for row in rows]
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    for number, column in enumerate(zip(*values[:200], strict=True), 1):
        widest = max(len(str(value)) for value in column)
        sheet.column_dimensions[get_column_letter(number)].width = min(widest + 3, 60)

    def cell(value: Any, is_heading: bool) -> Any:
        made = WriteOnlyCell(sheet, value)
        if isinstance(value, str):
            made.data_type = "s"  # Otherwise =A1 would be a formula, and #N/A an error.
        elif type(value) is int:
            made.number_format = "0"  # Otherwise a long integer would be shown as 1.2E+11.
        if is_heading:
            made.font = Font(bold=True)
        return made

    for place, row in enumerate(values):
        sheet.append([cell(value, place == 0) for value in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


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
