"""Puts the Telegram side together and runs it."""

import asyncio
import contextlib
import logging

from telegram.error import InvalidToken, TelegramError

from bot.app import App
from bot.commands import door, groups
from bot.settings import Settings, SettingsError
from bot.telegram import polling, updates
from bot.telegram.api import Api, Json
from bot.telegram.intake import Intake
from bot.telegram.presence import Typing
from bot.telegram.rates import Rates
from bot.telegram.sender import Sender
from bot.words import _
from storage import people
from storage.people import Role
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
        sender = Sender(api, store, rates)
        async with app.working(Typing(api, rates, tasks), sender.flush):
            tasks.create_task(_set_menus(api, app))
            await polling.poll(api, Intake(api, me, store, app.reception, tasks), store)


async def _set_menus(api: Api, app: App) -> None:
    menus: list[tuple[Json, Role]] = [
        ({"type": "default"}, Role.MEMBER),
        ({"type": "all_group_chats"}, Role.MEMBER),
    ]
    admins = await app.store.read(people.admins)
    menus += [({"type": "chat", "chat_id": admin.id}, Role.ADMIN) for admin in admins]
    for scope, role in menus:
        in_group = scope["type"] == "all_group_chats"
        usable = (c for c in app.reception.desk.commands.values() if c.allows(role, in_group))
        menu = [{"command": command.name, "description": _(command.summary)} for command in usable]
        with contextlib.suppress(TelegramError):  # The commands work without it.
            await api.call("setMyCommands", commands=menu, scope=scope)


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
