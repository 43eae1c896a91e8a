"""What the agent needs from a platform, beside the outbox."""

from contextlib import AbstractContextManager
from typing import Protocol

from bot.model import Progress
from storage.conversations import Address


class Presence(Protocol):
    platform: str

    def working(self, address: Address, status: str = "") -> AbstractContextManager[Progress]:
        """Show that Sayso is at work. Nothing of it is stored, and all of it may be lost."""

    async def download(self, handle: str) -> bytes:
        """An attachment's content, or a `ToolError` that says why not."""
