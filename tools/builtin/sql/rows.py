"""A query's rows, for the model or as a file: values are exact, and a cut is stated."""

import datetime
import decimal
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from tools import Result
from tools.documents import csv_file, report_file
from tools.i18n import ngettext

MOST_ROWS, MOST_CHARACTERS = 200, 15_000
MOST_FILE_ROWS, MOST_FILE_CHARACTERS = 100_000, 12_000_000
SAMPLE = 5

Rows = Iterable[Sequence[Any]]


def name_for(sql: str, as_file: bool, wanted: str) -> str:
    """The name of the file for a query's rows, by default its table's. Empty if none is wanted."""
    if not as_file and not wanted:
        return ""
    # The FROM in EXTRACT(year FROM day) names no table.
    sql = re.sub(r"(?i)\bextract\s*\(\s*\w+\s+from", "", sql)
    table = re.search(r"""(?i)\bfrom\s+(?:[\w"`]+\.)?["`]?(\w+)""", sql)
    return report_file.named(wanted, table[1] if table else "")


def most(file_name: str) -> int:
    """How many rows to fetch: one more than is shown, to learn whether there are more."""
    return 1 + (MOST_FILE_ROWS if file_name else MOST_ROWS)


def present(names: Sequence[str], rows: Rows, file_name: str) -> Result:
    """Turn rows into the tool's result: text for the model, or a file if it has a name."""
    room, cut = MOST_FILE_CHARACTERS if file_name else MOST_CHARACTERS, False
    kept: list[Sequence[Any]] = []
    lines = []
    for row in itertools.islice(rows, most(file_name)):
        line = literal(row)
        room -= len(line)
        if cut := room < 0 or len(kept) == most(file_name) - 1:
            break
        kept.append(row)
        lines.append(line)
    count = f"{len(kept)} row{'s' * (len(kept) != 1)}."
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
    """JSON, with decimals to their last digit."""
    match value:
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
        case decimal.Decimal():
            return f"{value:f}"
        case None | bool() | int() | float():
            return json.dumps(value)
    return json.dumps(_text(value), ensure_ascii=False)


def _text(value: Any) -> str:
    if isinstance(value, bytes | memoryview):
        return f"0x{value.hex()}"
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def _cell(value: Any) -> Any:
    if isinstance(value, float | decimal.Decimal) and not decimal.Decimal(value).is_finite():
        return literal(value)  # As text, since a spreadsheet takes -Infinity for a formula.
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, decimal.Decimal):
        return csv_file.Numeral(f"{value:f}")
    return literal(value) if isinstance(value, list | dict) else _text(value)
