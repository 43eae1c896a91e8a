"""Telegram's limits on sending."""

import asyncio
import time
from collections import deque

OVERALL = [(30, 1.0)]  # So many messages in so many seconds.
PRIVATE = [(3, 3.0)]
GROUP = [(3, 3.0), (20, 60.0)]
MEMORY = 60.0


class Budget:
    """Sliding windows over the times of the last sends."""

    def __init__(self, windows: list[tuple[int, float]]) -> None:
        self._windows = windows
        self._times: deque[float] = deque(maxlen=max((n for n, _ in windows), default=1))
        self.barred_until = 0.0

    def wait(self) -> float:
        """Seconds until the next send is allowed."""
        ends = [self._times[-n] + span for n, span in self._windows if len(self._times) >= n]
        return max([self.barred_until, *ends]) - time.monotonic()

    async def take(self) -> None:
        wait = max(0.0, self.wait())
        self._times.append(time.monotonic() + wait)
        if wait:
            await asyncio.sleep(wait)

    def is_idle(self) -> bool:
        return max([self.barred_until, *self._times]) < time.monotonic() - MEMORY


class Rates:
    def __init__(self, enforced: bool = True) -> None:
        self._enforced = enforced
        self._overall = Budget(OVERALL if enforced else [])
        self._chats: dict[int, Budget] = {}
        self._tidied = time.monotonic()

    def of(self, chat: int) -> Budget:
        if chat not in self._chats:
            if self._tidied < time.monotonic() - MEMORY:
                self._chats = {
                    c: budget for c, budget in self._chats.items() if not budget.is_idle()
                }
                self._tidied = time.monotonic()
            self._chats[chat] = Budget((GROUP if chat < 0 else PRIVATE) if self._enforced else [])
        return self._chats[chat]

    async def take(self, chat: int) -> None:
        await self.of(chat).take()
        await self._overall.take()

    def bar(self, chat: int, seconds: float) -> None:
        self.of(chat).barred_until = time.monotonic() + seconds
