"""The registry of current tools: the built-in ones, and those of the plugins that are up."""

import asyncio
import contextlib
import importlib
import itertools
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from storage.names import first_free
from tools import Tool
from tools.plugins import entries, identity, python
from tools.plugins.openapi.plugin import OpenApiPlugin
from tools.plugins.plugin import Broken, LoginNeeded, Plugin, Unusable

log = logging.getLogger(__name__)

LOADING_SECONDS = 5
RELOADING_SECONDS = 30  # At a reload, a Python plugin gets this long to load.


class McpPlugin(Plugin):
    """The plugin for one entry of `mcp.json`."""

    kind = entries.MCP

    def __init__(self, name: str, written: Any, home: Path) -> None:
        super().__init__(name)
        self._written = written
        self._home = home
        self.needs_login = False
        self._connection: Any = None

    async def connect(self) -> None:
        entry = entries.parse(entries.McpEntry, self._written)
        # The SDK takes half a second to import, and the chats go on meanwhile.
        module = await asyncio.to_thread(importlib.import_module, "tools.plugins.mcp.server")
        self._connection = module.Connection(
            self, entry, identity.of_server(self._written), self._home
        )
        self.needs_login = False
        try:
            await self._connection.keep()
        except LoginNeeded:
            self.needs_login = True
            raise

    def is_same_as(self, other: Plugin) -> bool:
        """Whether the other plugin was made from an identical entry."""
        return isinstance(other, McpPlugin) and self._written == other._written

    def explain(self, error: BaseException) -> str:
        last_words = self._connection and self._connection.last_words
        return super().explain(error) + (f" It last said: {last_words}" if last_words else "")


class Toolbox:
    """Runs the plugins, and gathers their tools and the built-in ones by name."""

    def __init__(self, built_in: Iterable[Tool], plugins: Sequence[Plugin] = ()) -> None:
        self._built_in = list(built_in)
        self.plugins: dict[str, Plugin] = {}
        # This dictionary is replaced, never changed in place, so that readers can cache by it.
        self.tools: dict[str, Tool] = {}
        self.clashes: dict[str, list[str]] = {}
        self._tasks: dict[Plugin, asyncio.Task[None]] = {}
        self._adopt(plugins)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the plugins connected inside the `with` block."""
        self._start(self.plugins.values())
        try:
            await self.tried(
                [p for p in self.plugins.values() if p.holds_up_start], LOADING_SECONDS
            )
            yield
        finally:
            for task in self._tasks.values():
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks.values(), timeout=3)

    async def replace(self, found: Sequence[Plugin], vet: Callable[["Toolbox"], None]) -> None:
        """Run these plugins instead. If one is newly broken, or `vet` raises, nothing changes.

        A working MCP server whose entry is the same stays connected, so its calls go on.
        """
        plugins = [self._reusable(plugin) or plugin for plugin in found]
        fresh = [plugin for plugin in plugins if plugin in found]
        chosen = list(self.plugins.values())
        self._start(fresh)
        try:
            await self.tried([p for p in fresh if p.holds_up_start], RELOADING_SECONDS)
            await self.tried(fresh, LOADING_SECONDS)
            if faults := [
                f"{p.name}: {fault}" for p in fresh if (fault := self._fault_since_reload(p))
            ]:
                raise Broken("\n".join(faults))
            vet(Toolbox(self._built_in, plugins))
            chosen = plugins
        finally:
            self._adopt(chosen)
            for plugin, task in self._tasks.items():
                if plugin not in chosen and not task.cancelling():
                    task.cancel()

    def set_built_in(self, name: str, tool: Tool | None) -> None:
        """Add or replace a built-in tool that depends on the home's files. None removes it."""
        others = [one for one in self._built_in if one.name != name]
        self._built_in = [*others, tool] if tool else others
        self._gather()

    def _reusable(self, found: Plugin) -> Plugin | None:
        old = self.plugins.get(found.name)
        is_kept = isinstance(old, McpPlugin) and old.state == "ready" and old.is_same_as(found)
        return old if is_kept else None

    def _fault_since_reload(self, plugin: Plugin) -> str:
        """Return the plugin's fault if it is a new one.

        An old fault does not block a reload, which may be meant only to change the rules.
        """
        old = self.plugins.get(plugin.name)
        if old and (old.state, old.detail) == (plugin.state, plugin.detail):
            return ""
        if plugin.state == "starting" and plugin.holds_up_start:
            return f"It did not load within {RELOADING_SECONDS} seconds."
        return plugin.detail if plugin.state == "broken" else ""

    def _start(self, plugins: Iterable[Plugin]) -> None:
        current = self.plugins.values()
        self._tasks = {
            p: task for p, task in self._tasks.items() if p in current or not task.done()
        }
        self._tasks |= {plugin: asyncio.create_task(plugin.serve()) for plugin in plugins}

    def _adopt(self, plugins: Sequence[Plugin]) -> None:
        self.plugins = {plugin.name: plugin for plugin in plugins}
        for plugin in plugins:
            plugin.on_change = self._gather
        self._gather()

    async def tried(self, plugins: Iterable[Plugin], seconds: float) -> None:
        """Wait until each plugin has tried to connect, or until the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for plugin in plugins:
                    await plugin.tried.wait()

    def awaits(self, plugin_name: str) -> str | None:
        """Return the state of a plugin that is set up but not ready, or None.

        Requests for such a plugin's tools wait for it to come back.
        """
        plugin = self.plugins.get(plugin_name)
        if plugin_name and not plugin:  # Its entry may be in a file that cannot be read.
            plugin = next((p for p in self.plugins.values() if isinstance(p, Unusable)), None)
        return plugin.state if plugin and plugin.state != "ready" else None

    def health(self, plugin: Plugin) -> str:
        """Describe a plugin's faults and name clashes for the operator."""
        notes = [plugin.detail]
        if clashes := self.clashes.get(plugin.name):
            notes.append(f"Left out, as the name is taken: {', '.join(clashes)}.")
        own = (tool.name for tool in self.tools.values() if tool.plugin == plugin.name)
        if replaced := [name for name in own if any(t.name == name for t in self._built_in)]:
            notes.append(f"It replaces these built-in tools: {', '.join(replaced)}.")
        return " ".join(notes).strip()

    def _gather(self) -> None:
        """Rebuild `tools`. A plugin's tool replaces a built-in one, and the first plugin wins."""
        tools = {tool.name: tool for tool in self._built_in}
        self.clashes = {}
        for plugin in self.plugins.values():
            for tool in plugin.tools:
                if tool.name not in tools:
                    tools[tool.name] = tool
                elif not tools[tool.name].plugin:
                    tools[tool.name] = tool
                    if tools[tool.name] != self.tools.get(tool.name):
                        log.warning(
                            "The plugin %s replaces the built-in tool %s.", plugin.name, tool.name
                        )
                else:
                    self.clashes.setdefault(plugin.name, []).append(tool.name)
                    log.warning(
                        "The plugin %s has a tool %s, but that name is taken.",
                        plugin.name,
                        tool.name,
                    )
        self.tools = tools


def from_entry(kind: str, name: str, entry: Any, home: Path) -> Plugin:
    """Make the plugin that an entry of `mcp.json` or `apis.json` describes."""
    return McpPlugin(name, entry, home) if kind == entries.MCP else OpenApiPlugin(name, entry, home)


def prefix_for(name: str) -> str:
    """Make a plugin's name safe as a prefix. It has no `__`, which separates it from a tool."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:24].strip("_") or "plugin"


def discover(home: Path) -> list[Plugin]:
    """Find every plugin that is set up, and give each a name of its own."""
    plugins: dict[str, Plugin] = {}
    for plugin in itertools.chain(python.discover(home / "plugins"), _listed(home)):
        plugin.name = first_free(plugin.name, plugins)
        plugins[plugin.name] = plugin
    return list(plugins.values())


def _listed(home: Path) -> Iterator[Plugin]:
    for kind, (file, _key) in entries.FILES.items():
        try:
            for name, entry in entries.enabled(home, kind):
                yield from_entry(kind, prefix_for(name), entry, home)
        except Broken as error:
            yield Unusable(file, kind, str(error))
