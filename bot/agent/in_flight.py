"""Counts the work that a shutdown waits for, because cutting it off would leave it in doubt."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class InFlight:
    def __init__(self) -> None:
        self._count, self._is_closed = 0, False
        self._none = asyncio.Event()
        self._none.set()

    @contextlib.asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Wraps an effect and its commit. After `close`, it cancels the task instead."""
        if self._is_closed and (task := asyncio.current_task()):
            task.cancel()
            await asyncio.sleep(0)
        self._count += 1
        self._none.clear()
        try:
            yield
        finally:
            self._count -= 1
            if not self._count:
                self._none.set()

    def close(self) -> None:
        self._is_closed = True

    async def drain(self) -> None:
        """Let nothing more begin, and wait for what has."""
        self.close()
        await self._none.wait()
