"""Runs the model's SQL on PostgreSQL.

A query runs through a cursor, which accepts only one statement, in a read-only transaction.
"""

import re
from collections.abc import Callable

import psycopg
from sqlalchemy import URL

from tools import ToolError
from tools.builtin.sql import postgres_guard, postgres_types, url_options
from tools.builtin.sql.postgres_guard import Connection
from tools.documents import query_rows

# Asks whether our database user is a superuser, and whether it can read the server's files.
PRIVILEGES = """
    SELECT current_setting('is_superuser') = 'on', EXISTS (
        SELECT FROM pg_roles WHERE pg_has_role(oid, 'member') AND (
            rolsuper
            OR has_function_privilege(oid, 'pg_read_file(text)', 'execute')
            OR has_function_privilege(oid, 'pg_read_binary_file(text)', 'execute')))
"""
# Fixes the search path, so that after a change of role each name still means what was checked.
SAME_SEARCH_PATH = """
    SELECT set_config('search_path', coalesce(string_agg(quote_ident(name), ','), ''), true)
    FROM unnest(current_schemas(false)) name
"""
# The server's parse tree does not show what these statements run.
OPAQUE = re.compile(r"(?is)(\s|--[^\n]*|/\*.*?\*/)*+(do|call|copy)\b")
# A superuser can read the server's files, and undo SET ROLE from within a query. Inside a
# security-definer function it can do neither. The rollback removes the function again.
CONFINEMENT = """
    CREATE FUNCTION pg_temp.confined(query text, most int) RETURNS SETOF text
    LANGUAGE plpgsql SECURITY DEFINER SET row_security = off AS $$
    DECLARE found_rows refcursor; one record;
    BEGIN
        OPEN found_rows FOR EXECUTE query;
        FOR n IN 1..most LOOP
            FETCH found_rows INTO one;
            EXIT WHEN NOT FOUND;
            RETURN NEXT one::text;
        END LOOP;
    END $$;
    ALTER FUNCTION pg_temp.confined OWNER TO pg_read_all_data
"""
# This is used instead where no function can be created, as on a replica. `postgres_guard` refuses
# the functions that could undo it.
READING_ROLE = "SET LOCAL ROLE pg_read_all_data; SET LOCAL row_security = off"

column_types = postgres_types.of_columns


def connect(url: URL, _writing: bool) -> Connection:
    return psycopg.connect(**url_options.for_driver(*url_options.for_postgres(url)))


def has_table(db: Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM pg_class WHERE relname = %s", (name,)).fetchall())


def select(db: Connection, sql: str, seconds: float, most_rows: int) -> query_rows.Selection:
    """Run a query that may only read, and fetch at most so many rows."""
    _set_timeout(db, seconds)
    is_superuser, reads_files = db.execute(PRIVILEGES).fetchone() or (True, True)
    postgres_guard.check_query(db, sql)
    if reads_files and not is_superuser:
        raise ToolError(
            "The database user in SAYSO_SQL_URL can read the server's files. Use one that cannot."
        )
    confined = is_superuser and db.execute("SHOW transaction_read_only").fetchone() == ("off",)
    names, type_ids = _result_columns(db, sql)
    postgres_types.read_exactly(db, type_ids)
    if is_superuser:
        db.execute(SAME_SEARCH_PATH)
        db.execute(CONFINEMENT if confined else READING_ROLE)
    db.execute("SET TRANSACTION READ ONLY")
    if confined:
        read = postgres_types.row_reader(db, type_ids)
        texts = db.execute("SELECT pg_temp.confined(%s, %s)", (sql, most_rows))
        return names, (read(text) for (text,) in texts)
    cursor = db.cursor("found_rows").execute(sql)
    return names, cursor.fetchmany(most_rows)


def change(db: Connection, sql: str, seconds: float, point_of_no_return: Callable[[], None]) -> int:
    """Run a statement that changes data, and count the rows that it changed."""
    _set_timeout(db, seconds)
    tree = postgres_guard.parse(db, sql)
    # No rollback undoes what a function such as dblink_exec did.
    can_roll_back = not (OPAQUE.match(sql) or any(postgres_guard.objections(db, tree)))
    if not can_roll_back:
        point_of_no_return()
    count = db.execute(sql, prepare=True).rowcount  # Only one statement can be prepared.
    if can_roll_back:
        point_of_no_return()
    try:
        db.commit()
    except (psycopg.IntegrityError, psycopg.errors.SerializationFailure) as error:
        if can_roll_back:
            raise ToolError(str(error)) from None
        raise
    return count


def _set_timeout(db: Connection, seconds: float) -> None:
    db.execute("SELECT set_config('statement_timeout', %s, true)", (f"{seconds * 1000:.0f}",))


def _result_columns(db: Connection, sql: str) -> tuple[list[str], list[int]]:
    """The names and type ids of a query's columns, found without planning or running it."""
    postgres_guard.prepare(db, sql)
    result = db.pgconn.describe_prepared(b"")
    columns = range(result.nfields)
    names = [(result.fname(column) or b"").decode(db.info.encoding) for column in columns]
    return names, [result.ftype(column) for column in columns]
