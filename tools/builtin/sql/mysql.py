"""Runs the model's SQL on MySQL and MariaDB, whose driver sends one statement at a time."""

from collections.abc import Callable
from typing import Any

import pymysql
from pymysql.constants import ER, FIELD_TYPE, FLAG
from pymysql.cursors import SSCursor
from sqlalchemy import URL

from tools import ToolError
from tools.builtin.sql import mysql_guard, url_options
from tools.builtin.sql.names import UnknownName
from tools.documents import query_rows

ROW_CHANGES = {"insert", "update", "delete", "replace"}
# The server finds these errors before it starts on a statement.
NOT_STARTED = {
    *(ER.PARSE_ERROR, ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR, ER.TABLE_EXISTS_ERROR),
    *(ER.DUP_FIELDNAME, ER.TABLEACCESS_DENIED_ERROR, ER.DBACCESS_DENIED_ERROR),
}
# Looks for a table whose engine cannot roll back. Every table counts, because a trigger or a view
# can reach one that the statement does not name.
WITHOUT_ROLLBACK = """
    SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine)
    WHERE transactions <> 'YES' AND (table_schema = DATABASE() OR LOWER(table_schema) IN %s)
"""
HAS_TABLE = """
    SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = %s
"""
LABELLED_COLUMNS = """
    SELECT column_name, CONCAT(UPPER(data_type), SUBSTRING(column_type, LENGTH(data_type) + 1))
    FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = %s AND data_type IN ('enum', 'set')
"""


def connect(url: URL, _writing: bool) -> Any:
    return pymysql.connect(**url_options.for_driver(*url_options.for_mysql(url)))


def has_table(db: Any, name: str) -> bool:
    return bool(db.cursor().execute(HAS_TABLE, (name,)))


def column_types(db: Any, table: str, _namespace: None) -> dict[str, str]:
    """The types of a table's ENUM and SET columns, with their labels."""
    cursor = db.cursor()
    cursor.execute(LABELLED_COLUMNS, (table,))
    return dict(cursor.fetchall())


def select(db: Any, sql: str, seconds: float, _most_rows: int) -> query_rows.Selection:
    """Run a query that may only read. Its rows are fetched as they are asked for."""
    cursor = _cursor_with_timeout(db, seconds)
    sql = mysql_guard.checked(cursor, sql)
    db.rollback()
    cursor.execute("SET SESSION TRANSACTION READ ONLY")
    try:
        # EXPLAIN fails on anything but a query, such as SET GLOBAL, SHUTDOWN or a block.
        cursor.execute(f"EXPLAIN FORMAT=JSON {sql}")
        cursor.fetchall()
    except pymysql.Error as error:
        if error.args[0] in (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR):
            raise UnknownName(error.args[1]) from None
        raise
    db.decoders[FIELD_TYPE.TIME] = str  # As a timedelta, -01:00:00 reads "-1 day, 23:00:00".
    cursor.execute(sql)
    # PyMySQL has the columns' flags only under this private name, so its version is pinned.
    # Without the flags, a computed BIT value such as MAX(flag) would be read as a wrong number.
    fields = cursor._result.fields if cursor.description else []
    found = (list(map(_value, fields, row)) for row in cursor)
    return [field.name for field in fields], found


def change(db: Any, sql: str, seconds: float, point_of_no_return: Callable[[], None]) -> int:
    """Run a statement that changes data, and count the rows that it changed."""
    cursor = _cursor_with_timeout(db, seconds)
    words = mysql_guard.words(sql) or [""]
    cursor.execute(WITHOUT_ROLLBACK, (words,))
    can_roll_back = not cursor.fetchall() and words[0] in ROW_CHANGES
    db.begin()
    if not can_roll_back:
        point_of_no_return()
    try:
        count = int(cursor.execute(sql))
    except pymysql.Error as error:
        # Only for these statements do such errors prove that nothing changed. A procedure, a
        # block or a trigger can meet the same errors halfway through.
        if words[0] in ("create", "alter", "truncate") and error.args[0] in NOT_STARTED:
            raise ToolError(str(error)) from None
        raise
    if can_roll_back:
        point_of_no_return()
    db.commit()
    return count


def _value(field: Any, value: Any) -> Any:
    """Read a BIT as a number. A stored one arrives as bytes, and a computed one as digits."""
    if field.type_code != FIELD_TYPE.BIT or value is None:
        return value
    return int(value) if field.flags & FLAG.BINARY and value.isdigit() else int.from_bytes(value)


def _cursor_with_timeout(db: Any, seconds: float) -> Any:
    cursor = db.cursor(SSCursor)
    if "MariaDB" in db.get_server_info():
        cursor.execute(f"SET SESSION max_statement_time = {seconds}")
    else:
        cursor.execute(f"SET SESSION max_execution_time = {seconds * 1000:.0f}")
    db.rollback()
    return cursor
