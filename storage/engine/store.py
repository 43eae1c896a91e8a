"""`Store` runs storage operations, on one connection for writing and one for reading.

Writes that are queued at the same time are committed together.
"""

import asyncio
import contextlib
import importlib
import logging
import secrets
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from storage import flags
from storage.engine import schema
from storage.engine.db import Db, Lane, NoRoom
from storage.engine.schema import StoreError
from storage.flags import Flag

__all__ = ["Store", "StoreError"]

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

LARGEST_GROUP = 100
SMALL_WRITE = 128 << 10  # Bytes: more than any message takes.
WIPE_MILLISECONDS = 100  # How long wiping the log waits for readers. Our own are quicker.
BETWEEN_WIPES = 1.0  # Seconds between tries, while a slow reader such as a backup prevents it.


@dataclass(slots=True)
class _Job:
    operation: Callable[[Db], Any]
    outcome: asyncio.Future[Any]


class Store:
    """Runs operations, which are functions that take a `Db` as their first argument.

    While the database is unavailable (a full disk, say), operations wait and are tried again. An
    operation may therefore run more than once before it commits, so it must change nothing but
    rows. A write that fails only because it is too large for the disk raises `NoRoom`.
    """

    _engine: AsyncEngine

    def __init__(self, url: str) -> None:
        self.clock: Callable[[], float] = time.time
        self.on_wake: Callable[[Lane, int], None] = lambda lane, key: None
        self.platforms: Sequence[str] = ()  # The platforms that this process serves.
        self.is_shared = is_shared(url)
        try:
            self._backend = importlib.import_module(
                f"storage.engine.{'postgres' if self.is_shared else 'sqlite'}"
            )
        except ImportError:
            raise StoreError("SAYSO_DATABASE_URL needs Sayso's `postgres` extra.") from None
        self._free_bytes = partial(self._backend.free_bytes, url)
        self._reads: asyncio.Queue[_Job] = asyncio.Queue()
        self._writes: asyncio.Queue[_Job] = asyncio.Queue()
        self._wipe_is_owed = asyncio.Event()

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, url: str, migrate: bool = True) -> AsyncIterator["Store"]:
        """Connect to the database, and create or upgrade its tables if `migrate` allows it."""
        store = cls(url)
        async with contextlib.AsyncExitStack() as stack:
            try:
                engine = store._engine = store._backend.engine(url)
                stack.push_async_callback(engine.dispose)
                writer = await stack.enter_async_context(engine.connect())
                await writer.run_sync(schema.upgrade, store._backend, migrate)
                if migrate:  # The last process may have stopped before it could wipe the log.
                    await writer.run_sync(store._wipe_log)
                reader = await stack.enter_async_context(engine.connect())
            except (DBAPIError, OSError, sqlite3.Error) as error:
                cause = str(getattr(error, "orig", error)).partition("\n")[0]
                raise StoreError(f"The database cannot be opened: {cause}") from error
            await stack.enter_async_context(store._serving(reader, store._reads))
            await stack.enter_async_context(store._serving(writer, store._writes))
            stack.callback(asyncio.create_task(store._retry_wipes()).cancel)
            yield store

    async def is_well(self, seconds: float) -> bool:
        """Whether both a read and a write complete within `seconds`."""
        try:
            async with asyncio.timeout(seconds):
                await asyncio.gather(self.read(bool), self.write(bool))
        except TimeoutError:
            return False
        return True

    def post(
        self, operation: Callable[Concatenate[Db, P], None], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Queue a read without waiting for its result."""
        _submit(self._reads, lambda db: operation(db, *args, **kwargs)).cancel()

    async def read(
        self, operation: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an operation that changes nothing, and return its result."""
        result: T = await _submit(self._reads, lambda db: operation(db, *args, **kwargs))
        return result

    async def read_long(
        self, operation: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a slow read on a connection of its own, so that other reads do not wait for it."""
        job = _Job(lambda db: operation(db, *args, **kwargs), asyncio.Future())
        async with self._engine.connect() as connection:
            await self._settle(connection, [job], writing=False)
        result: T = job.outcome.result()
        return result

    async def write(
        self, operation: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run an operation and return once it is on disk. Cancelling does not undo it."""
        result: T = await _submit(self._writes, lambda db: operation(db, *args, **kwargs))
        return result

    @contextlib.asynccontextmanager
    async def _serving(
        self, connection: AsyncConnection, queue: asyncio.Queue[_Job]
    ) -> AsyncIterator[None]:
        """Work through a queue in the background, for as long as the `with` block lasts."""

        async def serve() -> None:
            while True:
                group = [await queue.get()]
                while queue is self._writes and not queue.empty() and len(group) < LARGEST_GROUP:
                    group.append(queue.get_nowait())
                await self._settle(connection, group, writing=queue is self._writes)
                for _job in group:
                    queue.task_done()

        task = asyncio.create_task(serve())
        try:
            yield
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(queue.join(), 1)
            task.cancel()
            await asyncio.wait([task])

    async def _settle(self, connection: AsyncConnection, group: list[_Job], writing: bool) -> None:
        """Run a group of operations, retrying temporary errors, and hand each its result."""
        pause = 0.05
        had_room = False
        while True:
            try:
                db, results = await connection.run_sync(self._attempt, group, writing)
                break
            except Exception as error:
                await connection.rollback()  # This also lets a lost connection reconnect.
                failure = error
                if writing and self._backend.is_full(error) and await self._has_room(connection):
                    if not had_room:  # Space may have been freed just now, so try once more.
                        had_room = True
                        continue
                    failure = NoRoom()
                elif self._backend.is_passing(error):
                    had_room = False
                    cause = str(getattr(error, "orig", error)).partition("\n")[0]
                    log.warning("The database is unavailable, trying again: %s", cause)
                    pause = min(2 * pause, 2)
                    await asyncio.sleep(pause)
                    continue
                if len(group) > 1:  # One operation's error must not fail the others.
                    for job in group:
                        await self._settle(connection, [job], writing)
                elif not group[0].outcome.done():
                    group[0].outcome.set_exception(failure)
                return
        for job, result in zip(group, results, strict=True):
            if not job.outcome.done():
                job.outcome.set_result(result)
        for lane, key in db.wakes:
            self.on_wake(lane, key)

    async def _has_room(self, connection: AsyncConnection) -> bool:
        """Whether a write of an everyday size succeeds."""

        def probe(db: Db) -> None:
            flags.put(db, Flag.PROBE, secrets.token_hex(SMALL_WRITE // 2))
            flags.clear(db, Flag.PROBE)

        try:
            await connection.run_sync(self._attempt, [_Job(probe, asyncio.Future())], True)
        except DBAPIError:
            await connection.rollback()
            return False
        return True

    def _attempt(
        self, connection: Connection, group: list[_Job], writing: bool
    ) -> tuple[Db, list[Any]]:
        bare = self._backend.bare(connection)
        db = Db(connection, self.clock(), self.platforms, self._free_bytes, bare)
        if not writing:
            return db, [job.operation(db) for job in group]
        with self._backend.transaction(db):
            results = [job.operation(db) for job in group]
        if db.erased:
            self._wipe_log(connection)
        return db, results

    def _wipe_log(self, connection: Connection) -> None:
        """Wipe erased content from the database's log, or else note that this is still to do."""
        milliseconds = 0 if self._wipe_is_owed.is_set() else WIPE_MILLISECONDS
        if self._backend.wipe_log(connection, milliseconds):
            self._wipe_is_owed.clear()
        else:
            self._wipe_is_owed.set()

    async def _retry_wipes(self) -> None:
        def ask_for_wipe(db: Db) -> None:
            db.erased = True

        while True:
            await self._wipe_is_owed.wait()
            await asyncio.sleep(BETWEEN_WIPES)
            await self.write(ask_for_wipe)


def is_shared(url: str) -> bool:
    """Whether many machines can use the store at once."""
    return url.startswith("postgres")


def _submit(queue: asyncio.Queue[_Job], operation: Callable[[Db], Any]) -> asyncio.Future[Any]:
    job = _Job(operation, asyncio.get_running_loop().create_future())
    queue.put_nowait(job)
    return job.outcome
