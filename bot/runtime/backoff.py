"""How long to wait before trying a platform again."""

import asyncio
import logging

from bot.chat.platform import Platform, RetryAfter, Unavailable

log = logging.getLogger(__name__)

FIRST, LONGEST = 0.5, 8.0  # Seconds.


class Backoff:
    def __init__(self, platform: Platform, longest: float = 0) -> None:
        self._platform, self._seconds, self._longest = platform, FIRST, longest or LONGEST

    def reset(self) -> None:
        self._seconds = FIRST

    async def wait(self, error: RetryAfter | Unavailable) -> None:
        """As long as the platform asks for, or else twice as long as the last time."""
        if isinstance(error, RetryAfter):
            return await asyncio.sleep(error.seconds)
        log.warning("%s is not answering, trying again: %s", self._platform.title, error)
        seconds, self._seconds = self._seconds, min(2 * self._seconds, self._longest)
        return await asyncio.sleep(seconds)
