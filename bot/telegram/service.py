"""Puts the Telegram side together and runs it."""

import asyncio
import logging
from functools import partial

from telegram.error import InvalidToken, TelegramError

from bot.app import App
from bot.commands import door, groups
from bot.lanes import Jobs
from bot.settings import Settings, SettingsError
from bot.telegram import menus, polling, updates
from bot.telegram.api import Api
from bot.telegram.intake import Intake
from bot.telegram.presence import Previews
from bot.telegram.rates import Rates
from bot.telegram.sender import Sender
from storage import Lane, people
from tools.net import Http

log = logging.getLogger(__name__)


async def serve(app: App) -> None:
    """Runs until it is cancelled."""
    settings, store = app.settings, app.store
    api = Api(app.http, settings.telegram_api_url, settings.telegram_bot_token)
    found = await polling.insist(api, "getMe")
    me = updates.Me(found["id"], found["username"])
    await store.write(people.apply_settings, settings.roles())
    await store.write(groups.note_privacy_mode, not found.get("can_read_all_group_messages"))
    if code := await store.write(door.new_admin_code):
        link = f"https://t.me/{me.username}?start={code}"
        print(f"Open this link to become the admin. It works once:\n\n  {link}\n", flush=True)
    log.info("@%s is running.", me.username)

    rates = Rates(settings.send_limits)
    async with asyncio.TaskGroup() as tasks:
        previews = Previews(api, rates, store, tasks)
        await previews.tidy()
        jobs: Jobs = {
            Lane.OUTBOX: Sender(api, store, rates, previews).flush,
            Lane.MENU: partial(menus.set_for, api, store),
        }
        async with app.working(previews, jobs):
            tasks.create_task(menus.set_all(api, store))
            await polling.poll(api, Intake(api, me, store, app.reception, tasks), store)


async def identify(settings: Settings, http: Http) -> str:
    """The bot's username, asked for once."""
    try:
        api = Api(http, settings.telegram_api_url, settings.telegram_bot_token)
        return str((await api.call("getMe"))["username"])
    except InvalidToken:
        raise SettingsError(polling.WRONG_TOKEN) from None
    except TelegramError as error:
        raise SettingsError(
            f"Telegram cannot be reached ({error}). Is HTTPS_PROXY needed?"
        ) from None
