"""Connects to an MCP server and offers its tools. It is imported only if a server is set up."""

import asyncio
import base64
import contextlib
import json
import logging
import mimetypes
import os
import re
import threading
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import mcp
from mcp import types
from mcp.client.oauth import OAuthError
from mcp.client.stdio import stdio_client

from tools import Context, File, OutcomeUnknown, Result, Tool, ToolError
from tools.declare import in_thread
from tools.declare_json import from_schema
from tools.interface import Arguments
from tools.plugins.entries import McpEntry
from tools.plugins.mcp import call as mcp_call
from tools.plugins.mcp import transport as mcp_transport
from tools.plugins.names import safe_names, title_of
from tools.plugins.plugin import PICTURE_TYPES, Broken, Plugin
from tools.support.pauses import pause

log = logging.getLogger(__name__)

START_SECONDS = 120  # npx and uvx download the server first.
LIST_SECONDS = 120
PING_SECONDS = 60
LIST_EVERY = 300  # Poll at this interval, since not every server announces changes to its tools.
SHORTEST_GAP = 1  # Wait at least this many seconds between two listings.
LONGEST_INSTRUCTIONS = 4000
MOST_PAGES = 200
LAST_WORDS_SECONDS = 2  # A dead server's own children may hold its standard error open.


class Connection:
    """One connection to a server, from its start until it fails."""

    def __init__(
        self, plugin: Plugin, entry: McpEntry, depends_on: Mapping[str, str], home: Path
    ) -> None:
        self._plugin = plugin
        self._entry = entry
        self._depends_on = depends_on
        self._home = home
        self._stale = asyncio.Event()
        self._ended = asyncio.Event()
        self._listed: list[types.Tool] | None = None
        self._in_flight = 0
        self.last_words = ""  # This is the last line that the server wrote to standard error.

    async def keep(self) -> None:
        """Connect, and keep the plugin's tools up to date. Raises when the connection ends."""
        async with asyncio.timeout(START_SECONDS) as starting, self._client() as client:
            self._offer(client, await _list(client))
            starting.reschedule(None)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen_for_changes(client))
                tasks.create_task(self._keep_listing(client))
                await self._ended.wait()
                raise ConnectionError("It closed the connection.")

    async def _keep_listing(self, client: mcp.Client) -> None:
        gap = SHORTEST_GAP
        while True:
            await pause(LIST_EVERY, self._stale)
            self._stale.clear()
            await self._list_again(client)
            await asyncio.sleep(gap)
            # A server that announces changes without end is asked less and less often.
            gap = min(2 * gap, LIST_EVERY) if self._stale.is_set() else SHORTEST_GAP

    async def _list_again(self, client: mcp.Client) -> None:
        """Refresh the tools.

        A slow or failed listing keeps the old ones, unless the server is gone.
        """
        try:
            with mcp_call.noting_responses() as responses:
                async with asyncio.timeout(LIST_SECONDS):
                    self._offer(client, await _list(client))
        except TimeoutError:
            # A server that is busy with a call is not dead.
            if not await _answers_ping(client) and not self._in_flight:
                raise TimeoutError("It has stopped answering.") from None
        except Exception as error:
            if mcp_call.is_cut_off(responses, error):
                raise
            log.warning(
                "The tools of %s could not be listed again: %.300s", self._plugin.name, error
            )

    async def _listen_for_changes(self, client: mcp.Client) -> None:
        with contextlib.suppress(Exception):  # An older server notifies without being asked.
            async with client.listen(tools_list_changed=True) as changes:
                async for _change in changes:
                    self._stale.set()

    @contextlib.asynccontextmanager
    async def _client(self) -> AsyncIterator[mcp.Client]:
        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self._stale.set()

        async def start(transport: mcp_transport.Transport) -> mcp.Client:
            # Results are not validated: the call took effect even if its result breaks the schema.
            client = mcp.Client(
                mcp_transport.watched(transport, self._ended),
                message_handler=on_message,
                cache=None,
                validate_tool_results=False,
            )
            return await stack.enter_async_context(client)

        entry = self._entry
        async with contextlib.AsyncExitStack() as stack:
            if entry.command:
                cwd = Path(entry.cwd).expanduser()
                child = mcp.StdioServerParameters(
                    command=entry.command,
                    args=entry.args,
                    env=_inherited_environment() | entry.env,
                    cwd=cwd,
                )
                errors = await stack.enter_async_context(self._error_pipe())
                yield await start(stdio_client(child, errors))
            elif entry.url:
                yield await mcp_transport.over_http(
                    self._plugin.name, entry, self._home, stack, start
                )
            else:
                raise Broken('Its entry needs a "command" or a "url".')

    @contextlib.asynccontextmanager
    async def _error_pipe(self) -> AsyncIterator[TextIO]:
        """Open a pipe for the server's standard error, and keep its last line for diagnosis."""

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
        # By the protocol, a tool with no hint is destructive. We require an explicit hint, or
        # every card would warn about where each of its arguments came from.
        destructive = bool(theirs.annotations and theirs.annotations.destructive_hint)
        options = self._entry.options(
            theirs.name, read_only=hinted and self._entry.trust_read_only, destructive=destructive
        )
        read_only = options["read_only"]

        # `client.call_tool` may retry, which is safe only for reads. The session's never does.
        call = client.call_tool if read_only else client.session.call_tool

        async def run(context: Context, arguments: Arguments) -> Result:
            self._in_flight += 1
            try:
                if not read_only:
                    await _check_still_offered(client, theirs, self._plugin.name)
                    await context.point_of_no_return()
                return _result(
                    await mcp_call.settle(call(theirs.name, arguments), self._plugin.name)
                )
            except (ToolError, OutcomeUnknown, asyncio.CancelledError):
                self._stale.set()
                raise
            finally:
                self._in_flight -= 1

        options["origin"] = theirs.name
        options |= {"marks_point_of_no_return": not read_only, "depends_on": self._depends_on}
        own_title = theirs.title or (theirs.annotations and theirs.annotations.title)
        options["title"] = title_of(self._plugin.name, theirs.name, own_title)
        options["instructions"] = (client.instructions or "").strip()[:LONGEST_INSTRUCTIONS]
        return from_schema(name, theirs.description or "", theirs.input_schema, run, **options)


def _inherited_environment() -> dict[str, str]:
    """Return our locale, certificate and proxy variables, except any that holds a password."""
    wanted = re.compile(
        r"(?i)LANG|TZ|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|\w+_PROXY"
    )
    return {
        name: value
        for name, value in os.environ.items()
        if wanted.fullmatch(name) and "@" not in value
    }


async def _list(client: mcp.Client) -> list[types.Tool]:
    tools = []
    cursor = None
    for _page in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"Its list of tools goes on for more than {MOST_PAGES} pages.")


async def _answers_ping(client: mcp.Client) -> bool:
    """Whether a ping gets any answer. An error will do, since newer servers know no ping."""
    try:
        with contextlib.suppress(mcp.MCPError):
            async with asyncio.timeout(PING_SECONDS):
                await client.session.send_ping()
    except TimeoutError:
        return False
    return True


async def _check_still_offered(client: mcp.Client, theirs: types.Tool, plugin: str) -> None:
    """Check that the server is alive and the tool unchanged, before a call that has an effect.

    Otherwise a call to a server that died while idle would end `unknown`, though nothing was sent.
    """
    try:
        with mcp_call.noting_responses() as responses:
            listed = await _list(client)
    except OAuthError as error:
        raise mcp_call.without_login(error, plugin) from None
    except Exception as error:
        cause = f"HTTP {responses[-1].status_code}: {error}" if responses else str(error)
        raise ToolError(
            f"The server is not reachable or not ready ({cause[:300]}), and nothing was done."
        ) from None
    if not any((t.name, t.input_schema) == (theirs.name, theirs.input_schema) for t in listed):
        raise ToolError("The server has changed this tool, and nothing was done.")


def _result(result: types.CallToolResult) -> Result:
    """Convert an MCP result to a `Result`, or raise `ToolError` if it reports a failure."""
    texts = []
    files = []
    pictures = []
    for block in result.content:
        part: Any = getattr(block, "resource", block)
        if data := getattr(part, "data", None) or getattr(part, "blob", None):
            if result.is_error:
                continue
            suffix = mimetypes.guess_extension(part.mime_type or "") or ".bin"
            content = base64.b64decode(data)
            files.append(File(f"{block.type}{suffix}", content))
            if part.mime_type in PICTURE_TYPES:
                pictures.append(content)
        else:
            texts.append(str(getattr(part, "text", None) or getattr(part, "uri", "")))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed.")
    if result.structured_content is not None and not _repeats(texts, result.structured_content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Result("\n".join(texts), files, pictures=pictures)


def _repeats(texts: list[str], structured: Any) -> bool:
    """Whether the structured content only repeats the text, as it does on most servers."""
    if texts and isinstance(structured, dict) and list(structured.values()) == ["\n".join(texts)]:
        return True
    with contextlib.suppress(ValueError):
        parsed = [json.loads(text) for text in texts]
        return bool(parsed) and structured in (parsed[0], {"result": parsed[0]}, {"result": parsed})
    return False
