"""Telegram's menu of commands. The commands work without it, so a failure is ignored."""

import contextlib
from collections.abc import Sequence

from bot.chat.platform import Menu, MenuItem, PlatformError
from bot.platforms.telegram.api import Api, Json
from tools.i18n import _, speaking

# Telegram tells languages apart by two letters, so Traditional Chinese has no menu for everybody.
CODES = {"en": None, "es": "es", "ru": "ru", "zh-Hans": "zh"}


async def set_for_all(api: Api, menu: Menu) -> None:
    for language, code in CODES.items():
        await _set(api, {"type": "default"}, menu.private, language, code)
        await _set(api, {"type": "all_group_chats"}, menu.group, language, code)


async def set_for(api: Api, menu: Menu, account: str) -> None:
    await _set(api, {"type": "chat", "chat_id": int(account)}, menu.private, menu.language)


async def _set(
    api: Api, scope: Json, items: Sequence[MenuItem], language: str, code: str | None = None
) -> None:
    with speaking(language):
        commands = [{"command": item.command, "description": _(item.summary)} for item in items]
    with contextlib.suppress(PlatformError):
        await api.call("setMyCommands", commands=commands, scope=scope, language_code=code)
