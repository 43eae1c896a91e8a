"""Limits how many workers run at once, so that one chat's slow jobs leave room for other chats."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Hashable

MOST_CHATS = 8  # How many chats may have a job running at once.
FOR_ANYBODY = 3  # While this many jobs run, only a chat that has none running may start one.


class Slots:
    def __init__(self) -> None:
        self._running: list[Hashable] = []  # The owner of each job.
        self._freed = asyncio.Event()
        # Only one job per owner waits for a slot at a time, so that owners take turns.
        self._lines: weakref.WeakValueDictionary[Hashable, asyncio.Lock]
        self._lines = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def one_for(self, owner: Hashable) -> AsyncIterator[None]:
        """Wait for a free slot, and hold it for the `with` block. The owner is usually a chat."""
        async with self._lines.setdefault(owner, asyncio.Lock()):
            while not self._has_room(owner):
                await self._freed.wait()
            self._running.append(owner)
        try:
            yield
        finally:
            self._running.remove(owner)
            self._freed.set()
            self._freed = asyncio.Event()

    def _has_room(self, owner: Hashable) -> bool:
        if owner in self._running:
            return len(self._running) < FOR_ANYBODY
        return len(set(self._running)) < MOST_CHATS
