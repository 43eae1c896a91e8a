"""The chat services. Each only translates, behind `bot.chat.platform.Platform`."""
