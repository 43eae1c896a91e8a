"""Names PostgreSQL's column types, and reads their values as the server writes them.

Python's own types would lose some values: they have no infinite or BC dates, and no months.
"""

import datetime
import json
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from psycopg.abc import Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.pq import Format
from psycopg.types import TypeInfo
from psycopg.types.composite import RecordLoader
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from tools.builtin.sql.postgres_guard import Connection

# These types become Python values. Every other type stays the server's text.
CONVERTED = {"bool", "int2", "int4", "int8", "oid", "float4", "float8", "numeric", "bytea"}
CONVERTED |= {"json", "jsonb"}
STYLES = """
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3
"""
ARRAYS = """
    SELECT typname, coalesce(nullif(typbasetype, 0), oid), typarray, typdelim::text
    FROM pg_type WHERE typarray = ANY(%s::oid[])
"""
# Names each column's type. An enum's labels are found even inside an array or a domain.
COLUMNS = """
    WITH RECURSIVE layers AS (
        SELECT attname, atttypid AS id, format_type(atttypid, atttypmod) AS name,
            atttypid < 16384 AS built_in
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
            JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relname = %s AND coalesce(nspname = %s, pg_table_is_visible(c.oid)) AND attnum > 0
        UNION SELECT attname, greatest(typelem, typbasetype), name, built_in
        FROM layers JOIN pg_type ON oid = id)
    SELECT attname, CASE WHEN built_in THEN upper(name) ELSE name END || coalesce(
        ' ENUM(' || string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder) || ')', '')
    FROM layers LEFT JOIN pg_enum ON enumtypid = id GROUP BY attname, name, built_in
"""


class _TimestampLoader(Loader):
    def load(self, data: Buffer) -> str:
        text = bytes(data).decode()
        try:
            return datetime.datetime.fromisoformat(text).isoformat()
        except ValueError:  # It is infinite, BC, or after the year 9999.
            return text


def of_columns(db: Connection, table: str, namespace: str | None) -> dict[str, str]:
    """The type of each of a table's columns, with an enum's labels."""
    return dict(db.execute(COLUMNS, (table, namespace)).fetchall())


def read_exactly(db: Connection, type_ids: list[int]) -> None:
    """Set the connection up to read columns of these types without loss."""
    db.execute(STYLES)
    for name, element, array, delimiter in db.execute(ARRAYS, [type_ids]).fetchall():
        TypeInfo(name, element, array, delimiter=delimiter).register(db)
    for kind in db.adapters.types:
        if kind.name in ("timestamp", "timestamptz"):
            db.adapters.register_loader(kind.oid, _TimestampLoader)
        elif kind.name not in CONVERTED:
            db.adapters.register_loader(kind.oid, TextLoader)
    set_json_loads(partial(json.loads, parse_float=Decimal), db)


def row_reader(db: Connection, type_ids: list[int]) -> Callable[[str], list[Any]]:
    """Make a function that reads a whole row from its text, such as `(1,"a b",)`."""
    transformer = Transformer(db)
    encoding = db.info.encoding
    loaders = [transformer.get_loader(type_id, Format.TEXT) for type_id in type_ids]
    record = RecordLoader(0, db)

    def read(text: str) -> list[Any]:
        fields = record.load(text.encode(encoding)) or [None] * len(loaders)  # `()` is one NULL.
        return [
            None if field is None else loader.load(field.encode(encoding))
            for loader, field in zip(loaders, fields, strict=True)
        ]

    return read
