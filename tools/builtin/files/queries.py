"""Queries the tables that were built from files."""

import sqlite3

from tools import Result
from tools.builtin.sql import sqlite
from tools.builtin.sql.names import UnknownName


def query(databases: list[bytes], sql: str, seconds: float, file_name: str) -> Result:
    """Run a SELECT on these SQLite databases, whose tables all have different names."""
    db = sqlite3.connect(":memory:")
    db.deserialize(databases[0])
    db.execute("ATTACH ':memory:' AS other")
    for database in databases[1:]:  # Copied, since SQLite attaches only ten at once.
        db.deserialize(database, name="other")
        for name, creation in db.execute("SELECT name, sql FROM other.sqlite_master").fetchall():
            db.execute(creation)
            db.execute(f'INSERT INTO main."{name}" SELECT * FROM other."{name}"')
        db.commit()
    db.execute("DETACH other")
    try:
        return sqlite.query(db, sql, seconds, file_name, typed=True)
    except UnknownName as error:
        tables = (creation for (creation,) in db.execute("SELECT sql FROM sqlite_master"))
        raise error.with_tables("\n".join(tables)) from None
