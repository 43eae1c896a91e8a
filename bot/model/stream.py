"""Reads a streamed response, with limits on its time and size."""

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
LONGEST_BODY = 128 << 20  # Bytes.
LONGEST_ERROR = 1 << 20  # Bytes.


async def limit_size(response: httpx2.Response) -> None:
    """Cut a response's body off at its limit. This is an event hook for the HTTP client.

    The model libraries read an error's whole body into memory, even an endless one.
    """
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    limit = LONGEST_BODY if response.is_success else LONGEST_ERROR
    response.stream = _LimitedBody(response.stream, limit)


class _LimitedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, limit: int) -> None:
        self._body = body
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            yield chunk
            size += len(chunk)
            if size > self._limit:
                break

    async def aclose(self) -> None:
        await self._body.aclose()


class Deadline:
    """Extends a timeout while the answer grows. A keep-alive does not count as growth."""

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout = timeout
        self._now = asyncio.get_running_loop().time
        self._moved = self._now()
        self._size = 0
        self._end = self._moved + ANSWER_SECONDS
        timeout.reschedule(self._moved + SILENCE_SECONDS)

    def allows(self, size: int) -> bool:
        """Whether there is time for more of an answer that has reached this size."""
        now = self._now()
        # Rescheduling for every chunk would be costly.
        if size > self._size and now - self._moved > SILENCE_SECONDS / 100:
            self._moved = now
            self._timeout.reschedule(now + SILENCE_SECONDS)
        self._size = size
        return now < self._end


async def events(response: httpx2.Response) -> AsyncIterator[list[Json | None]]:
    """Yield the events of each chunk that arrives, with None for `[DONE]`.

    The `openai` library's own reader hides `[DONE]`, which tells us that the answer is complete.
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
    """A response exceeded a limit on time or size. The request is not retried."""


def _parse(lines: bytes) -> list[Json | None]:
    data = (line[5:].strip() for line in lines.split(b"\n") if line.startswith(b"data:"))
    return [None if item == b"[DONE]" else json.loads(item.decode()) for item in data if item]
