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
LONGEST_BODY = 128 << 20  # Bytes.
LONGEST_ERROR = 1 << 20  # Bytes.


async def limit_size(response: httpx2.Response) -> None:
    """Cut a response's body off at its limit. This is an event hook for the HTTP client.

    The `openai` library reads an error's whole body into memory, even an endless one.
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
