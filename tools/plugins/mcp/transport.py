"""Reaches an MCP server over HTTP, and notices when any transport ends."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tools.plugins.entries import McpEntry
from tools.plugins.mcp import call, login
from tools.plugins.plugin import LoginNeeded

Transport = contextlib.AbstractAsyncContextManager[Any]

NOT_STREAMABLE = (400, 404, 405)  # An older SSE server answers the first POST with one of these.
SILENT_SECONDS = 900  # This read timeout must exceed the time between two listings of tools.


async def over_http(
    plugin: str,
    entry: McpEntry,
    home: Path,
    stack: contextlib.AsyncExitStack,
    start: Callable[[Transport], Awaitable[mcp.Client]],
) -> mcp.Client:
    """Connect, with the operator's login if there is one."""
    auth = await login.stored(entry, home)
    try:
        return await _connect(plugin, entry, auth, stack, start)
    except Exception as error:
        if not (auth and ExceptionGroup("", [error]).subgroup(AuthorizationRequiredError)):
            raise
    await login.report_revoked(auth, plugin)
    raise LoginNeeded(f"Its login has expired or was revoked. Run: {login.command(plugin)}")


async def _connect(
    plugin: str,
    entry: McpEntry,
    auth: httpx2.Auth | None,
    stack: contextlib.AsyncExitStack,
    start: Callable[[Transport], Awaitable[mcp.Client]],
) -> mcp.Client:
    """Call `start` with the transport that the server speaks."""
    status = 0

    async def note_status(response: httpx2.Response) -> None:
        nonlocal status
        if response.request.method == "POST":
            status = response.status_code

    if entry.type != "sse":
        http = httpx2.AsyncClient(
            headers=entry.headers,
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={
                "request": [call.note_retry] if auth else [],
                "response": [call.note_response, note_status],
            },
        )
        await stack.enter_async_context(http)
        try:
            # Keeping it open lets a network error fail only its own request, with its real cause.
            return await start(
                streamable_http_client(entry.url, http_client=http, keep_open_on_network_error=True)
            )
        except Exception:
            if status < 400 or (auth and status in (401, 403)):  # The login's own error says more.
                raise
            if entry.type or status not in NOT_STREAMABLE:
                raise _refusal(plugin, status) from None
    try:
        return await start(
            sse_client(entry.url, entry.headers, sse_read_timeout=SILENT_SECONDS, auth=auth)
        )
    except* httpx2.HTTPStatusError as errors:
        error: Any = errors.exceptions[0]
        raise _refusal(
            plugin, getattr(getattr(error, "response", None), "status_code", status)
        ) from None


def _refusal(plugin: str, status: int) -> ConnectionError:
    if status in (401, 403):
        return LoginNeeded(
            f"It wants a login, or refuses the one it was given (HTTP {status}). "
            f"Run: {login.command(plugin)}, or put a valid token in its entry: "
            '"headers": {"Authorization": "Bearer ${NAME}"}.'
        )
    return ConnectionError(f"Its address answered HTTP {status}.")


@contextlib.asynccontextmanager
async def watched(transport: Transport, ended: asyncio.Event) -> AsyncIterator[Any]:
    """Wrap a transport so that `ended` is set once nothing more can come from the server."""
    async with transport as (reading, writing):
        ended.clear()
        yield _WatchedStream(reading, ended), writing


class _WatchedStream:
    """A read stream that sets an event when it is closed.

    When the server hangs up, the SDK only leaves this stream's `async with`, and raises nothing.
    """

    def __init__(self, stream: Any, ended: asyncio.Event) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> "_WatchedStream":
        return self

    async def __aexit__(self, *_error: object) -> None:
        self._ended.set()
        await self._stream.aclose()
