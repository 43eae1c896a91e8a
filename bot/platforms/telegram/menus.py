"""Sets Telegram's menu of commands. The commands work without it, so a failure is ignored."""

import contextlib
from collections.abc import Sequence

from telegram import (
    Bot,
    BotCommand,
    BotCommandScope,
    BotCommandScopeAllGroupChats,
    BotCommandScopeChat,
    BotCommandScopeDefault,
)

from bot.chat.platform import Menu, MenuItem, PlatformError
from bot.platforms.telegram.api import translating_errors
from tools.i18n import _, speaking

# Telegram's language codes have two letters, so Traditional Chinese can only be set per person.
LANGUAGE_CODES = {"en": None, "es": "es", "ru": "ru", "zh-Hans": "zh"}


async def set_for_all(bot: Bot, menu: Menu) -> None:
    for language, code in LANGUAGE_CODES.items():
        await _set(bot, BotCommandScopeDefault(), menu.private, language, code)
        await _set(bot, BotCommandScopeAllGroupChats(), menu.group, language, code)


async def set_for(bot: Bot, menu: Menu, account: str) -> None:
    await _set(bot, BotCommandScopeChat(int(account)), menu.private, menu.language)


async def _set(
    bot: Bot,
    scope: BotCommandScope,
    items: Sequence[MenuItem],
    language: str,
    code: str | None = None,
) -> None:
    with speaking(language):
        commands = [BotCommand(item.command, _(item.summary)) for item in items]
    with contextlib.suppress(PlatformError), translating_errors():
        await bot.set_my_commands(commands, scope=scope, language_code=code)
