"""Writes CSV files in which a spreadsheet cannot mistake text for a formula."""

import csv
import io
from collections.abc import Iterable
from typing import Any, TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class Numeral(str):
    """A number that is already formatted. It is not escaped, even if it starts with a minus."""


def write(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write rows as CSV, with a quote before any text that looks like a formula."""
    csv.writer(file).writerows(map(_cell, row) for row in rows)


def to_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Return rows as a CSV file that Excel opens correctly."""
    write(text := io.StringIO(), rows)
    # Without the byte order mark, Excel reads the file as Latin-1.
    return text.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    if type(value) is str and (
        value.lstrip().startswith(FORMULA_STARTS) or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value
