"""What the agent needs from a platform, beside the outbox."""

from contextlib import AbstractContextManager
from typing import Protocol

from bot.model import Progress
from storage.conversations import Address
from tools.support.i18n import N_

LARGEST = 20 << 20  # Of a download.
TOO_LARGE = N_("It is larger than 20 MB, which is all that Telegram lets me download.")


class Presence(Protocol):
    platform: str

    def working(self, address: Address, status: str = "") -> AbstractContextManager[Progress]:
        """Show that Sayso is at work. Nothing of it is stored, and all of it may be lost."""

    async def download(self, handle: str) -> bytes:
        """An attachment's content, or a `ToolError` that says why not."""
