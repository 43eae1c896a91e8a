"""The store's PostgreSQL backend.

It has the same functions as `sqlite`. What an operation wakes becomes a job or a notification in
the same transaction.
"""

import contextlib
import json
import math
import uuid
from collections.abc import Iterator
from typing import Any

import procrastinate
import psycopg
from procrastinate.jobs import Job
from procrastinate.schema import SchemaManager
from sqlalchemy import Connection, func, inspect, make_url, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.util import await_

from storage.engine.db import Db, Lane

CHANNEL = QUEUE = TASK = "sayso"
WRITER_LOCK, LEADER_LOCK = 0x5A750_0001, 0x5A750_0002
JOB_LANES = (Lane.TURNS, Lane.CALL, Lane.SUMMARY)  # Any worker may take these.
PROCESS = uuid.uuid4().hex
# A process that hangs, or a machine that vanishes, must not keep a lock for long.
SILENCE = "10s"
CONNECTING: dict[str, Any] = {
    "application_name": f"sayso {PROCESS}",
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
}

_jobs = procrastinate.App(connector=procrastinate.PsycopgConnector()).job_manager


def conninfo(url: str) -> str:
    return make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)


def engine(url: str) -> AsyncEngine:
    return create_async_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        connect_args=CONNECTING,
        isolation_level="AUTOCOMMIT",  # `transaction` sends BEGIN itself.
        hide_parameters=True,
    )


@contextlib.contextmanager
def transaction(db: Db) -> Iterator[None]:
    """Run a write transaction.

    A lock allows one writer at a time across all machines, so operations behave as on SQLite.
    """
    try:
        db.connection.exec_driver_sql(
            f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{SILENCE}'; "
            f"SELECT pg_advisory_xact_lock({WRITER_LOCK})"
        )
        yield
        _dispatch(db)
        db.connection.commit()
    except BaseException:
        db.connection.rollback()
        raise


reshaping = transaction


def bare(connection: Connection) -> None:
    """Return no raw connection, since waiting for the server would block the event loop."""


def wipe_log(connection: Connection, milliseconds: int) -> bool:
    """Do nothing, since the server looks after its own log."""
    return True


def is_full(error: Exception) -> bool:
    """Whether the error means that the disk is full."""
    return isinstance(getattr(error, "orig", None), psycopg.errors.DiskFull)


def free_bytes(url: str) -> float:
    return math.inf  # PostgreSQL does not report its free disk space.


def is_passing(error: Exception) -> bool:
    """Whether the error is temporary, so that the operation should be tried again."""
    cause = error.orig if isinstance(error, DBAPIError) else error.__cause__
    lasting = isinstance(cause, psycopg.errors.ProgramLimitExceeded)
    lost = getattr(error, "connection_invalidated", False) or isinstance(
        cause, psycopg.errors.IdleInTransactionSessionTimeout
    )
    return lost or (isinstance(cause, psycopg.OperationalError) and not lasting)


def prepare(connection: Connection) -> None:
    """Create the job queue's tables if they are missing."""
    if not inspect(connection).has_table("procrastinate_jobs"):
        connection.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))


def keep_copy(connection: Connection, revision: str) -> None:
    """Copy our tables into a schema of their own, as a safety copy before an upgrade."""
    schema = f"sayso_format_{revision}"
    connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
    for table in inspect(connection).get_table_names():
        if not table.startswith("procrastinate"):
            connection.exec_driver_sql(f'CREATE TABLE {schema}."{table}" AS TABLE "{table}"')


def notify(db: Db, /, **message: Any) -> None:
    """Send a message to all of Sayso's processes."""
    db.run(select(func.pg_notify(CHANNEL, json.dumps(message, ensure_ascii=False))))


def lock_of(lane: Lane, key: int) -> str:
    """Return the name of the lock that lets only one job run for this lane and key."""
    return f"{lane} {key}"


def _dispatch(db: Db) -> None:
    """Queue a job or send a notification for everything that the transaction woke."""
    jobs = [
        Job(
            queue=QUEUE,
            task_name=TASK,
            lock=lock_of(lane, key),
            queueing_lock=None,
            task_kwargs={"lane": lane, "key": key},
        )
        for lane, key in db.wakes
        if lane in JOB_LANES
    ]
    if jobs:
        await_(_jobs.batch_defer_jobs_async(jobs, db.connection.connection.driver_connection))
    others = [wake for wake in db.wakes if wake[0] not in JOB_LANES]
    for start in range(0, len(others), 100):
        notify(db, wakes=others[start : start + 100], origin=PROCESS)
