"""Checks that a platform's optional libraries are installed. Each has a pip extra of its name."""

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


def install_command(name: str) -> str:
    """Return the command that installs this platform's extra, or "" if nothing is missing."""
    extra = EXTRAS.get(name)
    return "" if not extra or extra.is_installed else shlex.join(extra.command)


def lack(name: str) -> str:
    """Say how to install this platform's extra, or return "" if nothing is missing."""
    command = install_command(name)
    return command and f"{name.title()} needs Sayso's `{name}` extra: {command}"


def require(settings: Settings) -> None:
    """Raise a `SettingsError` if a platform is set up but its extra is not installed."""
    for name, fields in TOGETHER.items():
        if getattr(settings, fields[0]) and (words := lack(name)):
            raise SettingsError(words)
