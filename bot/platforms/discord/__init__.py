"""The Discord platform. Only this package imports discord.py."""

INSTRUCTIONS = (
    "Open https://discord.com/developers/applications and make a New Application. On its Bot page, "
    "turn on Message Content Intent, press Reset Token, and copy the token."
)
QUESTIONS = {"DISCORD_BOT_TOKEN": "Bot token (hidden)"}
