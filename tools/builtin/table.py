"""The `make_table` tool, which checks rows that the model gathered, and shows or sends them."""

import datetime
import json
import re
from typing import Literal

from pydantic import BaseModel

from tools import File, Internal, Result, ToolError, tool
from tools.documents import report_file
from tools.support.text import aligned

Cell = str | int | float | None
MOST_SHOWN = 60  # A table with more rows is sent as a file.


class Column(BaseModel, extra="forbid"):
    name: str
    type: Literal["text", "number", "money", "date"] = "text"


@tool(read_only=True, inside=True, guests=True, untrusted=False, internal=Internal(rare=True))
def make_table(
    columns: list[Column],
    rows: list[list[Cell]],
    format: Literal["chat", "csv", "json"] = "chat",
    file_name: str = "",
) -> Result:
    """Make a table or a spreadsheet. The user gets it directly, so do not repeat its rows.

    Args:
        rows: Give one value for each column: dates in ISO form, and null if it is unknown.
        file_name: To send a file, give a name that ends in .csv, .xlsx or .json.
    """
    names = [column.name for column in columns]
    if not names or len(set(names)) < len(names):
        raise ToolError("Give each column a name of its own.")
    checked = []
    for number, row in enumerate(rows, 1):
        if len(row) != len(columns):
            raise ToolError(f"Row {number} has {len(row)} values for {len(columns)} columns.")
        checked.append(
            [_checked(cell, column, number) for cell, column in zip(row, columns, strict=True)]
        )
    done = f"The table has {len(rows)} rows. Do not repeat them."
    default_format = "json" if format == "json" else "csv"
    name = report_file.named(
        file_name, " ".join(names[:3]), default_format, (*report_file.FORMATS, "json")
    )
    if name.endswith(".json"):
        records = [dict(zip(names, row, strict=True)) for row in checked]
        content = json.dumps(records, ensure_ascii=False, indent=2).encode()
        return Result(done, files=[File(name, content)])
    if file_name or format == "csv" or len(rows) > MOST_SHOWN:
        kinds = [column.type if "type" in column.model_fields_set else None for column in columns]
        return Result(done, files=[report_file.of(name, [names, *checked], kinds)])
    texts = [
        ["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in checked
    ]
    return Result(f"The user sees it now. {done}", display=aligned([names, *texts]))


def _checked(cell: Cell, column: Column, row: int) -> Cell:
    """Convert a cell to its column's type. Raises `ToolError` if it does not fit."""
    if cell is None or cell == "":
        return None
    try:
        if column.type in ("number", "money"):
            return _number(cell) if isinstance(cell, str) else cell
        if column.type == "date":
            # Some sources give only a year, or a year and a month, so those are accepted too.
            padding = {len("1815"): "-01-01", len("1815-12"): "-01"}.get(len(str(cell)), "")
            datetime.date.fromisoformat(f"{cell}{padding}")
    except ValueError:
        wanted = "a date such as 1815-12-10" if column.type == "date" else "a plain number"
        raise ToolError(
            f"In row {row}, {column.name} must be {wanted} or null, not {cell!r}."
        ) from None
    return str(cell)


def _number(text: str) -> int | float:
    if not re.fullmatch(r"-?\d+(\.\d+)?", text):
        raise ValueError(f"{text!r} is not a plain number.")
    return float(text) if "." in text else int(text)
