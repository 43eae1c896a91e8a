"""An MCP server's tools. This module is imported only when there is one."""

import asyncio
import base64
import contextlib
import json
import mimetypes
import os
import re
import threading
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import httpx2
import mcp
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tools import Context, File, OutcomeUnknown, Result, Tool, ToolError
from tools.declare import in_thread
from tools.declare_json import from_schema
from tools.interface import Arguments
from tools.plugins import mcp_call
from tools.plugins.entries import McpEntry
from tools.plugins.names import safe_names
from tools.plugins.plugin import Broken, Plugin

START_SECONDS = 120  # npx and uvx download the server first.
LIST_SECONDS = 20
CHECK_EVERY = {"stdio": 5, "http": 60}
MOST_PAGES = 200
LAST_WORDS_SECONDS = 2  # A dead server's own children may hold its standard error open.


class Connection:
    """One connection to a server, from its start until it fails."""

    def __init__(self, plugin: Plugin, entry: McpEntry, depends_on: Mapping[str, str]) -> None:
        self._plugin, self._entry, self._depends_on = plugin, entry, depends_on
        self._stale = asyncio.Event()
        self._listed: list[types.Tool] | None = None
        self._in_flight = 0
        self.last_words = ""  # On its standard error.

    async def keep(self) -> None:
        async with asyncio.timeout(START_SECONDS) as starting, self._client() as client:
            self._offer(client, await _list(client))
            starting.reschedule(None)
            following = asyncio.create_task(self._follow(client))
            try:
                while True:
                    await self._check(client)
            finally:
                following.cancel()

    async def _check(self, client: mcp.Client) -> None:
        """Listing the tools again shows both that they are the same and that the server lives."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHECK_EVERY["http" if self._entry.url else "stdio"]):
                await self._stale.wait()
        self._stale.clear()
        try:
            async with asyncio.timeout(LIST_SECONDS):
                self._offer(client, await _list(client))
        except TimeoutError:
            if not self._in_flight:  # A server that is busy with a call is not dead.
                raise

    async def _follow(self, client: mcp.Client) -> None:
        with contextlib.suppress(Exception):  # An older server notifies without being asked.
            async with client.listen(tools_list_changed=True) as changes:
                async for _change in changes:
                    self._stale.set()

    @contextlib.asynccontextmanager
    async def _client(self) -> AsyncIterator[mcp.Client]:
        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification | Exception):
                self._stale.set()

        entry = self._entry
        async with contextlib.AsyncExitStack() as stack:
            if entry.command:
                cwd = Path(entry.cwd).expanduser()
                child = mcp.StdioServerParameters(
                    command=entry.command, args=entry.args, env=_surroundings() | entry.env, cwd=cwd
                )
                transport = stdio_client(child, await stack.enter_async_context(self._error_pipe()))
            elif entry.url and entry.type == "sse":
                transport = sse_client(entry.url, entry.headers)
            elif entry.url:
                http = httpx2.AsyncClient(
                    headers=entry.headers,
                    timeout=httpx2.Timeout(30, read=None),
                    event_hooks={"response": [mcp_call.note_response]},
                )
                # One request's network error then cuts off no other, and names its cause.
                transport = streamable_http_client(
                    entry.url,
                    http_client=await stack.enter_async_context(http),
                    keep_open_on_network_error=True,
                )
            else:
                raise Broken('Its entry needs a "command" or a "url".')
            # A result that misses its schema is still the result of something that happened.
            client = mcp.Client(
                transport, message_handler=on_message, cache=None, validate_tool_results=False
            )
            yield await stack.enter_async_context(client)

    @contextlib.asynccontextmanager
    async def _error_pipe(self) -> AsyncIterator[TextIO]:
        def drain() -> None:
            with os.fdopen(reading, errors="replace") as lines:
                for line in iter(partial(lines.readline, 500), ""):
                    self.last_words = line.strip() or self.last_words

        reading, writing = os.pipe()
        reader = threading.Thread(target=drain, daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as pipe:
                yield pipe
        except Exception:
            # The server is gone, but what it said last may still be in the pipe.
            await in_thread(partial(reader.join, LAST_WORDS_SECONDS))
            raise

    def _offer(self, client: mcp.Client, listed: list[types.Tool]) -> None:
        if listed == self._listed:
            return
        self._listed = listed
        wanted = list({t.name: t for t in listed if self._entry.wants(t.name)}.values())
        names = safe_names(f"{self._plugin.name}__", [theirs.name for theirs in wanted])
        tools = [
            self._tool(client, name, theirs) for name, theirs in zip(names, wanted, strict=True)
        ]
        self._plugin.offer(tools, " ".join(self._entry.remarks()))

    def _tool(self, client: mcp.Client, name: str, theirs: types.Tool) -> Tool:
        hinted = bool(theirs.annotations and theirs.annotations.read_only_hint)
        read_only = hinted and self._entry.trust_read_only

        # The client's own method sends a call again after some answers. The session's does not.
        call = client.call_tool if read_only else client.session.call_tool

        async def run(context: Context, arguments: Arguments) -> Result:
            self._in_flight += 1
            try:
                if not read_only:
                    await _confirm(client, theirs)
                    await context.point_of_no_return()
                return _result(await mcp_call.settle(call(theirs.name, arguments)))
            except (ToolError, OutcomeUnknown):
                self._stale.set()
                raise
            finally:
                self._in_flight -= 1

        options = self._entry.options(theirs.name)
        options |= {"read_only": read_only, "origin": theirs.name}
        options |= {"marks_point_of_no_return": not read_only, "depends_on": self._depends_on}
        return from_schema(name, theirs.description or "", theirs.input_schema, run, **options)


def _surroundings() -> dict[str, str]:
    """What a server needs to reach the network as we do, unless it holds a password."""
    wanted = re.compile(
        r"(?i)LANG|TZ|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|\w+_PROXY"
    )
    return {
        name: value
        for name, value in os.environ.items()
        if wanted.fullmatch(name) and "@" not in value
    }


async def _list(client: mcp.Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _page in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"Its list of tools goes on for more than {MOST_PAGES} pages.")


async def _confirm(client: mcp.Client, theirs: types.Tool) -> None:
    """A call to a server that died while idle would end `unknown`, though nothing was sent."""
    try:
        listed = await _list(client)
    except Exception:
        raise ToolError("The server is not reachable, and nothing was done.") from None
    if not any((t.name, t.input_schema) == (theirs.name, theirs.input_schema) for t in listed):
        raise ToolError("The server has changed this tool, and nothing was done.")


def _result(result: types.CallToolResult) -> Result:
    texts, files = [], []
    for block in result.content:
        part: Any = getattr(block, "resource", block)
        if data := getattr(part, "data", None) or getattr(part, "blob", None):
            if result.is_error:
                continue
            suffix = mimetypes.guess_extension(part.mime_type or "") or ".bin"
            files.append(File(f"{block.type}{suffix}", base64.b64decode(data)))
        else:
            texts.append(str(getattr(part, "text", None) or getattr(part, "uri", "")))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed.")
    if result.structured_content is not None and not _repeats(texts, result.structured_content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Result("\n".join(texts), files)


def _repeats(texts: list[str], structured: Any) -> bool:
    """Most servers send the same data both ways."""
    if texts and isinstance(structured, dict) and list(structured.values()) == ["\n".join(texts)]:
        return True
    with contextlib.suppress(ValueError):
        parsed = [json.loads(text) for text in texts]
        return bool(parsed) and structured in (parsed[0], {"result": parsed[0]}, {"result": parsed})
    return False
