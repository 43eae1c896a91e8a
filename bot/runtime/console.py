"""Keeps the console's port open, and tells the other processes whether it is."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import AsyncIterator, Sequence

from aiohttp import web

from bot.console.application import application
from bot.runtime import server
from bot.runtime.app import App
from bot.services import sign_ins
from storage import Db, consoles
from storage.consoles import Console
from storage.sign_ins import LINK_MINUTES

log = logging.getLogger(__name__)

ROUND_SECONDS = 3.0  # How often a taken port is tried again, and a shared store is reminded.
REMEMBERED_SECONDS = 15.0  # A process that is silent for this long no longer counts as serving.


@contextlib.asynccontextmanager
async def serving(
    app: App, open_routes: Sequence[web.RouteDef], tasks: asyncio.TaskGroup
) -> AsyncIterator[None]:
    """Serve the console while the `with` block lasts. A port that is taken stops nothing."""
    async with server.running(application(app, open_routes, server.LARGEST_BODY)) as runner:
        port = _Port(app, runner)
        if fault := await port.renew():
            log.warning("The console cannot use %s: %s. See SAYSO_CONSOLE.", port.address, fault)
        keeping = tasks.create_task(port.keep())
        try:
            yield
        finally:
            keeping.cancel()
            with contextlib.suppress(TimeoutError):  # The store may be unavailable.
                await asyncio.wait_for(app.store.write(consoles.withdraw, port.process), 0.5)


class _Port:
    def __init__(self, app: App, runner: web.AppRunner) -> None:
        self.address = app.settings.console_address
        self.process = secrets.token_hex(8)
        self._app = app
        self._runner = runner
        self._announced: Console | None = None
        self._is_open = False

    async def keep(self) -> None:
        """Go on until there is nothing to renew. Another process may free the port at any time."""
        while self._app.store.is_shared or not self._is_open:
            await asyncio.sleep(ROUND_SECONDS)
            await self.renew()

    async def renew(self) -> str:
        """Open the port if it is not open, and record the outcome. Return the fault, if any."""
        settings, store = self._app.settings, self._app.store
        was_open, fault = self._is_open, ""
        if not was_open:
            fault = await server.listen(self._runner, self.address)
            self._is_open = not fault
        console = Console(settings.console_origin, self._is_open)
        if store.is_shared or console != self._announced:
            seconds = REMEMBERED_SECONDS if store.is_shared else None
            await store.write(consoles.announce, self.process, console, seconds)
            self._announced = console
        if self._is_open and not was_open:
            log.info("The console is at %s", console.url)
            # There is no chat in which to ask for a link, or the set-up is still to be finished.
            if not settings.has_platform or settings.lacks_model:
                link = await store.write(_link_for_an_admin, console.url)
                words = f"Open this link within {LINK_MINUTES} minutes to sign in:"
                print(f"\n{words}\n\n  {link}\n\nFor a new one, run: sayso console\n", flush=True)
        return fault


def _link_for_an_admin(db: Db, url: str) -> str:
    return sign_ins.new_link(db, url, sign_ins.first_admin(db))
