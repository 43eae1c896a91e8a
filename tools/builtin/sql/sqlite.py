"""Runs the model's SQL on SQLite, where an authorizer decides what a statement may do."""

import decimal
import sqlite3
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tools import ToolError
from tools.builtin.sql.names import UnknownName
from tools.documents import query_rows

if TYPE_CHECKING:
    from sqlalchemy import URL

READ_ACTIONS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
READ_ONLY_PRAGMAS = {
    "table_info",
    "table_xinfo",
    "table_list",
    "foreign_key_list",
    "index_list",
    "data_version",
}
EXACT = decimal.Context(prec=60)


def connect(url: "URL", writing: bool) -> sqlite3.Connection:
    """Open the database's file, which must exist already."""
    path = Path(url.database or "").expanduser().absolute()
    if not path.is_file():
        raise ToolError(f"SAYSO_SQL_URL names {path}, which does not exist.")
    return sqlite3.connect(f"{path.as_uri()}?mode={'rw' if writing else 'ro'}", uri=True)


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def select(
    db: sqlite3.Connection, sql: str, seconds: float, _most_rows: int, typed: bool = False
) -> query_rows.Selection:
    """Run a query that may only read. Its rows are fetched as they are asked for.

    `typed` says that numbers are always stored as numbers, so that adding up text is an error.
    """

    def authorize(action: int, first: str | None, *_rest: str | None) -> int:
        # A virtual table, such as json_each, asks to update the schema as it is set up.
        harmless = {
            sqlite3.SQLITE_PRAGMA: READ_ONLY_PRAGMAS,
            sqlite3.SQLITE_UPDATE: {"sqlite_master"},
        }
        allowed = action in READ_ACTIONS or (first or "").lower() in harmless.get(action, ())
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    db.execute("PRAGMA query_only = ON")
    db.set_authorizer(authorize)
    _set_timeout(db, seconds)
    _Sum.typed = typed
    for name, aggregate in (("sum", _Sum), ("total", _Total), ("avg", _Average)):
        db.create_window_function(name, 1, aggregate)
    try:
        cursor = db.execute(sql)
    except sqlite3.Error as error:
        raise _explained(error, seconds) from None

    def fetch() -> Iterator[Any]:
        try:
            yield from cursor
        except sqlite3.Error as error:
            raise _explained(error, seconds) from None

    return [column[0] for column in cursor.description or ()], fetch()


def change(
    db: sqlite3.Connection, sql: str, seconds: float, point_of_no_return: Callable[[], None]
) -> int:
    """Run a statement that changes data, and count the rows that it changed."""

    def authorize(action: int, *_rest: str | None) -> int:
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK

    db.execute("PRAGMA foreign_keys = ON")
    db.set_authorizer(authorize)
    _set_timeout(db, seconds)
    try:
        db.execute("BEGIN IMMEDIATE")
        db.execute(sql).fetchall()
    except sqlite3.Error as error:
        raise _explained(error, seconds) from None
    db.set_progress_handler(None, 0)
    point_of_no_return()
    try:
        db.commit()
    except sqlite3.Error as error:
        if db.in_transaction:  # The commit was refused, by a deferred constraint or a lock.
            raise _explained(error, seconds) from None
        raise
    return db.total_changes


def _set_timeout(db: sqlite3.Connection, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)


def _explained(error: sqlite3.Error, seconds: float) -> ToolError:
    """Reword SQLite's error so that the model knows what to change."""
    if _Sum.not_a_number is not None:
        return ToolError(
            f"{_Sum.not_a_number!r} is text, so it cannot be added up. Find out what it means, "
            "and convert it or leave it out explicitly."
        )
    if str(error).startswith(("no such table", "no such column")):
        return UnknownName(str(error))
    plainer = {
        "interrupted": f"The statement was cut off after {seconds:g} seconds.",
        "not authorized": "That is not allowed here.",
        "authorization denied": "That is not allowed here.",
    }
    return ToolError(plainer.get(str(error), str(error)))


class _Sum:
    """Replaces SQLite's sum(), which makes 0.1 + 0.2 inexact and counts any text as 0."""

    typed: ClassVar[bool] = False
    # SQLite hides what an aggregate raises, so the value at fault is kept here for the error.
    not_a_number: ClassVar[object] = None

    def __init__(self) -> None:
        self.count = 0
        self.integer_sum = 0
        self.decimal_count = 0
        self.decimal_sum = Decimal(0)

    def step(self, value: Any, sign: int = 1) -> None:
        if value is None:
            return
        self.count += sign
        if isinstance(value, int):
            self.integer_sum += sign * value
            return
        try:
            if self.typed and not isinstance(value, float):
                raise TypeError
            number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
        except (TypeError, decimal.InvalidOperation):
            _Sum.not_a_number = value
            raise
        self.decimal_sum = EXACT.fma(sign, number, self.decimal_sum)
        self.decimal_count += sign

    def inverse(self, value: Any) -> None:
        """Take out a value that has left the window."""
        self.step(value, -1)

    def value(self) -> float | None:
        if not self.count:
            return None
        return float(self.exact_sum()) if self.decimal_count else self.integer_sum

    def exact_sum(self) -> Decimal:
        return EXACT.add(self.decimal_sum, self.integer_sum)

    def finalize(self) -> float | None:
        return self.value()


class _Total(_Sum):
    def value(self) -> float:
        return float(super().value() or 0)


class _Average(_Sum):
    def value(self) -> float | None:
        return float(self.exact_sum() / self.count) if self.count else None
