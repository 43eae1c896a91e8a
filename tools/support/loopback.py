"""Receives the browser's redirect to this machine at the end of an OAuth login (RFC 8252)."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from yarl import URL

from tools.interface import ToolError

WAIT_SECONDS = 600

# Sends the operator to a link. If their browser is on another machine, it returns the address
# at which that browser ended, and otherwise "".
Visit = Callable[[str], Awaitable[str]]


class Loopback:
    """A temporary web server on 127.0.0.1 that waits for the redirect."""

    def __init__(self) -> None:
        self.origin = ""
        self._state: str | None = None
        self._arrived: asyncio.Queue[str] = asyncio.Queue()

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, host: str = "127.0.0.1") -> AsyncIterator["Loopback"]:
        """`host` is this machine's name in the redirect's address."""
        loopback = cls()
        runner = web.ServerRunner(web.Server(loopback._handle, access_log=None))
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            loopback.origin = f"http://{host}:{runner.addresses[0][1]}"
            yield loopback
        finally:
            await runner.cleanup()

    async def answer(self, link: str, state: str, visit: Visit) -> str:
        """Send the operator to `link`, and return the redirect's address that carries `state`."""
        self._state = state
        if pasted := await visit(link):
            with contextlib.suppress(ValueError):
                if URL(pasted).query.get("state") == state:
                    return pasted
            raise ToolError("That is not the address at which this login ended.")
        try:
            return await asyncio.wait_for(self._arrived.get(), WAIT_SECONDS)
        except TimeoutError:
            raise ToolError("The login was not finished in time.") from None

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if not self._state or request.query.get("state") != self._state:
            return web.Response(status=404)
        self._arrived.put_nowait(self.origin + request.raw_path)
        return web.Response(text="You can close this tab, and go back to the terminal.")
