"""Runs a query, in a worker, on the tables that were built from a chat's spreadsheets."""

import sqlite3

from tools import Result
from tools.builtin.sql import figures, sqlite
from tools.builtin.sql.names import UnknownName
from tools.documents import query_rows

REUSABLE = True  # See `worker.run`.


def query(databases: list[bytes], sql: str, seconds: float, file_name: str) -> Result:
    """Run a SELECT and present its rows."""
    return query_rows.present(
        *_select(databases, sql, seconds, query_rows.fetch_limit(file_name)), file_name
    )


def query_for_chart(
    databases: list[bytes], sql: str, seconds: float, file_name: str
) -> figures.Charted:
    """Run a SELECT, and give its rows as a chart's figures too."""
    return figures.of_rows(*_select(databases, sql, seconds, figures.MOST_ROWS + 1), file_name)


def _select(
    databases: list[bytes], sql: str, seconds: float, most_rows: int
) -> query_rows.Selection:
    """Join these SQLite databases, whose tables all have different names, and query them."""
    db = sqlite3.connect(":memory:")
    db.deserialize(databases[0])
    db.execute("ATTACH ':memory:' AS other")
    # The tables are copied, because SQLite attaches only ten databases at once.
    for database in databases[1:]:
        db.deserialize(database, name="other")
        for name, creation in db.execute("SELECT name, sql FROM other.sqlite_master").fetchall():
            db.execute(creation)
            db.execute(f'INSERT INTO main."{name}" SELECT * FROM other."{name}"')
        db.commit()
    db.execute("DETACH other")
    try:
        return sqlite.select(db, sql, seconds, most_rows, typed=True)
    except UnknownName as error:
        tables = (creation for (creation,) in db.execute("SELECT sql FROM sqlite_master"))
        raise error.with_tables("\n".join(tables)) from None
