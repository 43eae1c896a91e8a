"""Implements `Platform` for the terminal. `bot/chat/platform.py` describes the methods."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from bot.chat import markup
from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.messages import Message, Span
from bot.chat.platform import Finding, Inbox, Limits, Named, Part, Platform
from bot.platforms.terminal.parse import HERE, OPERATOR
from bot.platforms.terminal.receive import Keyboard
from bot.platforms.terminal.send import Screen, save
from bot.platforms.terminal.uploads import Uploads


class Terminal(Platform):
    name = OPERATOR.platform
    title = "Terminal"
    # Status lines and unfinished answers are both shown as drafts.
    limits = Limits(
        largest_upload=sys.maxsize,
        drafts=[(100, 1)],
        all_previews=[(100, 1)],
        draft_seconds=24 * 3600,
    )

    def __init__(self, home: Path) -> None:
        self._home = home
        self._console = Console(highlight=False, soft_wrap=True)
        self._screen = Screen(self._console)
        self._uploads = Uploads(self.limits.largest_download)
        self._keyboard = Keyboard(home, self._screen, self._uploads)

    async def connect(self) -> str:
        return "Sayso"

    async def listen(self, inbox: Inbox) -> None:
        """Returns when the operator leaves."""
        await self._keyboard.listen(inbox)

    def split(self, message: Message) -> Sequence[Part]:
        body = markup.render(message.spans)
        footer = markup.render(message.footer)
        return [Part(body, footer, message.buttons, message.reply_to, message.asks_reply)]

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        ref = self._screen.next_message()
        shown = (
            part.whole if part.file is None else Styled(save(self._home, part.file_name, part.file))
        )
        self._screen.show(ref.id, shown, part.buttons)
        return ref

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        self._screen.show(message, part.footer, part.buttons)

    async def delete(self, at: Address, message: MessageId) -> None:
        self._screen.cards.pop(message, None)

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        if draft and self._keyboard.has_editor:
            if not self._keyboard.is_editing:
                self._screen.show_draft(draft)
        elif draft and draft.style == "italic":  # Piped output gets only the status lines.
            self._screen.show_hint(draft.text)
        return draft is not None

    async def download(self, handle: str) -> bytes:
        return await self._uploads.read(handle)

    async def private_chat(self, account: str) -> Address | None:
        return HERE if account == OPERATOR.id else None

    async def check(self) -> Sequence[Finding]:
        return ()

    def identify(self, text: str) -> Named | None:
        """No text names anybody here, so that the operator's role cannot be changed."""
        return None

    def invitation(self, code: str) -> str:
        """No invitation is needed, because whoever has the terminal is an admin."""
        return ""
