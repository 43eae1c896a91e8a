"""Turns a file's grids into a SQLite database."""

import itertools
import operator
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Collection

from tools import ToolError
from tools.documents import query_rows, totals
from tools.documents.columns import Column
from tools.documents.grids import Grid, Row
from tools.documents.layout import Layout, lay_out, spelled
from tools.i18n import N_, _

FIRST = 3  # The model is shown this many rows from the start of a table.
LAST = 2  # The model is shown this many rows from the end of a table.
LISTED = 20  # The model is shown up to this many of the rows that were left out.
LEFT_OUT = N_("Row {row} equals the sum of other rows, so I take it for a total and leave it out.")
KEPT = N_(
    "Row {row} equals the sum of other rows. It may be a total, but counts as an ordinary row."
)
NOT_ADDING_UP = N_(
    "Row {row} looks like a total but does not add up, so it counts as an ordinary row."
)


def build(
    stem: str, sheets: list[Grid], taken: list[str]
) -> tuple[str, bytes, tuple[str, ...], tuple[str, ...]]:
    """Load every table in the sheets into a new database.

    Return a description for the model, the serialised database, the tables' names, and warnings for
    the sender. `stem` is the file's name without its suffix, and `taken` lists names in use.
    """
    found = [(grid, layouts) for grid in sheets if (layouts := lay_out(grid))]
    if not found:
        raise ToolError(_("It has no rows."))
    db = sqlite3.connect(":memory:")
    names: list[str] = []
    description = []
    doubts = []
    for grid, layouts in found:
        base = grid.sheet if len(found) > 1 and grid.sheet else stem
        is_titled = len(layouts) > 1 and all(layout.title for layout in layouts)
        if not is_titled:  # The main table gets the plain name.
            layouts.sort(key=lambda layout: -len(layout.rows) * len(layout.names))
        if grid.caption:
            description.append(f"Beside the next table: {grid.caption[:2000]}")
        for layout in layouts:
            wanted = f"{base} {layout.title}" if is_titled else base
            names.append(_sql_name(wanted, "sheet", [*taken, *names]))
            described, unsure = _add_table(db, names[-1], grid, layout)
            description += described + unsure
            doubts += unsure
        if len(layouts) > 1:
            listed = ", ".join(names[-len(layouts) :])
            doubts.append(
                _("It has tables under one another. I read them separately: {names}.", names=listed)
            )
            description.append(doubts[-1])
    db.commit()
    return "\n".join(description), db.serialize(), tuple(names), tuple(doubts)


def _add_table(
    db: sqlite3.Connection, name: str, grid: Grid, layout: Layout
) -> tuple[list[str], list[str]]:
    """Create and fill one table. Return its description, and warnings for the sender."""
    columns = _typed_columns(grid, layout.names, layout.rows, layout.lines)
    summing = totals.find(layout.lines, columns)
    if left_out := set(summing.left_out):
        kept = [place not in left_out for place in range(len(layout.rows))]
        body = list(itertools.compress(layout.rows, kept))
        columns = _typed_columns(
            grid, layout.names, body, list(itertools.compress(layout.lines, kept))
        )
    values = [column.values() for column in columns]
    declared = ", ".join(f'"{column.name}" {column.kind}' for column in columns)
    db.execute(f'CREATE TABLE "{name}" ({declared})')
    marks = ",".join("?" * len(columns))
    db.executemany(f'INSERT INTO "{name}" VALUES ({marks})', zip(*values, strict=True))

    def shown(places: range) -> list[str]:
        return [query_rows.literal([cells[place] for cells in values])[:500] for place in places]

    count = len(values[0])
    described = [f"Table {name} ({declared}), {count} rows, beginning:"]
    described += shown(range(min(FIRST, count)))
    if ending := shown(range(max(FIRST, count - LAST), count)):
        described += ["and ending:", *ending]
    if any(column.heading not in ("", column.name) for column in columns):
        headings = query_rows.literal([column.heading[:200] for column in columns])
        described.append(f"Its headings in the file: {headings}")
    described += [f"{column.name} is in {column.unit}." for column in columns if column.unit]
    described += _listed("Outside the table", layout.set_aside)
    summed = [f"row {layout.lines[p]}: {spelled(layout.rows[p])}" for p in summing.left_out]
    described += _listed("Left out as a total", summed)
    return described, [*layout.doubts, *_doubts(name, layout, summing, columns)]


def _listed(label: str, texts: list[str]) -> list[str]:
    """Label each text. A long list keeps only its beginning and its end."""
    if len(texts) > LISTED:
        texts = [*texts[: LISTED - 5], f"({len(texts) - LISTED} more)", *texts[-5:]]
    return [f"{label}: {text[:200]}" for text in texts]


def _doubts(name: str, layout: Layout, summing: totals.Totals, columns: list[Column]) -> list[str]:
    """Word the warnings about uncertain totals and ambiguous columns."""
    doubts = []
    for places, words in (
        (summing.unsure, LEFT_OUT),
        (summing.kept, KEPT),
        (summing.wrong, NOT_ADDING_UP),
    ):
        for place in places[:3]:
            cited = spelled(layout.rows[place])[:60]
            doubts.append(f"{_(words, row=layout.lines[place])} ({name}: {cited})")
    for column in columns:
        if column.doubt:
            words = N_("The column {name} is kept as text. {reason}")
            doubts.append(_(words, name=f"{name}.{column.name}", reason=column.doubt))
        elif column.guess:
            doubts.append(column.guess)
    return doubts


def _typed_columns(
    grid: Grid, headings: list[str], body: list[Row], lines: list[int]
) -> list[Column]:
    """Name the columns and infer their types. Clear columns help to resolve ambiguous ones."""
    columns: list[Column] = []
    plain = Counter(_sql_name(heading, "_", ()) for heading in headings)
    for number, heading in enumerate(headings):
        cells = list(map(operator.itemgetter(number), body))
        if heading or cells.count("") < len(cells):
            is_alike = plain[_sql_name(heading, "_", ())] > 1
            wanted = "".join(map(_sign_named, heading)) if is_alike else heading
            name = _sql_name(wanted, f"column_{number + 1}", {c.name for c in columns})
            columns.append(Column(name, heading, cells, lines))
    marks = {mark for c in columns if c.is_numeric and len(c.marks) == 1 for mark in c.marks}
    if not marks and grid.separator == "," and any(c.groups_thousands for c in columns):
        marks = {"."}
    orders = {order for c in columns if len(c.dates) == 1 for order in c.dates}
    for column in columns:
        column.settle(marks, orders, grid.separator == ",")
    return columns


def _sign_named(character: str) -> str:
    """Spell out a symbol, so that Price (€) and Price (£) get different column names."""
    if unicodedata.category(character) in ("Sc", "Sm") or character in "%#":
        return f" {unicodedata.name(character).removesuffix(' SIGN')} "
    return character


def _sql_name(text: str, otherwise: str, taken: Collection[str]) -> str:
    """Turn text into a table or column name that is not in `taken`."""
    name = re.sub(r"\W+", "_", text.lower()).strip("_")[:60] or otherwise
    name = f"_{name}" if name[0].isdigit() or name.startswith("sqlite_") else name
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)
