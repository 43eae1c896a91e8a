"""`sayso chat`: the same assistant in a terminal, for the operator."""

import io
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from bot.chat import markup
from bot.chat.events import Address, Event, External, MessageId, MessageRef, Pressed, Said, Sender
from bot.chat.markup import Styled
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.platform import Finding, Inbox, Limits, Menu, Named, Part, Refused
from tools.declare import in_thread
from tools.support.redaction import scrub

if TYPE_CHECKING:
    from aiohttp.web import RouteDef

OPERATOR = External("terminal", "0", is_bare=True)
HERE = Address(OPERATOR, is_group=False)
YOU = Sender(OPERATOR, "Operator")
STYLES = {
    "strikethrough": "strike",
    "mention": "bold",
    "code": "cyan",
    "pre": "cyan",
    "quote": "yellow",
    "link": "underline",
}
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # These would drive the terminal.
ANSWERS = {"y": 0, "yes": 0, "n": 1, "no": 1}  # Which of a card's buttons.


class Terminal:
    name = OPERATOR.platform
    title = "Terminal"
    group_notice = ""
    # A status is shown as a draft, which stays on the screen. "y" and "n" press a card's buttons.
    limits = Limits(
        largest_upload=sys.maxsize,
        drafts=[(100, 1)],
        all_previews=[(100, 1)],
        draft_seconds=24 * 3600,
    )

    def __init__(self, home: Path) -> None:
        self._home, self._console = home, Console(highlight=False, soft_wrap=True)
        self._cards: dict[MessageId, Sequence[Button]] = {}  # Just shown, and still undecided.
        self._position = 0

    async def connect(self) -> str:
        return "Sayso"

    async def listen(self, inbox: Inbox) -> None:
        """Returns when the operator leaves."""
        self._console.print("Sayso. /help lists the commands; /quit or Ctrl-D leaves.", style="dim")
        # Unbuffered, since a thread that waits inside a buffer would spoil the exit.
        keyboard = io.FileIO(sys.stdin.fileno(), closefd=False)
        while True:
            await inbox.idle()
            if not (event := await self._ask(keyboard)):
                return
            if toast := await inbox.take(None, event):
                self._console.print(Text(toast, "dim"))

    def routes(self, inbox: Inbox) -> Sequence["RouteDef"]:
        return ()

    def split(self, message: Message) -> Sequence[Part]:
        body, footer = markup.render(message.spans), markup.render(message.footer)
        return [Part(body, footer, message.buttons, message.reply_to, message.asks_reply)]

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        ref = self._next_message()
        shown = part.whole if part.file is None else Styled(self._save(part.file_name, part.file))
        self._show(ref.id, shown, part.buttons)
        return ref

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        self._show(message, part.footer, part.buttons)

    async def delete(self, at: Address, message: MessageId) -> None:
        self._cards.pop(message, None)

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        if draft and draft.style == "italic":
            self._console.print(_text(Styled(draft.text)), style="dim")
        return draft is not None

    async def download(self, handle: str) -> bytes:
        raise Refused("The terminal takes no attachments.")

    async def private_chat(self, account: str) -> Address | None:
        return HERE if account == OPERATOR.id else None

    async def set_commands(self, menu: Menu, account: str | None) -> None:
        """There is no menu here."""

    async def check(self) -> Sequence[Finding]:
        return ()

    def identify(self, text: str) -> Named | None:
        """Nobody can be named: the operator's role is not to be changed."""
        return None

    def invitation(self, code: str) -> str:
        """None is needed: whoever has the terminal is an admin."""
        return ""

    async def _ask(self, keyboard: io.FileIO) -> Event | None:
        line = ""
        while not line:
            # With several cards above, a bare "y" would not say which of them is meant.
            card = next(iter(self._cards.items())) if len(self._cards) == 1 else None
            ask = "Approve? y, n, or go on talking" if card else "You"
            self._console.print(f"\n{ask}> ", style="bold green", end="")
            typed = await in_thread(keyboard.readline)
            line = scrub(typed.decode(sys.stdin.encoding, "replace")).strip()
            if not typed or line.lower() in ("/quit", "/exit"):
                return None
        self._cards.clear()
        if card and line.lower() in ANSWERS:
            message, buttons = card
            ref = MessageRef(message, int(message))
            return Pressed(HERE, YOU, ref, buttons[ANSWERS[line.lower()]].data)
        if command := re.fullmatch(r"/(\w+)(?:\s+(.*))?", line):
            return Said(HERE, YOU, self._next_message(), command[2] or "", command[1].lower())
        return Said(HERE, YOU, self._next_message(), line)

    def _next_message(self) -> MessageRef:
        """Numbered by the clock, so that the numbers go on growing after a restart."""
        self._position = max(self._position + 1, time.time_ns())
        return MessageRef(MessageId(str(self._position)), self._position)

    def _show(self, message: MessageId, shown: Styled, rows: Sequence[Sequence[Button]]) -> None:
        self._console.print()
        self._console.print(_text(shown))
        self._cards.pop(message, None)
        verb = rows[0][0].verb if rows else None
        if verb == Verb.APPROVE:
            self._console.print("/approve or /deny, with its number, decides it.", style="dim")
        if verb in (Verb.APPROVE, Verb.ERASE):
            self._cards[message] = rows[0]

    def _save(self, name: str, content: bytes) -> str:
        """Returns the file's path."""
        path = self._home / "files" / re.sub(r"[^\w.-]", "_", f"{time.time_ns()}-{name}")
        try:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise Refused(f"The file cannot be saved: {error}") from None
        return str(path)


def _text(styled: Styled) -> Text:
    text = Text(CONTROL.sub("\ufffd", styled.text))
    for mark in styled.marks:
        text.stylize(STYLES.get(mark.style, mark.style), mark.start, mark.end)
    for url in dict.fromkeys(mark.detail for mark in styled.marks if mark.style == "link"):
        text.append("\n" + CONTROL.sub("", url), "dim")
    return text[len(text.plain) - len(text.plain.lstrip("\n")) :]
