"""Reads a response's events, and sees that it ends."""

import asyncio
import json
from collections.abc import AsyncIterator

import httpx2

from bot.model import Failure, ModelError
from bot.model.wire import Json

# A local model may work on a long prompt for minutes before its first word.
SILENCE_SECONDS = 300
ANSWER_SECONDS = 1200
LONGEST_LINE = 4 << 20  # Bytes.


class Deadline:
    """Moves a timeout on while the answer grows. A keep-alive does not count as growth."""

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout, self._now = timeout, asyncio.get_running_loop().time
        self._moved, self._size = self._now(), 0
        self._end = self._moved + ANSWER_SECONDS
        timeout.reschedule(self._moved + SILENCE_SECONDS)

    def allows(self, size: int) -> bool:
        """Whether there is time for more of an answer that has reached this size."""
        now = self._now()
        if size > self._size and now - self._moved > SILENCE_SECONDS / 100:  # Moving it costs.
            self._moved = now
            self._timeout.reschedule(now + SILENCE_SECONDS)
        self._size = size
        return now < self._end


async def events(response: httpx2.Response) -> AsyncIterator[list[Json | None]]:
    """The events of each read, with None for `[DONE]`.

    The library's own reader hides that mark, and with it whether the answer is whole.
    """
    streamed = "json" not in response.headers.get("content-type", "")
    rest = bytearray()
    async for chunk in response.aiter_bytes():
        lines, ended, begun = chunk.rpartition(b"\n") if streamed else (b"", b"", chunk)
        if ended:
            yield _parse(bytes(rest) + lines)
            rest.clear()
        rest += begun
        if len(rest) > LONGEST_LINE:
            detail = f"The server sent an event of more than {LONGEST_LINE >> 20} MB."
            raise Endless(Failure.UNAVAILABLE, detail)
    yield _parse(bytes(rest)) if streamed else [json.loads(rest), None]


class Endless(ModelError):
    """A response that passed a limit. It is not asked for again."""


def _parse(lines: bytes) -> list[Json | None]:
    data = (line[5:].strip() for line in lines.split(b"\n") if line.startswith(b"data:"))
    return [None if item == b"[DONE]" else json.loads(item.decode()) for item in data if item]
