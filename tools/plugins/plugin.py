"""The base class of all plugins. A plugin has a name, a state, and the tools that it offers now."""

import asyncio
import dataclasses
import logging
import time
from collections.abc import Callable, Sequence
from typing import Literal

from tools import Tool
from tools.plugins.names import title_of
from tools.support.redaction import redact

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60.0
PICTURE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")  # What models can see.


class Broken(Exception):
    """A plugin has a fault that retrying cannot fix. The message says what is wrong."""


class LoginNeeded(ConnectionError):
    """A server wants a login that only the operator can give."""


class Plugin:
    """A source of tools that may come and go."""

    kind = ""
    holds_up_start = False  # Whether the first turn waits, for a moment, until it has loaded.

    def __init__(self, name: str) -> None:
        self.name = name
        self.state: Literal["starting", "ready", "down", "broken"] = "starting"
        self.detail = ""
        self.tools: Sequence[Tool] = ()
        self.tried = asyncio.Event()
        self.on_change: Callable[[], None] = lambda: None

    async def connect(self) -> None:
        """Load the tools and call `offer`. A plugin with a connection stays here while it lasts."""
        raise NotImplementedError

    async def serve(self) -> None:
        """Run the plugin, reconnecting with backoff. A failure removes only this plugin's tools."""
        pause = FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                return await self.connect()
            except Broken as error:
                return self._report("broken", (), str(error))
            except Exception as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    return None  # The error was caused by the cancellation.
                self._report("down", (), self.explain(error))
            pause = FIRST_PAUSE if time.monotonic() > began + LONGEST_PAUSE else pause
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def offer(self, tools: Sequence[Tool], detail: str = "") -> None:
        """Mark the plugin as ready, with these tools."""
        self._report("ready", [self._own(tool) for tool in tools], detail)

    def _own(self, tool: Tool) -> Tool:
        title = tool.title or title_of(self.name, tool.name.removeprefix(f"{self.name}__"))
        return dataclasses.replace(tool, plugin=self.name, title=title)

    def explain(self, error: BaseException) -> str:
        """Describe an error for the operator."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = str(error) or type(error).__name__
        cause = str(error.__cause__ or "")
        return said if cause in said else f"{said} ({cause})"

    def _report(
        self, state: Literal["ready", "down", "broken"], tools: Sequence[Tool], detail: str
    ) -> None:
        detail = redact(detail)[:1000]
        if (state, detail) != (self.state, self.detail):
            level = logging.INFO if state == "ready" else logging.WARNING
            log.log(level, "The plugin %s is %s. %s", self.name, state, detail)
        self.state = state
        self.tools = tools
        self.detail = detail
        self.tried.set()
        self.on_change()


class Unusable(Plugin):
    """Stands in for a file or an entry that could not be read, so that its fault is reported."""

    holds_up_start = True

    def __init__(self, name: str, kind: str, why: str) -> None:
        super().__init__(name)
        self.kind = kind
        self._why = why

    async def connect(self) -> None:
        raise Broken(self._why)
