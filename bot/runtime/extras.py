"""The platforms whose libraries are optional. Each is an extra of the same name."""

import importlib.util
import shlex
import sys
from typing import NamedTuple

from bot.settings import TOGETHER, Settings, SettingsError


class Extra(NamedTuple):
    requirement: str
    modules: tuple[str, ...]

    @property
    def is_installed(self) -> bool:
        return all(map(importlib.util.find_spec, self.modules))

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "pip", "install", self.requirement]


EXTRAS = {
    "matrix": Extra("matrix-nio[e2e]>=0.26,<0.27", ("nio", "vodozemac")),
    "slack": Extra("slack-sdk>=3.53,<4", ("slack_sdk",)),
    "discord": Extra("discord.py>=2.7.1,<2.8", ("discord",)),
}


def lack(name: str) -> str:
    """What to tell the operator if this platform's extra is missing."""
    if not (extra := EXTRAS.get(name)) or extra.is_installed:
        return ""
    return f"{name.title()} needs Sayso's `{name}` extra: {shlex.join(extra.command)}"


def require(settings: Settings) -> None:
    for name, fields in TOGETHER.items():
        if getattr(settings, fields[0]) and (words := lack(name)):
            raise SettingsError(words)
