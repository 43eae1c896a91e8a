"""Runs the platforms, the work and the clock, in one process or as one of many."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from bot.agent.in_flight import InFlight
from bot.runtime import api, clock, menus, web_chat
from bot.runtime.app import App
from bot.runtime.channels import Channel
from bot.runtime.delivery import Delivery
from bot.runtime.hooks import HookServer
from bot.runtime.indexer import Indexer
from bot.runtime.intake import Intake
from bot.runtime.lanes import Jobs
from bot.runtime.outages import watch
from bot.runtime.previews import Previews
from bot.runtime.watcher import Watcher
from bot.services import groups, library, lost_access, sign_ins, strangers
from storage import Lane, consoles, erasure, listed_roles, outages, previews
from storage.ids import API

if TYPE_CHECKING:
    from aiohttp import web

log = logging.getLogger(__name__)


async def serve(app: App, only_work: bool = False) -> None:
    """Run the bot until it is cancelled. With `only_work`, it neither receives nor sends."""
    settings, store = app.settings, app.store
    store.platforms = [*store.platforms, API]
    hooks = HookServer(store, app.policy, app.budgets)
    code = None
    async with asyncio.TaskGroup() as tasks, contextlib.AsyncExitStack() as stack:
        intakes = [Intake(channel, store, app.router, tasks) for channel in app.channels.values()]
        if settings.console_address:
            web_chat.start(app, tasks)
        if not only_work:  # The roles must be in place before the first event arrives.
            await store.write(
                listed_roles.apply, settings.admins, settings.members, settings.groups
            )
            await store.write(lost_access.sweep, None, app.policy)
            await store.write(consoles.forget_earlier)
            if settings.console_address and not settings.has_platform:
                await store.write(sign_ins.first_admin)
            code = await store.write(strangers.new_admin_code, store.is_shared)
            await hooks.start()
            tasks.create_task(hooks.run())
        if settings.listen:
            from bot.runtime import server

            routes = [] if only_work else [r for i in intakes for r in i.channel.platform.routes(i)]
            routes += [] if only_work else _open_routes(app, hooks)
            token = settings.metrics_token.get_secret_value()
            await stack.enter_async_context(
                server.listening(settings.listen, store, intakes, token, routes)
            )
        if settings.console_address and not only_work:
            from bot.runtime import console

            await stack.enter_async_context(console.serving(app, _open_routes(app, hooks), tasks))
        for intake in intakes:
            tasks.create_task(_connect(intake.channel, code))
        if store.is_shared:
            from bot.runtime import cluster

            await cluster.serve(app, None if only_work else partial(_lead, app, intakes))
        else:
            await _lead(app, intakes)


def _open_routes(app: App, hooks: HookServer) -> list["web.RouteDef"]:
    """List the routes that are served both at SAYSO_LISTEN and at the console's address.

    Each checks its own callers, since no `Host` or `Origin` is checked for them.
    """
    return [*api.routes(app), *hooks.routes()]


async def serve_alone(app: App) -> None:
    """Run for the terminal, which does its own jobs even if other processes share the store."""
    async with asyncio.TaskGroup() as tasks:
        for channel in app.channels.values():
            await channel.connect()
        intakes = [
            Intake(channel, app.store, app.router, tasks) for channel in app.channels.values()
        ]
        await _lead(app, intakes, outlives_crashes=False)


async def _connect(channel: Channel, admin_code: str | None) -> None:
    if (name := await channel.connect()) is None:
        return
    if admin_code:
        print(channel.platform.invitation(admin_code), flush=True)
    log.info("%s is running.", name)


@contextlib.asynccontextmanager
async def _watching(app: App) -> AsyncIterator[None]:
    """Run the watches of this process's platforms, for as long as the block lasts."""
    watching = asyncio.create_task(Watcher(app.pool, app.store, app.policy).run())
    try:
        yield
    finally:
        watching.cancel()


async def _lead(
    app: App,
    intakes: Sequence[Intake],
    relay: Callable[[Previews], None] | None = None,
    outlives_crashes: bool = True,
) -> None:
    """Receive, send and keep the clock. Only one process may, as rate limits are for the whole bot.

    With a `relay`, the turns run in worker processes, whose previews come through it.
    """
    store, sends = app.store, InFlight()
    left_behind = await store.read(previews.left_behind)
    for name in await store.read(outages.current):
        await store.write(outages.note, name, False)
    await library.read_folder(store, app.settings.home)

    async def set_up(channel: Channel) -> None:
        await channel.connected.wait()
        try:
            await store.write(groups.give_notice, channel.platform)
            await showing.tidy(channel, left_behind)
            await menus.set_all(channel, store)
        except Exception:
            log.exception("The menus or notices of %s were not set up.", channel.platform.title)

    async def idle() -> None:
        await clock.tick(store, lanes, app.policy)
        await lanes.idle()

    async with asyncio.TaskGroup() as tasks:
        showing = Previews(app.channels, store, tasks)
        jobs: Jobs = {
            Lane.OUTBOX: Delivery(app.channels, store, showing, sends).flush,
            Lane.MENU: partial(menus.set_for, app.channels, store),
            Lane.SWEEP: partial(erasure.sweep, store),
            Lane.LIBRARY: Indexer(store, app.settings.home, app.download).run,
        }
        if relay:
            relay(showing)
        else:
            jobs |= app.jobs(showing)
        async with (
            app.working(jobs, sends) as lanes,
            _watching(app),
            asyncio.TaskGroup() as listening,
        ):
            for intake in intakes:
                listening.create_task(set_up(intake.channel))
                listening.create_task(intake.listen(idle, outlives_crashes))
                if len(intakes) > 1:
                    listening.create_task(watch(intake, store))
            if not intakes:  # The console alone is served.
                await asyncio.Event().wait()
