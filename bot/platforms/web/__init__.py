"""The web platform, on which people talk to the assistant in the console's Chat page."""

from bot.platforms.web.platform import Web

__all__ = ["Web"]
