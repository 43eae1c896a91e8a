"""Tells an open tab, by server-sent events, when its page has changed.

The events carry no content: the tab fetches its page again, under all the usual checks. Changes are
found by reading the store, so they may come from any process, and no writer does anything for them.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable

from aiohttp import web

from storage import Store, consoles

LOOK_SECONDS = 0.15  # How often the store is asked whether anything was committed.
QUIET_SECONDS = 5.0  # With no commit, a stream still checks this often, since things also expire.
REST = 10  # After a check, a stream rests this many times as long as the check took.


class Streams:
    """All of a process's streams. While none is open, nothing runs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamp = ""
        self._stamped_at = -math.inf

    async def serve(
        self, request: web.Request, shown: str, current: Callable[[], Awaitable[str | None]]
    ) -> web.StreamResponse:
        """Send an event whenever the `current` version changes. None means that access is lost."""
        # The second header keeps nginx from holding events back.
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await response.write(b"retry: 2000\n\n")
            while _is_open(request):
                stamp, began = await self._latest_stamp(), time.monotonic()
                if (version := await current()) is None:
                    await response.write(b"event: ended\ndata:\n\n")
                    break
                rest = min((time.monotonic() - began) * REST, 1.0)
                if version != shown:
                    shown = version
                    await response.write(f"event: changed\ndata: {version}\n\n".encode())
                await asyncio.sleep(rest)
                if not await self._wait_for_commit(request, stamp):
                    await response.write(b":\n\n")  # A comment keeps proxies from hanging up.
        return response

    async def _wait_for_commit(self, request: web.Request, stamp: str) -> bool:
        deadline = time.monotonic() + QUIET_SECONDS
        while _is_open(request) and time.monotonic() < deadline:
            await asyncio.sleep(LOOK_SECONDS)
            if await self._latest_stamp() != stamp:
                return True
        return False

    async def _latest_stamp(self) -> str:
        """The streams share one reading, so that many tabs cost little more than one."""
        if time.monotonic() - self._stamped_at >= LOOK_SECONDS:
            self._stamped_at = time.monotonic()
            self._stamp = await self._store.read(consoles.change_stamp)
        return self._stamp


def _is_open(request: web.Request) -> bool:
    return request.transport is not None and not request.transport.is_closing()
