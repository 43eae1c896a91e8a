"""Checks the token, privacy mode and webhook, without disturbing a bot that is running."""

from telegram import Bot, User, WebhookInfo

from bot.chat.platform import Finding, PlatformError, WrongToken
from bot.platforms.telegram.api import translating_errors
from tools.i18n import N_

PRIVACY = N_(
    "Telegram's privacy mode is on, so in groups I see commands such as /ask and replies to me, "
    "but no @mentions and no other talk. To change that, make me an admin of the group, or send "
    "/setprivacy to @BotFather and then add me again."
)


async def findings(bot: Bot, webhook_url: str | None) -> list[Finding]:
    try:
        with translating_errors():
            me = await bot.get_me()
            info = await bot.get_webhook_info()
    except WrongToken:
        raise
    except PlatformError as error:
        found = f"Telegram cannot be reached ({error}). Check TELEGRAM_API_URL and HTTPS_PROXY."
        return [
            Finding("Token", "FAILED", found, "Check TELEGRAM_BOT_TOKEN and the network."),
            Finding("Privacy mode", "FAILED", found, "Mend the token first."),
            Finding("Webhook", "FAILED", found, "Mend the token first."),
        ]
    return [Finding("Token", "ok", f"@{me.username}"), _privacy(me), _webhook(info, webhook_url)]


def has_privacy_mode(me: User) -> bool:
    return not me.can_read_all_group_messages


def _privacy(me: User) -> Finding:
    if not has_privacy_mode(me):
        return Finding("Privacy mode", "ok", "Off: mentions in groups arrive.")
    remedy = PRIVACY.partition("To change that, ")[2]
    return Finding("Privacy mode", "warning", "On: mentions in groups do not arrive.", remedy)


def _webhook(info: WebhookInfo, ours: str | None) -> Finding:
    url = info.url
    if url and url != ours:
        remedy = "Stop the program there, or use another token. Starting Sayso takes the bot over."
        return Finding("Webhook", "FAILED", f"A webhook that is not ours is set: {url}", remedy)
    if url and info.pending_update_count and info.last_error_message:
        remedy = "Check that SAYSO_WEBHOOK_URL reaches SAYSO_LISTEN."
        return Finding("Webhook", "FAILED", info.last_error_message, remedy)
    return Finding("Webhook", "ok", url or "None is set.")
