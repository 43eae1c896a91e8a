"""The Telegram platform. No other package imports python-telegram-bot."""

INSTRUCTIONS = "Open https://t.me/BotFather, send /newbot, and copy the token that it gives you."
QUESTIONS = {"TELEGRAM_BOT_TOKEN": "Bot token (hidden)"}
