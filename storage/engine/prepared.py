"""Prepared statements: a fast path on SQLite for the statements that every turn uses.

Such a statement takes SQLite a few microseconds. SQLAlchemy's bookkeeping and the switch to the
connection's thread would take many times that, so it is compiled once and run on the event loop.
"""

import sqlite3
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Dialect, Select, literal
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.dml import UpdateBase

Convert = Callable[[Any], Any]


class Outcome(NamedTuple):
    rows: list[Any]
    changed: int  # How many rows it touched.


class _Compiled(NamedTuple):
    sql: str
    fixed: dict[str, Any]  # The statement's own values, and the defaults of columns not given.
    parameters: list[tuple[str, Convert | None]]  # In the order of the question marks.
    converted: list[tuple[int, Convert]]  # The result columns that need converting, by position.


class Prepared:
    """A statement that is compiled once. On PostgreSQL it runs like any other.

    It blocks the event loop, so use it only where an index keeps the statement fast. None of its
    parameters may be a list.
    """

    def __init__(self, statement: Select[*tuple[Any, ...]] | UpdateBase) -> None:
        self.statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}  # By the names of the values given.

    def run(self, sqlite: sqlite3.Connection, dialect: Dialect, values: dict[str, Any]) -> Outcome:
        if (names := tuple(values)) not in self._compiled:
            self._compiled[names] = self._compile(dialect, names)
        sql, fixed, parameters, converted = self._compiled[names]
        given = fixed | values
        bound = [convert(given[name]) if convert else given[name] for name, convert in parameters]
        try:
            cursor = sqlite.cursor().execute(sql, bound)
            rows = cursor.fetchall()
        except sqlite3.Error as error:
            raise DBAPIError.instance(sql, None, error, sqlite3.Error) from error
        if converted:
            rows = [list(row) for row in rows]
            for row in rows:
                for place, convert in converted:
                    row[place] = convert(row[place])
        return Outcome(rows, cursor.rowcount)

    def _compile(self, dialect: Dialect, names: tuple[str, ...]) -> _Compiled:
        statement = self.statement
        compiled: Any = statement.compile(dialect=dialect, column_keys=list(names))
        binds = {name: compiled.binds[name] for name in compiled.positiontup}
        assert not any(bind.expanding for bind in binds.values()), "A parameter is a list."
        fixed = {name: bind.value for name, bind in binds.items() if not bind.required}
        fixed |= {column.key: column.default.arg for column in compiled.insert_prefetch}
        parameters = [
            (name, binds[name].type.dialect_impl(dialect).bind_processor(dialect))
            for name in compiled.positiontup
        ]
        columns = (
            statement.column_descriptions
            if isinstance(statement, Select)
            else statement.returning_column_descriptions
        )
        readers = (c["type"].dialect_impl(dialect).result_processor(dialect, None) for c in columns)
        converted = [(place, convert) for place, convert in enumerate(readers) if convert]
        return _Compiled(str(compiled), fixed, parameters, converted)


def one_of(column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """Make an `IN` condition over constant values, which a prepared statement can use."""
    return column.in_([literal(value, column.type) for value in values])
