"""`sayso chat`: the same assistant in a terminal, for the operator."""

from bot.platforms.terminal.platform import HERE, OPERATOR, Terminal

__all__ = ["HERE", "OPERATOR", "Terminal"]
