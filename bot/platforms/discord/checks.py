"""What the operator must know of the application's settings."""

import discord

from bot.chat.platform import Finding, checking
from bot.platforms.discord.api import Api
from tools.i18n import N_

NO_CONTENT = N_(
    "In Discord's channels I can read only messages that mention me, commands included. To change "
    "that, turn on Message Content Intent on the application's Bot page, and restart me."
)
PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    attach_files=True,
    read_message_history=True,
)


def install_link(api: Api) -> str:
    return discord.utils.oauth_url(api.application["id"], permissions=PERMISSIONS, scopes=["bot"])


async def findings(api: Api) -> list[Finding]:
    with checking("Discord", "DISCORD_API_URL"):
        await api.log_in()
        servers = await api.call("GET", "/users/@me/guilds")
    rows = [Finding("Discord", "ok", f"@{api.me['username']}")]
    if not servers:
        found = "The bot is in no server, so nobody can write to it."
        rows.append(Finding("Discord's servers", "warning", found, f"Open {install_link(api)}"))
    if not api.reads_all:
        found, remedy = NO_CONTENT.split(" To change that, ")
        rows.append(Finding("Discord's channels", "warning", found, remedy))
    if api.application.get("interactions_endpoint_url"):
        found = "Presses go to another program."
        remedy = "Clear the application's Interactions Endpoint URL."
        rows.append(Finding("Discord's buttons", "FAILED", found, remedy))
    return rows
