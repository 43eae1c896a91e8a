"""Exponential backoff, for retrying a platform or a server."""

import asyncio
import logging

from bot.chat.platform import RetryAfter

log = logging.getLogger(__name__)

FIRST, LONGEST = 0.5, 8.0  # Seconds.


class Backoff:
    def __init__(self, title: str, longest: float = 0) -> None:
        self._title, self._seconds, self._longest = title, FIRST, longest or LONGEST

    def reset(self) -> None:
        self._seconds = FIRST

    async def wait(self, error: Exception) -> None:
        """Sleep for as long as the platform asks, or else twice as long as the last time."""
        if isinstance(error, RetryAfter):
            return await asyncio.sleep(error.seconds)
        log.warning("%s is not answering, trying again: %s", self._title, error)
        return await self.pause()

    async def pause(self) -> None:
        """Sleep twice as long as the last time."""
        seconds, self._seconds = self._seconds, min(2 * self._seconds, self._longest)
        await asyncio.sleep(seconds)
