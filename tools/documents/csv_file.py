"""CSV whose cells stay text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable
from typing import Any, TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class Numeral(str):
    """A number that is already written out. Its minus sign is no formula."""


def write(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write rows as CSV, with a quote before any text that looks like a formula."""
    csv.writer(file).writerows(map(_cell, row) for row in rows)


def to_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Rows as a CSV file that Excel opens correctly."""
    write(text := io.StringIO(), rows)
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for Latin-1.


def _cell(value: Any) -> Any:
    if type(value) is str and (
        value.lstrip().startswith(FORMULA_STARTS) or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value
