"""How a platform shows that Sayso is at work. Nothing here is stored, and all of it may be lost."""

from contextlib import AbstractContextManager
from typing import Protocol

from bot.model import Progress
from storage.conversations import Address


class Presence(Protocol):
    platform: str  # A process advances only this platform's conversations.

    def working(self, address: Address) -> AbstractContextManager[Progress]: ...
