"""The Telegram platform. No other package imports python-telegram-bot."""

from tools.i18n import N_

INSTRUCTIONS = N_(
    "Open https://t.me/BotFather, send /newbot, and copy the token that it gives you."
)
QUESTIONS = {"TELEGRAM_BOT_TOKEN": N_("Bot token")}
