"""The Discord platform. Only this package imports discord.py."""

from tools.i18n import N_

INSTRUCTIONS = N_(
    "Open https://discord.com/developers/applications and make a New Application. On its Bot page, "
    "turn on Message Content Intent, press Reset Token, and copy the token."
)
QUESTIONS = {"DISCORD_BOT_TOKEN": N_("Bot token")}
