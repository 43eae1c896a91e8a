"""The model's SQL on PostgreSQL: a cursor, which takes one query, in a read-only transaction."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import psycopg
from psycopg.types.json import set_json_loads

from tools import Result, ToolError
from tools.builtin.sql import postgres_guard, rows
from tools.builtin.sql.postgres_guard import Connection

POWERS = """
    SELECT current_setting('is_superuser') = 'on', EXISTS (
        SELECT FROM pg_roles WHERE pg_has_role(oid, 'member') AND (
            rolsuper
            OR has_function_privilege(oid, 'pg_read_file(text)', 'execute')
            OR has_function_privilege(oid, 'pg_read_binary_file(text)', 'execute')))
"""
# Names must mean under another role what they meant when the query was checked.
SAME_SEARCH_PATH = """
    SELECT set_config('search_path', coalesce(string_agg(quote_ident(name), ','), ''), true)
    FROM unnest(current_schemas(false)) name
"""
# The server's tree does not show what these statements run.
OPAQUE = re.compile(r"(?is)(\s|--[^\n]*|/\*.*?\*/)*+(do|call|copy)\b")
# A superuser can read the server's files, and undo SET ROLE from within a query. Inside a
# security-definer function it can do neither. The function goes with the rollback.
CONFINEMENT = """
    CREATE FUNCTION pg_temp.confined(query text, most int) RETURNS SETOF text
    LANGUAGE plpgsql SECURITY DEFINER SET row_security = off AS $$
    DECLARE found_rows refcursor; one record;
    BEGIN
        OPEN found_rows FOR EXECUTE query;
        FOR n IN 1..most LOOP
            FETCH found_rows INTO one;
            EXIT WHEN NOT FOUND;
            RETURN NEXT to_json(one);
        END LOOP;
    END $$;
    ALTER FUNCTION pg_temp.confined OWNER TO pg_read_all_data
"""


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as it was written, since two columns may share a name."""


def query(db: Connection, sql: str, seconds: float, as_file: bool) -> Result:
    """Run a query that may only read."""
    _limit(db, seconds)
    is_superuser, reads_files = db.execute(POWERS).fetchone() or (True, True)
    postgres_guard.check_query(db, sql)
    if is_superuser:
        db.execute(SAME_SEARCH_PATH)
        db.execute(CONFINEMENT)
    elif reads_files:
        raise ToolError(
            "The account in SAYSO_SQL_URL can read the server's files. Use one that cannot."
        )
    db.execute("SET TRANSACTION READ ONLY")
    if is_superuser:
        texts = db.execute("SELECT pg_temp.confined(%s, %s)", (sql, rows.most(as_file)))
        found = [json.loads(t, parse_float=Decimal, object_pairs_hook=_Pairs) for (t,) in texts]
        names = [name for name, _value in found[0]] if found else []
        return rows.present(names, ([_plain(v) for _name, v in row] for row in found), as_file)
    set_json_loads(partial(json.loads, parse_float=Decimal), db)
    cursor = db.cursor("found_rows").execute(sql)
    names = [column.name for column in cursor.description or ()]
    return rows.present(names, cursor.fetchmany(rows.most(as_file)), as_file)


def change(db: Connection, sql: str, seconds: float, point_of_no_return: Callable[[], None]) -> int:
    """Run a statement that changes data, and count the rows that it changed."""
    _limit(db, seconds)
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


def _limit(db: Connection, seconds: float) -> None:
    db.execute("SELECT set_config('statement_timeout', %s, true)", (f"{seconds * 1000:.0f}",))


def _plain(value: Any) -> Any:
    if isinstance(value, _Pairs):
        return {name: _plain(inner) for name, inner in value}
    return list(map(_plain, value)) if isinstance(value, list) else value
