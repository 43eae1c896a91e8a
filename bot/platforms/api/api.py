"""What the API needs from the rest of Sayso. Each method may raise `Unanswered`."""

from collections.abc import Callable
from typing import Protocol

from bot.chat.scripts import Question, Reply


class Caller(Protocol):
    """What a client may do once it has shown a key."""

    async def ask(self, question: Question) -> int:
        """Commit a question as a turn, or find the turn that it repeats. Returns the turn's id."""

    async def reply(self, turn: int, is_wanted: Callable[[], bool]) -> Reply | None:
        """Wait for a turn's answer. Once it is unwanted, return None and let the turn go on."""

    async def complete(self, text: str) -> Reply:
        """Have the model answer a text, with no tools and no history. Only the usage is stored."""


class Backend(Protocol):
    async def caller(self, secret: str) -> Caller:
        """Check a key."""
