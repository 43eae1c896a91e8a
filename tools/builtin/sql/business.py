"""Opens the business database, and describes, queries or changes it.

Each function has a process to itself, whose end closes the connection and rolls back.
"""

import contextlib
import importlib
import json
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import sqlalchemy
from sqlalchemy.dialects.postgresql.base import PGInspector

from storage.engine.schema import VERSION_TABLE
from tools import Result, ToolError
from tools.builtin.sql.names import UnknownName
from tools.builtin.sql.tools import dialect_of
from tools.i18n import _

DRIVERS = {
    "SQLite": ("sqlite", "sqlite"),
    "PostgreSQL": ("postgres", "postgresql+psycopg"),
    "MySQL": ("mysql", "mysql+pymysql"),
    "MariaDB": ("mysql", "mysql+pymysql"),
}
# libpq's variables and OpenSSL's authorities, which the worker hands to this module.
ENVIRONMENT = ("PG", "SSL_CERT_")
MAIL_COLUMN = re.compile("mail|correo|courriel|почт|[邮郵]箱|メール", re.IGNORECASE)
FEW_TABLES = 12  # Up to this many are listed with their columns.


def warm_up() -> None:
    """Load the drivers, and what SQLAlchemy imports on its first connection."""
    sqlalchemy.inspect(sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool))
    for module, _driver in DRIVERS.values():
        with contextlib.suppress(ImportError):  # MySQL's is an extra.
            importlib.import_module(f"tools.builtin.sql.{module}")


def describe(url: str, _seconds: float, table: str) -> Result:
    """List the tables, or one table's columns."""
    db, dialect = _open(url)
    inspector = sqlalchemy.inspect(_wrapped(url, db))
    namespaces: list[str | None] = [None]
    if inspector.dialect.name == "postgresql":
        usual = ("information_schema", inspector.default_schema_name)
        namespaces += [
            namespace for namespace in inspector.get_schema_names() if namespace not in usual
        ]
    tables = {
        f"{namespace}.{name}" if namespace else name: (name, namespace)
        for namespace in namespaces
        for name in _table_names(inspector, namespace)
    }
    chosen = [name for name in tables if name.lower() == table.lower()]
    chosen = chosen or [name for name in tables if table.lower() in name.lower()]
    if not chosen or len(chosen) > FEW_TABLES:
        names = ", ".join(chosen or tables)
        return Result(
            f"Name one of these {len(chosen or tables)} tables to see its columns: {names}"
        )
    lines = []
    for name in chosen:
        types = (
            {} if inspector.dialect.name == "sqlite" else dialect.column_types(db, *tables[name])
        )
        lines.append(f"{name}({_columns(inspector, *tables[name], types)})")
    return Result("\n".join(lines))


def listed_addresses(url: str, addresses: list[str]) -> dict[str, str]:
    """Those that stand in an e-mail column of a table, each with that column's name."""
    connection = _wrapped(url, _open(url)[0])
    wanted, found = {address.lower(): address for address in addresses}, {}
    for (_namespace, table), columns in sqlalchemy.inspect(connection).get_multi_columns().items():
        for name in (column["name"] for column in columns if MAIL_COLUMN.search(column["name"])):
            text = sqlalchemy.cast(sqlalchemy.column(name), sqlalchemy.String)
            value = sqlalchemy.func.lower(sqlalchemy.func.trim(text))
            listed = sqlalchemy.select(value).select_from(sqlalchemy.table(table)).distinct()
            try:
                for address in connection.scalars(listed.where(value.in_(wanted))):
                    if address in wanted:  # MySQL also matches letters with other accents.
                        found[wanted[address]] = f"{table}.{name}"
            except sqlalchemy.exc.DBAPIError:  # The account may not read that table.
                connection.rollback()
    return found


def query(url: str, seconds: float, sql: str, file_name: str) -> Result:
    """Run a statement that only reads, and present its rows."""
    db, dialect = _open(url)
    try:
        result: Result = dialect.query(db, sql, seconds, file_name)
    except UnknownName as error:
        # The data may not be here at all. A small model that is pressed would sum something else.
        advice = "If these hold what was asked for, call again with these names."
        raise error.with_tables(describe(url, seconds, "").text, advice) from None
    return result


def count(url: str, seconds: float, sql: str) -> int | None:
    """How many rows a statement would touch, if a query that only reads can tell."""
    from tools.builtin.sql import counting  # Its parser is slow to import.

    if not (counter := counting.query_for(sql, DRIVERS[dialect_of(url) or ""][0])):
        return None
    db, dialect = _open(url)
    _heading, row, _summary = dialect.query(db, counter, seconds, "").text.splitlines()
    return int(json.loads(row)[0])


def change(url: str, seconds: float, sql: str, point_of_no_return: Callable[[], None]) -> Result:
    """Run a statement that changes data, and say how many rows it changed."""
    db, dialect = _open(url, writing=True)
    count = dialect.change(db, sql, seconds, point_of_no_return)
    words = _("Rows changed: {count}.", count=count) if 0 <= count < 2**63 else ""
    return Result(f"Done. {words}", receipt=words)


def _open(address: str, writing: bool = False) -> tuple[Any, ModuleType]:
    """The driver's own connection, and our module for its dialect."""
    module, driver = DRIVERS[dialect_of(address) or ""]
    url = sqlalchemy.make_url(address).set(drivername=driver)
    try:
        dialect = importlib.import_module(f"tools.builtin.sql.{module}")
    except ImportError:
        raise ToolError("MySQL needs Sayso's `mysql` extra to be installed.") from None
    db = dialect.connect(url, writing)
    if dialect.has_table(db, VERSION_TABLE):
        raise ToolError("SAYSO_SQL_URL names a database that holds Sayso's own store.")
    db.rollback()
    return db, dialect


def _wrapped(address: str, db: Any) -> sqlalchemy.Connection:
    """The connection, as SQLAlchemy needs it to look at tables."""
    _module, driver = DRIVERS[dialect_of(address) or ""]
    return sqlalchemy.create_engine(f"{driver}://", creator=lambda: db).connect()


def _table_names(inspector: sqlalchemy.Inspector, namespace: str | None) -> list[str]:
    """Everything that a query can read from."""
    names = [*inspector.get_table_names(namespace), *inspector.get_view_names(namespace)]
    if isinstance(inspector, PGInspector):
        names += inspector.get_materialized_view_names(namespace)
        names += inspector.get_foreign_table_names(namespace)
    return names


def _columns(
    inspector: sqlalchemy.Inspector, table: str, namespace: str | None, types: dict[str, str]
) -> str:
    """`types` has the server's own words for types, which say more than SQLAlchemy's."""
    references = {
        ours: f" -> {key['referred_table']}.{theirs}"
        for key in inspector.get_foreign_keys(table, namespace)
        for ours, theirs in zip(key["constrained_columns"], key["referred_columns"], strict=False)
    }
    described = []
    for column in inspector.get_columns(table, namespace):
        kind = "" if isinstance(column["type"], sqlalchemy.types.NullType) else f" {column['type']}"
        if column["name"] in types:
            kind = f" {types[column['name']]}"
        comment = f" /* {column['comment']} */" if column.get("comment") else ""
        described.append(f"{column['name']}{kind}{references.get(column['name'], '')}{comment}")
    return ", ".join(described)
