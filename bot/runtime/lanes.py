"""Runs background jobs concurrently, but only one at a time for each lane and key.

A lane is a kind of job, such as a conversation's turns or a chat's outbox. The key is the row's id.
"""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from bot.agent.in_flight import InFlight
from storage import Lane
from tools.workers.worker import chat

log = logging.getLogger(__name__)

Job = tuple[Lane, int]
Jobs = dict[Lane, Callable[[Any], Awaitable[None]]]  # Each lane has its own type of key.


class Lanes:
    """The job runner. Each job reads its rows afresh, so waking one too often does no harm."""

    def __init__(self, workers: Jobs) -> None:
        self._workers = dict(workers)
        self._tasks: dict[Job, asyncio.Task[None]] = {}
        self._again: set[Job] = set()

    def wake(self, lane: Lane, key: int) -> None:
        """Start a job. If it is running, run it once more when it ends."""
        if (lane, key) in self._tasks:
            self._again.add((lane, key))
        else:
            self.start(lane, key)

    def start(self, lane: Lane, key: int) -> None:
        """Start a job, unless it is already running."""
        if (lane, key) not in self._tasks and lane in self._workers:
            # A job must not work in the name of the chat that happened to wake it.
            context = contextvars.copy_context()
            context.run(chat.set, None)
            work = self._work(self._workers[lane], lane, key)
            self._tasks[lane, key] = asyncio.create_task(work, context=context)

    async def idle(self) -> None:
        """Wait until no job is running."""
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def close(self, patience: float, in_flight: Sequence[InFlight], longer: float) -> None:
        """Give running jobs `patience` seconds, and what is in flight `longer` seconds more.

        Then the rest is cancelled. It stays in the store, and resumes at the next start.
        """
        self._workers.pop(Lane.CALL, None)  # A call that began now might be cut off halfway.
        try:
            await asyncio.wait_for(self.idle(), patience)
        except TimeoutError:
            log.info("Parking %d unfinished jobs until the next start.", len(self._tasks))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(
                    asyncio.gather(*(each.drain() for each in in_flight)), longer
                )
        finally:
            self._workers.clear()
            for task in self._tasks.values():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=1)

    async def _work(self, worker: Callable[[int], Awaitable[None]], lane: Lane, key: int) -> None:
        try:
            await worker(key)
        except Exception:
            log.exception("The job %s %d failed, and will be tried again.", lane, key)
            await asyncio.sleep(3)
        finally:
            del self._tasks[lane, key]
            if (lane, key) in self._again:
                self._again.remove((lane, key))
                self.start(lane, key)
