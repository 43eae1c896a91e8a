"""Presents a query's rows to the model, or as a file. Values are exact, and any cut is stated."""

import datetime
import decimal
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tools import Result
from tools.documents import csv_file, report_file
from tools.i18n import ngettext

MOST_ROWS, MOST_CHARACTERS = 200, 15_000
MOST_FILE_ROWS, MOST_FILE_CHARACTERS = 100_000, 12_000_000
SAMPLE = 5  # The model sees this many rows of a file.

Rows = Iterable[Sequence[Any]]
Selection = tuple[list[str], Rows]  # The names of the columns, and the rows.


def name_for(sql: str, as_file: bool, wanted: str) -> str:
    """Name the file for a query's rows, by default after its table. Empty if none is wanted."""
    if not as_file and not wanted:
        return ""
    # The FROM in EXTRACT(year FROM day) names no table.
    sql = re.sub(r"(?i)\bextract\s*\(\s*\w+\s+from", "", sql)
    table = re.search(r"""(?i)\bfrom\s+(?:[\w"`]+\.)?["`]?(\w+)""", sql)
    return report_file.named(wanted, table[1] if table else "")


def fetch_limit(file_name: str) -> int:
    """How many rows to fetch: one more than is shown, to learn whether there are more."""
    return 1 + (MOST_FILE_ROWS if file_name else MOST_ROWS)


def present(names: Sequence[str], rows: Rows, file_name: str) -> Result:
    """Turn rows into the tool's result: text for the model, or a file if it has a name."""
    most_rows = MOST_FILE_ROWS if file_name else MOST_ROWS
    room = MOST_FILE_CHARACTERS if file_name else MOST_CHARACTERS
    cut = False
    kept: list[Sequence[Any]] = []
    lines = []
    for row in rows:
        line = literal(row)
        room -= len(line)
        if room < 0 or len(kept) == most_rows:
            cut = True
            break
        kept.append(row)
        lines.append(line)
    count = "1 row." if len(kept) == 1 else f"{len(kept)} rows."
    if cut:
        count = f"CUT after {count} There is more: aggregate or narrow the query"
        count += "." if file_name else ", or give a file_name."
    if not file_name:
        return Result("\n".join([literal(names), *lines, count]))
    file = report_file.of(file_name, [names, *(list(map(_cell, row)) for row in kept)])
    sample = "\n".join([literal(names), *lines[:SAMPLE]])[:MOST_CHARACTERS]
    warning = (
        ngettext(
            "The file holds only the first {count} row.",
            "The file holds only the first {count} rows.",
            len(kept),
        )
        if cut
        else ""
    )
    return Result(f"{count} It begins:\n{sample}", files=[file], receipt=warning)


def literal(value: Any) -> str:
    """Write a value as JSON, keeping every digit of a decimal."""
    match value:
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
        case decimal.Decimal():
            return f"{value:f}"
        case None | bool() | int() | float():
            return json.dumps(value)
    return json.dumps(as_text(value), ensure_ascii=False)


def as_text(value: Any) -> str:
    """Write bytes in hexadecimal, a date or a time in ISO form, and anything else as it is."""
    if isinstance(value, bytes | memoryview):
        return f"0x{value.hex()}"
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def _cell(value: Any) -> Any:
    """Convert a value to what a spreadsheet's cell can hold."""
    if isinstance(value, float | decimal.Decimal) and not decimal.Decimal(value).is_finite():
        return literal(value)  # As text it is escaped. Bare, -Infinity would be a formula.
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, decimal.Decimal):
        return csv_file.Numeral(f"{value:f}")
    return literal(value) if isinstance(value, list | dict) else as_text(value)
