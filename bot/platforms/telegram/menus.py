"""Telegram's menu of commands. The commands work without it, so a failure is let be."""

import contextlib

from telegram.error import TelegramError

from bot.commands.router import COMMANDS
from bot.platforms.telegram.api import Api, Json
from storage import Store, people
from storage.people import Role
from tools.support.i18n import _, speaking


async def set_all(api: Api, store: Store) -> None:
    # Telegram tells languages apart by two letters. Traditional Chinese gets menus of its own.
    for code in ("", "es", "ru", "zh"):
        for scope in ("default", "all_group_chats"):
            await _set(api, {"type": scope}, Role.MEMBER, code, language_code=code or None)
    for admin in await store.read(people.admins):
        await set_for(api, store, admin.id)


async def set_for(api: Api, store: Store, person_id: int) -> None:
    person = await store.read(people.get, person_id)
    role = Role.ADMIN if person.role == Role.ADMIN else Role.MEMBER
    await _set(api, {"type": "chat", "chat_id": person_id}, role, person.language)


async def _set(
    api: Api, scope: Json, role: Role, language: str, language_code: str | None = None
) -> None:
    usable = (c for c in COMMANDS.values() if c.allows(role, scope["type"] == "all_group_chats"))
    with speaking(language):
        menu = [{"command": command.name, "description": _(command.summary)} for command in usable]
    with contextlib.suppress(TelegramError):
        await api.call("setMyCommands", commands=menu, scope=scope, language_code=language_code)
