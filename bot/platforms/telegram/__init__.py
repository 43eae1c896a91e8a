"""Telegram: intake, parsing, rendering and sending. Nothing else imports its library."""

INSTRUCTIONS = "Open https://t.me/BotFather, send /newbot, and copy the token that it gives you."
QUESTIONS = {"TELEGRAM_BOT_TOKEN": "Bot token (hidden)"}
