"""Turns a file's grids into a SQLite database, and queries such databases."""

import itertools
import re
import sqlite3
from collections.abc import Collection

from tools import Result, ToolError
from tools.builtin.files import totals
from tools.builtin.files.columns import Column
from tools.builtin.files.grids import Grid
from tools.builtin.files.layout import Layout, lay_out
from tools.builtin.sql import rows, sqlite
from tools.support.i18n import _

SAMPLE = 3


def build(
    stem: str, sheets: list[Grid], taken: list[str]
) -> tuple[str, bytes, tuple[str, ...], tuple[str, ...]]:
    """The description for the model, the database, its tables, and the doubts."""
    layouts = [(grid, layout) for grid in sheets if (layout := lay_out(grid))]
    if not layouts:
        raise ToolError(_("It has no rows."))
    db = sqlite3.connect(":memory:")
    names: list[str] = []
    descriptions, doubts = [], []
    for grid, layout in layouts:
        name = _identifier(grid.sheet if len(layouts) > 1 else stem, "sheet", [*taken, *names])
        columns, notes, unsure = _columns(grid, layout)
        values = [column.values() for column in columns]
        declared = ", ".join(f'"{column.name}" {column.kind}' for column in columns)
        db.execute(f'CREATE TABLE "{name}" ({declared})')
        db.executemany(
            f'INSERT INTO "{name}" VALUES ({",".join("?" * len(columns))})',
            zip(*values, strict=True),
        )
        unsure += [
            _(
                "The column {name} is kept as text. {reason}",
                name=name + "." + c.name,
                reason=c.doubt,
            )
            for c in columns
            if c.doubt
        ]
        sample = (
            rows.literal(row)[:500] for row in itertools.islice(zip(*values, strict=True), SAMPLE)
        )
        descriptions += [f"Table {name} ({declared}), {len(values[0])} rows, beginning:", *sample]
        descriptions += [f"{c.name} is in {c.unit}." for c in columns if c.unit] + notes + unsure
        names.append(name)
        doubts += unsure
    db.commit()
    return "\n".join(descriptions), db.serialize(), tuple(names), tuple(doubts)


def query(databases: list[bytes], sql: str, seconds: float, file_name: str) -> Result:
    """Run a SELECT on the tables that were built from files."""
    db = sqlite3.connect(":memory:")
    for number, database in enumerate(databases):
        db.execute(f"ATTACH ':memory:' AS file{number}")
        db.deserialize(database, name=f"file{number}")
    return sqlite.query(db, sql, seconds, file_name, typed=True)


def _columns(grid: Grid, layout: Layout) -> tuple[list[Column], list[str], list[str]]:
    """With notes for the model, and doubts for the sender too."""
    notes = [f"Outside the table: {text[:200]}" for text in layout.set_aside[:10]]
    columns = _typed(grid, layout, range(len(layout.rows)))
    left_out, odd = totals.find(layout.rows, columns)
    if left_out:
        lines = ", ".join(str(layout.lines[place]) for place in sorted(left_out)[:20])
        notes.append(f"Left out, because they hold totals: rows {lines}.")
        columns = _typed(grid, layout, [p for p in range(len(layout.rows)) if p not in left_out])
    words = _("Row {row} looks like a total but does not add up, so it counts as an ordinary row.")
    doubts = [words.format(row=layout.lines[place]) for place in odd[:3]]
    return columns, notes, [*layout.doubts, *doubts]


def _typed(grid: Grid, layout: Layout, places: Collection[int]) -> list[Column]:
    lines, kept = (
        [layout.lines[place] for place in places],
        [layout.rows[place] for place in places],
    )
    columns: list[Column] = []
    for number, heading in enumerate(layout.names):
        cells = [row[number] for row in kept]
        if heading or cells.count("") < len(cells):
            name = _identifier(heading, f"column_{number + 1}", [c.name for c in columns])
            columns.append(Column(name, cells, lines))
    marks = {mark for c in columns if c.is_numeric and len(c.marks) == 1 for mark in c.marks}
    orders = {order for c in columns if len(c.dates) == 1 for order in c.dates}
    for column in columns:
        # Where commas separate cells, a point is a decimal point unless the file shows otherwise.
        usual = (
            {"."}
            if grid.separator == "," and not any("," in str(c) for c in column.cells)
            else set()
        )
        column.settle(marks or usual, orders)
    return columns


def _identifier(text: str, otherwise: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W+", "_", text.lower()).strip("_")[:60] or otherwise
    name = f"_{name}" if name[0].isdigit() or name.startswith("sqlite_") else name
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)
