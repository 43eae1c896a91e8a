"""Runs Sayso on several machines that share a PostgreSQL database.

The procrastinate library is the job queue. An advisory lock elects the one active process.
"""

import asyncio
import contextlib
import json
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Self

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg_pool import AsyncConnectionPool, PoolTimeout
from sqlalchemy import text

from storage import work
from storage.engine import postgres
from storage.engine.db import Db, Lane

log = logging.getLogger(__name__)

HEARTBEAT = 2  # Seconds between a worker's heartbeats.
STALLED = 10  # Seconds without a heartbeat after which a worker counts as stalled.
CLOSING_SECONDS = 0.5  # How long shutdown waits for a connection that is being made.
SLOT_SECONDS = 3.0  # A job that lasts longer is waiting for some server, and gives up its slot.
SLOT_WAIT_SECONDS = 0.25  # A worker that waits for a slot looks this often whether it should stop.
# Disconnects a process that holds one of our locks and has gone silent on all its connections. The
# server's own timeouts do not cover a half-received statement or a blocked send.
_CUT_OFF_THE_SILENT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity AS holder JOIN pg_locks USING (pid)
    WHERE datname = current_database() AND wait_event_type = 'Client' AND locktype = 'advisory'
    AND (classid::int8 << 32 | objid::int8) IN ({postgres.WRITER_LOCK}, {postgres.LEADER_LOCK})
    AND NOT EXISTS (
        SELECT FROM pg_stat_activity WHERE application_name = holder.application_name
        AND state_change > now() - interval '{postgres.SILENCE}'
    )
"""


class Lost(Exception):
    """The connection was lost, and with it the leader lock if this process held it."""


class Outage:
    """Logs once that the server is unreachable, and once that it is back."""

    def __init__(self) -> None:
        self._lasts = False

    def begin(self, cause: object) -> None:
        if not self._lasts:
            first_line = str(cause).partition("\n")[0]
            log.warning("PostgreSQL is unavailable, trying again: %s", first_line)
        self._lasts = True

    def end(self) -> None:
        if self._lasts:
            log.info("PostgreSQL is back.")
        self._lasts = False


class Line:
    """A dedicated connection that receives notifications and may hold the leader lock."""

    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self._connection = connection

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, url: str) -> AsyncIterator["Line"]:
        try:
            connection = await psycopg.AsyncConnection.connect(
                postgres.conninfo(url), autocommit=True, **postgres.CONNECTING
            )
            async with connection:
                await connection.execute(
                    f"SET idle_session_timeout = '{postgres.SILENCE}'; LISTEN {postgres.CHANNEL}"
                )
                yield cls(connection)
        except psycopg.Error as error:
            raise Lost(error) from None

    async def check(self, wants_lock: bool) -> bool:
        """Send a heartbeat, trying for the leader lock if asked to. Return whether we hold it."""
        asking = (
            f"SELECT pg_try_advisory_lock({postgres.LEADER_LOCK})" if wants_lock else "SELECT false"
        )
        return await (await self._connection.execute(asking)).fetchone() == (True,)

    async def hear(self, seconds: float) -> AsyncIterator[dict[str, Any]]:
        """Yield the notifications that arrive within `seconds`."""
        async for notification in self._connection.notifies(timeout=seconds):
            yield json.loads(notification.payload)


def _raise_if_cancelled() -> None:
    """Raise a cancellation that was swallowed.

    On Python 3.11 the pool loses one that comes just as it hands out a connection.
    """
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


class _PatientManager(JobManager):
    """A job manager that copes with outages and with lost cancellations."""

    async def register_worker(self) -> int:
        worker = await super().register_worker()
        _raise_if_cancelled()
        return worker

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        """Retry until the job is finished, or it would stay `doing` and hold its lock for ever."""
        while True:
            try:
                return await super().finish_job(job, status, delete_job)
            except ConnectorException as error:
                if not postgres.is_passing(error):
                    return None  # The job was deleted as stalled in the meantime.
                await asyncio.sleep(0.5)


class _FairManager(_PatientManager):
    """A job manager that takes a job only when it has a free slot.

    Slots spread the work over the processes. A job that only waits is no work, and must not keep
    other chats' jobs in the queue. So a tool's call holds no slot, since one answer can make dozens
    of them, and no other job holds one for long.
    """

    def __init__(self, connector: procrastinate.BaseConnector, slots: int) -> None:
        super().__init__(connector)
        self._slots = asyncio.Semaphore(slots)
        self._holders: dict[int | None, asyncio.TimerHandle] = {}  # By the job's id.

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        try:
            async with asyncio.timeout(SLOT_WAIT_SECONDS):
                await self._slots.acquire()
        except TimeoutError:
            return None
        job = None
        try:
            job = await super().fetch_job(queues, worker_id)
        finally:
            if job and job.task_kwargs["lane"] != Lane.CALL:
                loop = asyncio.get_running_loop()
                self._holders[job.id] = loop.call_later(SLOT_SECONDS, self._free_slot, job)
            else:
                self._slots.release()
        return job

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        await super().finish_job(job, status, delete_job)
        self._free_slot(job)

    def _free_slot(self, job: Job) -> None:
        if timer := self._holders.pop(job.id, None):
            timer.cancel()
            self._slots.release()


@contextlib.asynccontextmanager
async def _pool(url: str, outage: Outage) -> AsyncIterator[AsyncConnectionPool[Any]]:
    """Open the queue's connection pool, which connects in the background.

    The pool that procrastinate would make stays open if Sayso is stopped before the first
    connection, and ends the process if connecting takes half a minute.
    """

    class Connection(psycopg.AsyncConnection[Any]):
        @classmethod
        async def connect(cls, *arguments: Any, **options: Any) -> Self:
            try:
                connection = await super().connect(*arguments, **options)
            except psycopg.Error as error:
                outage.begin(error)  # The pool itself reports only a timeout, with no cause.
                raise
            outage.end()
            return connection

    pool = AsyncConnectionPool(
        postgres.conninfo(url),
        connection_class=Connection,
        kwargs=postgres.CONNECTING,
        # Without autocommit, a process paused before COMMIT would keep its job's row locked.
        configure=lambda connection: connection.set_autocommit(True),
        check=AsyncConnectionPool.check_connection,
        min_size=1,
        max_size=4,
        timeout=3,
        reconnect_timeout=3,  # Give up early, or the pool's backoff would grow to minutes.
        open=False,
    )
    try:
        await pool.open()
        yield pool
    finally:
        await pool.close(CLOSING_SECONDS)


async def take_jobs(
    url: str,
    run: Callable[[Lane, int], Awaitable[None]],
    at_once: int,
    patience: float,
    outage: Outage,
) -> None:
    """Run jobs from the queue until cancelled. Running jobs then get `patience` seconds to end."""

    async def job(lane: str, key: int) -> None:
        await run(Lane(lane), key)

    connector = procrastinate.PsycopgConnector()
    app = procrastinate.App(connector=connector)
    app.job_manager = _FairManager(connector, at_once)
    app.task(name=postgres.TASK, queue=postgres.QUEUE)(job)
    async with _pool(url, outage) as pool, app.open_async(pool), asyncio.TaskGroup() as tasks:
        tasks.create_task(_free_stalled(app.job_manager))
        while True:
            try:
                await app.run_worker_async(
                    queues=[postgres.QUEUE],
                    concurrency=sys.maxsize,  # The job manager keeps the limit.
                    install_signal_handlers=False,
                    delete_jobs="always",
                    fetch_job_polling_interval=0.1,  # A finished job does not wake the fetcher.
                    update_heartbeat_interval=HEARTBEAT,
                    stalled_worker_timeout=3600,
                    shutdown_graceful_timeout=patience,
                )
            except ConnectorException as error:
                _raise_if_cancelled()
                if not isinstance(error.__cause__, PoolTimeout):  # Its cause has been logged.
                    outage.begin(error.__cause__)
            await asyncio.sleep(0.5)


def requeue(db: Db) -> None:
    """Queue a job for all unfinished work that has none."""
    for job in missing_jobs(db):
        db.wake(*job)


def missing_jobs(db: Db) -> list[tuple[Lane, int]]:
    """Return the lane and key of all unfinished work that has no job in the queue."""
    wanted = [job for job in work.unfinished(db) if job[0] in postgres.JOB_LANES]
    queued = set(db.column(text("SELECT lock FROM procrastinate_jobs"))) if wanted else set()
    return [job for job in wanted if postgres.lock_of(*job) not in queued]


async def _free_stalled(jobs: JobManager) -> None:
    """Keep deleting the jobs of workers that have stopped sending heartbeats.

    The jobs are deleted and queued afresh, not retried: a worker that was only paused would
    otherwise mark its replacement's job as finished.
    """
    while True:
        await asyncio.sleep(HEARTBEAT)
        with contextlib.suppress(ConnectorException):
            await jobs.connector.execute_query_async(_CUT_OFF_THE_SILENT)
            for job in await jobs.get_stalled_jobs(seconds_since_heartbeat=STALLED):
                await jobs.finish_job(job, Status.FAILED, delete_job=True)
        _raise_if_cancelled()
