"""The two things that the agent needs from the platforms, beside sending messages."""

from contextlib import AbstractContextManager
from typing import Protocol

from bot.model import Progress
from storage.conversations import Conversation
from storage.values import Attachment


class Presence(Protocol):
    def working(
        self, conversation: Conversation, status: str = ""
    ) -> AbstractContextManager[Progress]:
        """Show that Sayso is at work. Nothing of it is stored, and all of it may be lost."""


class Download(Protocol):
    async def __call__(self, platform: str, attachment: Attachment, /) -> bytes:
        """An attachment's content, or a `ToolError` that says why not."""
