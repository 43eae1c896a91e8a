"""The model's SQL on MySQL and MariaDB, whose driver sends one statement at a time."""

import re
import unicodedata
from typing import Any

from pymysql.cursors import SSCursor

from tools import Result, ToolError
from tools.sql import rows

# A read-only transaction does not guard files. A query cannot build these words at run time, so
# looking for them is enough.
FILES = re.compile("LOAD_FILE|OUTFILE|DUMPFILE")


def query(db: Any, sql: str, seconds: float, as_file: bool) -> Result:
    # The server finds a function whatever the accents in its name.
    if FILES.search(unicodedata.normalize("NFKD", sql.upper()).encode("ascii", "ignore").decode()):
        raise ToolError("A query may not read or write files.")
    cursor = _limited(db, seconds)
    cursor.execute("SET SESSION TRANSACTION READ ONLY")
    # What is not a query (SET GLOBAL, SHUTDOWN, a compound statement) cannot be explained.
    cursor.execute(f"EXPLAIN FORMAT=JSON {sql}")
    cursor.fetchall()
    cursor.execute(sql)
    return rows.present([column[0] for column in cursor.description or ()], cursor, as_file)


def change(db: Any, sql: str, seconds: float) -> int:
    return int(_limited(db, seconds).execute(sql))


def _limited(db: Any, seconds: float) -> Any:
    cursor = db.cursor(SSCursor)
    if "MariaDB" in db.get_server_info():
        cursor.execute(f"SET SESSION max_statement_time = {seconds}")
    else:
        cursor.execute(f"SET SESSION max_execution_time = {seconds * 1000:.0f}")
    db.rollback()
    return cursor
