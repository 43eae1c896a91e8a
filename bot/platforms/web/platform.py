"""Implements `Platform` for the web chat. `bot/chat/platform.py` describes the methods."""

from collections.abc import Sequence

from bot.chat import markup
from bot.chat.board import WEB, Answer, Board
from bot.chat.events import Address, External, MessageId, MessageRef
from bot.chat.messages import Message, Span
from bot.chat.platform import Finding, Inbox, Limits, Named, Part, Platform, file_withheld
from bot.platforms.web.receive import Receiver


class Web(Platform):
    name = WEB
    title = "Sayso"
    # A status and an unfinished answer are both drafts. The page needs no typing indicator, as it
    # reads from the store whether a turn is under way.
    limits = Limits(resends_safely=True, drafts=[(10, 1)], indicator_seconds=60)

    def __init__(self, board: Board) -> None:
        self.board = board
        self.receiver = Receiver(board)

    async def connect(self) -> str:
        return "Sayso"

    async def listen(self, inbox: Inbox) -> None:
        await self.receiver.listen(inbox)

    def split(self, message: Message) -> Sequence[Part]:
        """A page has room for any message, so there is always one part."""
        kind = Answer if message.is_answer else Part
        body, footer = markup.render(message.spans), markup.render(message.footer)
        return [kind(body, footer, message.buttons, message.reply_to, message.asks_reply)]

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return (await self.board.post(to, part, key)).ref

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self.board.edit(at, int(message), part)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self.board.delete(at, int(message))

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        if draft:
            await self.board.show_draft(at, draft)
        return True

    async def download(self, handle: str) -> bytes:
        content = await self.board.download(int(handle)) if handle.isdecimal() else None
        if content is None:
            raise file_withheld(self.title)
        return content

    async def private_chat(self, account: str) -> Address | None:
        return Address(External(WEB, account), is_group=False)

    async def check(self) -> Sequence[Finding]:
        return ()

    def identify(self, text: str) -> Named | None:
        """Only an account that is somebody's own names them. Those that Sayso made do not."""
        platform, _colon, id = text.lower().partition(":")
        account = External(WEB, id)
        is_own = platform == WEB and id.isalnum() and not account.is_made
        return Named(account, is_group=False) if is_own else None

    def invitation(self, code: str) -> str:
        """Nobody can write here without signing in, so a code is of no use."""
        return ""
