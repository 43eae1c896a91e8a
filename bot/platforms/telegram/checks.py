"""Questions to Telegram that disturb no running bot."""

from bot.chat.platform import Finding, PlatformError, WrongToken
from bot.platforms.telegram.api import Api, Json
from tools.i18n import N_

PRIVACY = N_(
    "Telegram's privacy mode is on, so in groups I see commands such as /ask and replies to me, "
    "but no @mentions and no other talk. To change that, make me an admin of the group, or send "
    "/setprivacy to @BotFather and then add me again."
)


async def findings(api: Api, webhook_url: str | None) -> list[Finding]:
    try:
        me, info = await api.call("getMe"), await api.call("getWebhookInfo")
    except WrongToken:
        raise
    except PlatformError as error:
        found = f"Telegram cannot be reached ({error}). Check TELEGRAM_API_URL and HTTPS_PROXY."
        return [
            Finding("Token", "FAILED", found, "Check TELEGRAM_BOT_TOKEN and the network."),
            Finding("Privacy mode", "FAILED", found, "Mend the token first."),
            Finding("Webhook", "FAILED", found, "Mend the token first."),
        ]
    return [Finding("Token", "ok", f"@{me['username']}"), _privacy(me), _webhook(info, webhook_url)]


def has_privacy_mode(me: Json) -> bool:
    return not me.get("can_read_all_group_messages")


def _privacy(me: Json) -> Finding:
    if not has_privacy_mode(me):
        return Finding("Privacy mode", "ok", "Off: mentions in groups arrive.")
    remedy = PRIVACY.partition("To change that, ")[2]
    return Finding("Privacy mode", "warning", "On: mentions in groups do not arrive.", remedy)


def _webhook(info: Json, ours: str | None) -> Finding:
    url = info["url"]
    if url and url != ours:
        remedy = "Stop the program there, or use another token. Starting Sayso takes the bot over."
        return Finding("Webhook", "FAILED", f"A webhook that is not ours is set: {url}", remedy)
    if url and info.get("pending_update_count") and info.get("last_error_message"):
        remedy = "Check that SAYSO_WEBHOOK_URL reaches SAYSO_LISTEN."
        return Finding("Webhook", "FAILED", info["last_error_message"], remedy)
    return Finding("Webhook", "ok", url or "None is set.")
