"""Opens the business database, and describes, queries or changes it.

These jobs run in a worker. Those that read close their connection, since the worker may be used
again. After a change or a failure the worker ends, and whatever was not committed is rolled back.
"""

import contextlib
import importlib
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import sqlalchemy

from storage.engine.schema import VERSION_TABLE
from tools import Result, ToolError
from tools.builtin.sql import figures
from tools.builtin.sql.names import UnknownName
from tools.documents import query_rows
from tools.i18n import _

# The kind of database that each scheme of a URL stands for.
DIALECTS = {
    "sqlite": "SQLite",
    "postgres": "PostgreSQL",
    "postgresql": "PostgreSQL",
    "mysql": "MySQL",
    "mariadb": "MariaDB",
}
# Each kind has a module of ours in this package, and a driver in SQLAlchemy.
DRIVERS = {
    "SQLite": ("sqlite", "sqlite"),
    "PostgreSQL": ("postgres", "postgresql+psycopg"),
    "MySQL": ("mysql", "mysql+pymysql"),
    "MariaDB": ("mysql", "mysql+pymysql"),
}
# Workers get the variables with these prefixes: libpq's, and OpenSSL's for certificate authorities.
ENVIRONMENT = ("PG", "SSL_CERT_")
MAIL_COLUMN = re.compile("mail|correo|courriel|почт|[邮郵]箱|メール", re.IGNORECASE)
FEW_TABLES = 12  # Up to this many are listed with their columns.
REUSABLE = True  # See `worker.run`.


def dialect_of(url: str) -> str | None:
    """Say which kind of database the URL names, or None if it is none that we support."""
    return DIALECTS.get(url.partition("://")[0].partition("+")[0].lower())


def warm_up() -> None:
    """Load the drivers, and what SQLAlchemy imports on its first connection."""
    sqlalchemy.inspect(sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool))
    for module, _driver in DRIVERS.values():
        with contextlib.suppress(ImportError):  # MySQL's driver is an optional extra.
            importlib.import_module(f"tools.builtin.sql.{module}")


def describe(url: str, table: str) -> Result:
    """List the tables, or one table's columns."""
    with _reading(url) as (db, dialect):
        return _describe(url, table, db, dialect)


def _describe(url: str, table: str, db: Any, dialect: ModuleType) -> Result:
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
    """Find which of the addresses stand in a table's e-mail column, and name that column."""
    with _reading(url) as (db, _dialect):
        return _listed_addresses(_wrapped(url, db), addresses)


def _listed_addresses(connection: sqlalchemy.Connection, addresses: list[str]) -> dict[str, str]:
    wanted = {address.lower(): address for address in addresses}
    found = {}
    for (_namespace, table), columns in sqlalchemy.inspect(connection).get_multi_columns().items():
        for name in (column["name"] for column in columns if MAIL_COLUMN.search(column["name"])):
            text = sqlalchemy.cast(sqlalchemy.column(name), sqlalchemy.String)
            value = sqlalchemy.func.lower(sqlalchemy.func.trim(text))
            listed = sqlalchemy.select(value).select_from(sqlalchemy.table(table)).distinct()
            try:
                for address in connection.scalars(listed.where(value.in_(wanted))):
                    if address in wanted:  # MySQL also matches letters with other accents.
                        found[wanted[address]] = f"{table}.{name}"
            except sqlalchemy.exc.DBAPIError:  # Our database user may not read that table.
                connection.rollback()
    return found


def query(url: str, seconds: float, sql: str, file_name: str) -> Result:
    """Run a statement that only reads, and present its rows."""
    with _selected(url, seconds, sql, query_rows.fetch_limit(file_name)) as selection:
        return query_rows.present(*selection, file_name)


def query_for_chart(url: str, seconds: float, sql: str, file_name: str) -> figures.Charted:
    """Run a statement that only reads, and give its rows as a chart's figures too."""
    with _selected(url, seconds, sql, figures.MOST_ROWS + 1) as selection:
        return figures.of_rows(*selection, file_name)


@contextlib.contextmanager
def _selected(url: str, seconds: float, sql: str, most_rows: int) -> Iterator[query_rows.Selection]:
    with _reading(url) as (db, dialect):
        try:
            selection = dialect.select(db, sql, seconds, most_rows)
        except UnknownName as error:
            # The data may not be in this database at all. If we insisted on another try, a small
            # model would add up something else.
            advice = "If these hold what was asked for, call again with these names."
            raise error.with_tables(describe(url, "").text, advice) from None
        yield selection


def count(url: str, seconds: float, sql: str) -> int | None:
    """Count the rows that a statement would touch. Returns None if no query can tell."""
    from tools.builtin.sql import counting  # Its parser is slow to import.

    if not (counter := counting.query_for(sql, DRIVERS[dialect_of(url) or ""][0])):
        return None
    with _reading(url) as (db, dialect):
        _names, [(touched,)] = dialect.select(db, counter, seconds, 1)
    return int(touched)


def change(
    url: str, seconds: float, sql: str, point_of_no_return: Callable[[], None] | None = None
) -> Result:
    """Run a statement that changes data, and say how many rows it changed."""
    assert point_of_no_return, "The worker passes this in."
    db, dialect = _open(url, writing=True)
    count = dialect.change(db, sql, seconds, point_of_no_return)
    # Drivers report an unknown count as -1, or as the largest unsigned number.
    words = _("Rows changed: {count}.", count=count) if 0 <= count < 2**63 else ""
    return Result(f"Done. {words}", receipt=words)


@contextlib.contextmanager
def _reading(url: str) -> Iterator[tuple[Any, ModuleType]]:
    """Connect for the length of a `with` block."""
    db, dialect = _open(url)
    with contextlib.closing(db):
        yield db, dialect


def _open(address: str, writing: bool = False) -> tuple[Any, ModuleType]:
    """Connect, and return the driver's own connection with our module for its dialect."""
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
    """Wrap the driver's connection in SQLAlchemy's, which can inspect tables."""
    _module, driver = DRIVERS[dialect_of(address) or ""]
    return sqlalchemy.create_engine(f"{driver}://", creator=lambda: db).connect()


def _table_names(inspector: sqlalchemy.Inspector, namespace: str | None) -> list[str]:
    """Name everything that a query can read from."""
    from sqlalchemy.dialects.postgresql.base import PGInspector

    names = [*inspector.get_table_names(namespace), *inspector.get_view_names(namespace)]
    if isinstance(inspector, PGInspector):
        names += inspector.get_materialized_view_names(namespace)
        names += inspector.get_foreign_table_names(namespace)
    return names


def _columns(
    inspector: sqlalchemy.Inspector, table: str, namespace: str | None, types: dict[str, str]
) -> str:
    """Describe a table's columns. `types` has the server's names for types, which say more."""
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
