"""Writes rows to a CSV or xlsx file, according to the suffix of its name."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from tools.documents import csv_file, workbook
from tools.interface import File, ToolError

FORMATS = ("csv", "xlsx")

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


def of(name: str, rows: Rows, kinds: Sequence[workbook.Kind] = ()) -> File:
    """Write the rows to a file of this name. The first row holds the headings."""
    is_workbook = name.endswith(".xlsx")
    return File(name, workbook.to_bytes(rows, kinds) if is_workbook else csv_file.to_bytes(rows))
