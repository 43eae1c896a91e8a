"""Puts the Telegram side together and runs it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from bot.agent.in_flight import InFlight
from bot.agent.presence import Presence
from bot.chat.rates import Rates
from bot.commands import groups, strangers
from bot.platforms.telegram import menus, polling, updates
from bot.platforms.telegram.api import Api
from bot.runtime.app import App
from bot.runtime.delivery import Sender
from bot.runtime.intake import Intake
from bot.runtime.lanes import Jobs
from bot.runtime.previews import Previews
from storage import Lane, people
from storage.conversations import TELEGRAM

if TYPE_CHECKING:
    from bot.platforms.telegram.webhook import Webhook

log = logging.getLogger(__name__)


async def serve(app: App, only_work: bool = False) -> None:
    """Runs until it is cancelled. With `only_work`, it never takes updates in or sends."""
    settings, store = app.settings, app.store
    api = Api(app.http, settings.telegram_api_url, settings.telegram_bot_token)
    async with asyncio.TaskGroup() as tasks, contextlib.AsyncExitStack() as stack:
        found = await polling.insist(api, "getMe")
        me = updates.Me(
            found["id"], found["username"], not found.get("can_read_all_group_messages")
        )
        intake, webhook = Intake(api, me, store, app.router, tasks), None
        if settings.webhook_url and not only_work:
            from bot.platforms.telegram.webhook import Webhook

            webhook = Webhook(settings.webhook_url, settings.telegram_bot_token, intake)
        if not only_work:
            await _admit(app, me)  # Before the first update can arrive.
        if settings.listen:
            from bot.runtime import server

            routes = [webhook.route] if webhook else []
            await stack.enter_async_context(
                server.listening(
                    settings.listen, store, intake.is_stuck, settings.metrics_token, routes
                )
            )
        log.info("@%s is running.", me.username)
        lead = partial(_lead, app, api, intake, webhook)
        if store.is_shared:
            from bot.runtime import cluster

            await cluster.serve(app, api.download, None if only_work else lead)
        else:
            await lead(None)


async def _admit(app: App, me: updates.Me) -> None:
    await app.store.write(people.apply_settings, app.settings.roles())
    await app.store.write(groups.note_privacy_mode, me.privacy_mode)
    if code := await app.store.write(strangers.new_admin_code):
        link = f"https://t.me/{me.username}?start={code}"
        print(f"Open this link to become the admin. It works once:\n\n  {link}\n", flush=True)


async def _lead(
    app: App,
    api: Api,
    intake: Intake,
    webhook: "Webhook | None",
    relay: Callable[[Presence], None] | None,
) -> None:
    """What only one process may do, since Telegram's limits are for the whole bot.

    With a `relay` the turns run in workers, whose previews come through it.
    """
    store, rates, sends = app.store, Rates(app.settings.send_limits), InFlight()
    async with asyncio.TaskGroup() as tasks:
        previews = Previews(api, rates, store, tasks)
        await previews.tidy()
        jobs: Jobs = {
            Lane.OUTBOX: Sender(api, store, rates, previews, sends).flush,
            Lane.MENU: partial(menus.set_for, api, store),
        }
        if relay:
            relay(previews)
        else:
            jobs |= app.jobs(previews)
        async with app.working(TELEGRAM, jobs, sends):
            tasks.create_task(menus.set_all(api, store))
            with intake.watched():
                await (webhook.keep(api) if webhook else polling.poll(api, intake, store))
