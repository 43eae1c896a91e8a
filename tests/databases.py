"""Fresh databases on the real servers that `.ci/run` starts."""

import contextlib
import gc
import os
import uuid

import pytest
import sqlalchemy

SERVERS = {"postgresql": "TEST_POSTGRES_URL", "mysql": "TEST_MYSQL_URL"}


def run(url, *statements):
    """Returns the last statement's rows."""
    url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
    engine = sqlalchemy.create_engine(
        url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with engine.connect() as connection:
        for statement in statements:
            result = connection.execute(sqlalchemy.text(statement))
        return result.all() if result.returns_rows else None


@contextlib.contextmanager
def fresh(kind, template=""):
    """Yields the address of an empty database, or on PostgreSQL of a copy of `template`."""
    if not (server := os.environ.get(SERVERS[kind])):
        pytest.skip(f"needs a real {kind} server in {SERVERS[kind]}, which .ci/run starts")
    name = f"test_{uuid.uuid4().hex[:12]}"
    # Without a name, libpq would take the one that a test may have left in PGDATABASE.
    admin = f"{server}/postgres" if kind == "postgresql" else server
    options = "character set utf8mb4" if kind == "mysql" else f"template {template or 'template1'}"
    run(admin, f"create database {name} {options}")
    yield f"{server}/{name}"
    if kind == "mysql":
        gc.collect()  # Closes connections that a worker would leave to its end. They hold locks.
    run(admin, f"drop database {name}" + (" with (force)" if kind == "postgresql" else ""))
