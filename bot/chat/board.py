"""The message board that stands in for a chat service's server in the web chat.

Other platforms keep their messages themselves. The web chat has nobody to do that, and a platform
writes no rows, so the runtime hands it a `Board`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled, join
from bot.chat.messages import Button, Span
from bot.chat.platform import Part
from storage.ids import WEB as WEB


class Answer(Part):
    """A part that is the model's answer, and not one of Sayso's own notices."""


class Upload(NamedTuple):
    """A file on its way to the board."""

    name: str
    content: bytes


class PostedFile(NamedTuple):
    id: int
    name: str
    media_type: str
    size: int


@dataclass(frozen=True)
class Posted:
    """A message on the board."""

    id: int
    version: int  # It grows with every edit.
    at: float
    is_own: bool  # The person wrote it.
    body: Styled
    footer: Styled
    buttons: Sequence[Button]
    files: Sequence[PostedFile]
    is_answer: bool
    asks_reply: bool
    quotation: str  # The first words of the message that it replies to.

    @property
    def ref(self) -> MessageRef:
        return MessageRef(MessageId(str(self.id)), self.id)

    @property
    def whole(self) -> Styled:
        return join([self.body, self.footer])


class Board(Protocol):
    """Keeps the web chat's messages. Its methods raise what a platform's may raise."""

    async def post(self, to: Address, part: Part, key: str) -> Posted:
        """Add a message of Sayso's. A repeated key adds nothing, and returns the first message."""

    async def post_own(
        self, to: Address, text: str, uploads: Sequence[Upload], reply_to: int | None, key: str
    ) -> Posted:
        """Add a message of the person's. A repeated key adds nothing, as in `post`."""

    async def edit(self, at: Address, message: int, part: Part) -> None:
        """Replace a message's text and buttons."""

    async def delete(self, at: Address, message: int) -> None:
        """Delete a message and its files."""

    async def get(self, at: Address, message: int) -> Posted | None:
        """Return a message, if it is in that conversation."""

    async def download(self, file: int) -> bytes | None:
        """Return a file's content for the assistant, or None if it is gone."""

    async def show_draft(self, at: Address, draft: Span) -> None:
        """Show an unfinished answer, or a status, until the next message comes."""
