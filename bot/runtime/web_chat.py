"""Adds the web platform to a running Sayso.

It is part of Sayso and cannot be out of service, so health checks and outage notices leave it out.
Unlike a chat service it is listened to in every process, since a browser may reach any of them.
"""

import asyncio
from typing import Any

from bot.platforms.web import Web
from bot.runtime.app import App
from bot.runtime.intake import Intake
from bot.services.web_board import StoredBoard
from storage.ids import WEB


def start(app: App, tasks: asyncio.TaskGroup) -> None:
    """Serve the web chat until `tasks` is cancelled."""
    channel = app.add(Web(StoredBoard(app.store)))
    channel.connected.set()
    intake = Intake(channel, app.store, app.router, tasks)
    tasks.create_task(intake.listen(idle=None, outlives_crashes=True))


def hear(app: App, news: dict[str, Any]) -> None:
    """Pass on what the board of another process has announced."""
    platform = app.platforms.get(WEB)
    if isinstance(platform, Web) and isinstance(platform.board, StoredBoard):
        platform.board.hear(news)
