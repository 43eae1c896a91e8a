"""`make_table`: rows that the model gathered, checked and then shown or sent."""

import datetime
import json
import re
from typing import Literal

from pydantic import BaseModel

from tools import File, Result, ToolError, tool
from tools.documents import report_file
from tools.support.text import aligned

Cell = str | int | float | None
MOST_SHOWN = 60


class Column(BaseModel, extra="forbid"):
    name: str
    type: Literal["text", "number", "date"] = "text"


@tool(read_only=True, inside=True, guests=True, untrusted=False)
def make_table(
    columns: list[Column],
    rows: list[list[Cell]],
    format: Literal["chat", "csv", "json"] = "chat",
    file_name: str = "",
) -> Result:
    """Give the user rows as a table or a file. Dates are ISO; an unknown value is null.

    Args:
        file_name: *.csv or *.xlsx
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
    usual = "json" if format == "json" else "csv"
    name = report_file.named(file_name, " ".join(names[:3]), usual, (*report_file.FORMATS, "json"))
    if name.endswith(".json"):
        records = [dict(zip(names, row, strict=True)) for row in checked]
        content = json.dumps(records, ensure_ascii=False, indent=2).encode()
        return Result(done, files=[File(name, content)])
    if file_name or format == "csv" or len(rows) > MOST_SHOWN:
        return Result(done, files=[report_file.of(name, [names, *checked])])
    texts = [
        ["" if cell is None else " ".join(str(cell).split()) for cell in row] for row in checked
    ]
    return Result(f"The user sees it now. {done}", display=aligned([names, *texts]))


def _checked(cell: Cell, column: Column, row: int) -> Cell:
    if cell is None or cell == "":
        return None
    try:
        if column.type == "number":
            number = re.fullmatch(r"-?\d+(\.\d+)?", cell) if isinstance(cell, str) else None
            if isinstance(cell, str) and not number:
                raise ValueError
            return (float if number[1] else int)(cell) if number else cell
        if column.type == "date":  # A year, or a year and month, is all that some sources give.
            datetime.date.fromisoformat(str(cell) + {4: "-01-01", 7: "-01"}.get(len(str(cell)), ""))
    except ValueError:
        wanted = "a plain number" if column.type == "number" else "a date such as 1815-12-10"
        raise ToolError(
            f"In row {row}, {column.name} must be {wanted} or null, not {cell!r}."
        ) from None
    return str(cell)
