"""The typing indicator."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from telegram.error import TelegramError

from bot.model import Progress
from bot.telegram.api import Api
from bot.telegram.rates import Rates
from storage.conversations import TELEGRAM, Address

EVERY = 4  # Telegram shows it for five seconds.


class Typing:
    platform = TELEGRAM

    def __init__(self, api: Api, rates: Rates, tasks: asyncio.TaskGroup) -> None:
        self._api, self._rates, self._tasks = api, rates, tasks
        self._workers: Counter[Address] = Counter()
        self._due: dict[Address, float] = {}

    @contextlib.contextmanager
    def working(self, address: Address) -> Iterator[Progress]:
        if address not in self._due:
            self._tasks.create_task(self._show(address))
        self._workers[address] += 1
        self._due[address] = 0  # A message since the last indicator has cleared it.
        try:
            yield lambda text: None
        finally:
            self._workers[address] -= 1

    async def download(self, handle: str) -> bytes:
        return await self._api.download(handle)

    async def _show(self, address: Address) -> None:
        while self._workers[address]:
            if self._due[address] <= time.monotonic() and self._rates.of(address.chat).wait() <= 0:
                self._due[address] = time.monotonic() + EVERY
                with contextlib.suppress(TelegramError):
                    await self._api.call(
                        "sendChatAction",
                        chat_id=address.chat,
                        message_thread_id=address.topic or None,
                        action="typing",
                    )
            await asyncio.sleep(1)
        del self._due[address], self._workers[address]
