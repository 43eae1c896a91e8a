"""The model's SQL on SQLite, where an authorizer decides what a statement may do."""

import decimal
import sqlite3
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tools import Result, ToolError
from tools.builtin.sql import rows
from tools.builtin.sql.names import UnknownName

if TYPE_CHECKING:
    from sqlalchemy import URL

READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
LOOKING = {
    "table_info",
    "table_xinfo",
    "table_list",
    "foreign_key_list",
    "index_list",
    "data_version",
}
EXACT = decimal.Context(prec=60)


def connect(url: "URL", writing: bool) -> sqlite3.Connection:
    path = Path(url.database or "").expanduser().absolute()
    if not path.is_file():
        raise ToolError(f"SAYSO_SQL_URL names {path}, which does not exist.")
    return sqlite3.connect(f"{path.as_uri()}?mode={'rw' if writing else 'ro'}", uri=True)


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def query(
    db: sqlite3.Connection, sql: str, seconds: float, file_name: str, typed: bool = False
) -> Result:
    """With `typed`, numbers are stored as numbers, so adding up any text is a mistake."""

    def authorize(action: int, first: str | None, *_rest: str | None) -> int:
        # A virtual table, such as json_each, asks to update the schema as it is set up.
        harmless = {sqlite3.SQLITE_PRAGMA: LOOKING, sqlite3.SQLITE_UPDATE: {"sqlite_master"}}
        allowed = action in READING or (first or "").lower() in harmless.get(action, ())
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    db.execute("PRAGMA query_only = ON")
    db.set_authorizer(authorize)
    _limit(db, seconds)
    _Sum.typed = typed
    for name, aggregate in (("sum", _Sum), ("total", _Total), ("avg", _Average)):
        db.create_window_function(name, 1, aggregate)
    try:
        cursor = db.execute(sql)
        return rows.present([column[0] for column in cursor.description or ()], cursor, file_name)
    except sqlite3.Error as error:
        raise _explained(error, seconds) from None


def change(
    db: sqlite3.Connection, sql: str, seconds: float, point_of_no_return: Callable[[], None]
) -> int:
    """Run a statement that changes data, and count the rows that it changed."""

    def authorize(action: int, *_rest: str | None) -> int:
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK

    db.execute("PRAGMA foreign_keys = ON")
    db.set_authorizer(authorize)
    _limit(db, seconds)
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


def _limit(db: sqlite3.Connection, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)


def _explained(error: sqlite3.Error, seconds: float) -> ToolError:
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
    """SQLite's own adds in binary, where 0.1 + 0.2 is not 0.3, and counts any text as 0."""

    typed: ClassVar[bool] = False
    not_a_number: ClassVar[object] = None

    def __init__(self) -> None:
        self.whole, self.fraction, self.count, self.fractions = 0, Decimal(0), 0, 0

    def step(self, value: Any, sign: int = 1) -> None:
        if value is None:
            return
        self.count += sign
        if isinstance(value, int):
            self.whole += sign * value
            return
        try:
            if self.typed and not isinstance(value, float):
                raise TypeError
            number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)
        except (TypeError, decimal.InvalidOperation):
            _Sum.not_a_number = value
            raise
        self.fraction, self.fractions = (
            EXACT.fma(sign, number, self.fraction),
            self.fractions + sign,
        )

    def inverse(self, value: Any) -> None:
        self.step(value, -1)

    def value(self) -> float | None:
        if not self.count:
            return None
        return float(EXACT.add(self.fraction, self.whole)) if self.fractions else self.whole

    def finalize(self) -> float | None:
        return self.value()


class _Total(_Sum):
    def value(self) -> float:
        return float(super().value() or 0)


class _Average(_Sum):
    def value(self) -> float | None:
        return float(EXACT.add(self.fraction, self.whole) / self.count) if self.count else None
