"""Turns a file's grids into a SQLite database, and queries such databases."""

import itertools
import math
import re
import sqlite3
from collections.abc import Collection

from tools import Result, ToolError
from tools.files import grids
from tools.files.columns import Column, day_first
from tools.files.grids import Grid, Layout
from tools.sql import rows, sqlite
from tools.words import _

SAMPLE = 3
TOTAL = re.compile(
    r"((grand|sub)[ -]?)?totals?|sum|summe|gesamt(summe)?|suma|итого|всего|[合总總小][计計]",
    re.IGNORECASE,
)


def build(
    stem: str, sheets: list[Grid], taken: list[str]
) -> tuple[str, bytes, tuple[str, ...], tuple[str, ...]]:
    """The description for the model, the database, its tables, and the doubts."""
    layouts = [(grid, layout) for grid in sheets if (layout := grids.lay_out(grid))]
    if not layouts:
        raise ToolError(_("It has no rows."))
    db = sqlite3.connect(":memory:")
    names: list[str] = []
    descriptions, doubts = [], []
    for grid, layout in layouts:
        name = _identifier(grid.sheet if len(layouts) > 1 else stem, "sheet", [*taken, *names])
        columns, notes = _columns(grid, layout)
        values = [column.values() for column in columns]
        declared = ", ".join(f'"{column.name}" {column.kind}' for column in columns)
        db.execute(f'CREATE TABLE "{name}" ({declared})')
        db.executemany(
            f'INSERT INTO "{name}" VALUES ({",".join("?" * len(columns))})',
            zip(*values, strict=True),
        )
        unsure = [
            _(
                "The column {name} is kept as text. {reason}",
                name=f"{name}.{c.name}",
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


def query(databases: list[bytes], sql: str, seconds: float, as_file: bool) -> Result:
    db = sqlite3.connect(":memory:")
    for number, database in enumerate(databases):
        db.execute(f"ATTACH ':memory:' AS file{number}")
        db.deserialize(database, name=f"file{number}")
    return sqlite.query(db, sql, seconds, as_file, typed=True)


def _columns(grid: Grid, layout: Layout) -> tuple[list[Column], list[str]]:
    notes = [f"Outside the table: {text[:200]}" for text in layout.set_aside[:10]]
    columns = _typed(grid, layout, range(len(layout.rows)))
    labelled = [
        place
        for place, row in enumerate(layout.rows)
        if TOTAL.fullmatch(str(next(cell for cell in row if cell != "")).rstrip(":："))
    ]
    if totals := _totals(layout, columns, labelled):
        lines = ", ".join(str(layout.lines[place]) for place in sorted(totals)[:20])
        notes.append(f"Left out, because they hold totals: rows {lines}.")
        columns = _typed(grid, layout, [p for p in range(len(layout.rows)) if p not in totals])
    return columns, notes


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
    orders = {day_first(shape) for c in columns if len(c.dates) == 1 for shape in c.dates}
    for column in columns:
        # Where commas separate cells, a point is a decimal point unless the file shows otherwise.
        usual = (
            {"."}
            if grid.separator == "," and not any("," in str(c) for c in column.cells)
            else set()
        )
        column.settle(marks or usual, {order for order in orders if order is not None})
    return columns


def _totals(layout: Layout, columns: list[Column], labelled: list[int]) -> set[int]:
    """A row labelled "Total" is one if its figure is the sum above it. It may be a customer."""
    totals: set[int] = set()
    for column in columns if labelled else ():
        overall = section = 0.0
        candidates = set(labelled)
        for place, value in enumerate(
            column.values() if column.kind in ("INTEGER", "REAL") else ()
        ):
            if (
                value
                and place in candidates
                and any(math.isclose(value, s, abs_tol=0.011) for s in (section, overall))
            ):
                emptier = layout.rows[place].count("") > layout.rows[place - 1].count("")
                if emptier or place == len(layout.rows) - 1:
                    totals.add(place)
                    section = 0
                    continue
            overall, section = overall + (value or 0), section + (value or 0)
    return totals


def _identifier(text: str, otherwise: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W+", "_", text.lower()).strip("_")[:60] or otherwise
    name = f"_{name}" if name[0].isdigit() or name.startswith("sqlite_") else name
    return next(
        n
        for n in itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))
        if n not in taken
    )
