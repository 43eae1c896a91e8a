"""The terminal platform, on which the operator talks to the assistant with `sayso chat`."""

from bot.platforms.terminal.parse import HERE, OPERATOR
from bot.platforms.terminal.platform import Terminal

__all__ = ["HERE", "OPERATOR", "Terminal"]
