"""The terminal as a platform. Piped input is read a line at a time, with no editor."""

import contextlib
import io
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bot.chat import markup
from bot.chat.events import Address, Event, External, MessageId, MessageRef, Pressed, Said, Sender
from bot.chat.markup import Styled
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.platform import Finding, Inbox, Limits, Named, Part, Platform, Refused
from bot.platforms.terminal.uploads import Uploads
from tools.declare import in_thread
from tools.support.redaction import scrub

if TYPE_CHECKING:
    from bot.platforms.terminal.editor import Editor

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
GREETING = (
    "Sayso. /help lists the commands, and /file <path> sends a file. Ctrl-C stops an answer; "
    "/quit or Ctrl-D leaves."
)
HISTORY = "chat-history"  # A file in the home.


class Terminal(Platform):
    name = OPERATOR.platform
    title = "Terminal"
    # A status and an unfinished answer are drafts. "y" and "n" press a card's buttons.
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
        self._uploads = Uploads(self.limits.largest_download)
        self._editor: Editor | None = None  # Only on a real terminal.
        self._draft: Live | None = None
        self._is_reading = False

    async def connect(self) -> str:
        return "Sayso"

    async def listen(self, inbox: Inbox) -> None:
        """Returns when the operator leaves."""
        self._console.print(GREETING, style="dim")
        if sys.stdin.isatty() and sys.stdout.isatty():
            from bot.platforms.terminal.editor import Editor

            self._editor = Editor(self._home / HISTORY)
        while True:
            await self._wait(inbox)
            try:
                if not (event := await self._ask()):
                    return
                toast = await inbox.take(None, event)
                if _confirms_erasing(event):
                    self._forget()
            except Refused as error:
                toast = str(error)
            if toast:
                self._console.print(_text(Styled(toast)), style="dim")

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
        if draft and self._editor:
            self._show_draft(draft)
        elif draft and draft.style == "italic":
            self._console.print(_text(Styled(draft.text)), style="dim")
        return draft is not None

    async def download(self, handle: str) -> bytes:
        return await self._uploads.read(handle)

    async def private_chat(self, account: str) -> Address | None:
        return HERE if account == OPERATOR.id else None

    async def check(self) -> Sequence[Finding]:
        return ()

    def identify(self, text: str) -> Named | None:
        """Nobody can be named: the operator's role is not to be changed."""
        return None

    def invitation(self, code: str) -> str:
        """None is needed: whoever has the terminal is an admin."""
        return ""

    async def _wait(self, inbox: Inbox) -> None:
        """Until everything is answered."""

        async def stop() -> None:
            await inbox.take(None, Said(HERE, YOU, self._next_message(), "", "stop"))

        with contextlib.ExitStack() as stack:
            stack.callback(self._clear_draft)
            if self._editor:
                stack.enter_context(self._editor.waiting(lambda: inbox.spawn(stop())))
            await inbox.idle()

    async def _read(self, prompt: str) -> str | None:
        """None at the end of the input."""
        if self._editor:
            self._console.print()
            self._is_reading = True
            try:
                return await self._editor.read(prompt, is_question=bool(self._cards))
            finally:
                self._is_reading = False
        self._console.print(f"\n{prompt}", style="bold green", end="")
        # Unbuffered, since a thread that waits inside a buffer would spoil the exit.
        typed: bytes = await in_thread(io.FileIO(sys.stdin.fileno(), closefd=False).readline)
        return typed.decode(sys.stdin.encoding, "replace") or None

    async def _ask(self) -> Event | None:
        line = ""
        while not line:
            # With several cards above, a bare "y" would not say which of them is meant.
            card = next(iter(self._cards.items())) if len(self._cards) == 1 else None
            ask = "Approve? y, n, or go on talking" if card else "You"
            typed = await self._read(f"{ask}> ")
            line = scrub(typed or "").strip()
            if typed is None or line.lower() in ("/quit", "/exit"):
                return None
        self._cards.clear()
        if card and line.lower() in ANSWERS:
            message, buttons = card
            ref = MessageRef(message, int(message))
            return Pressed(HERE, YOU, ref, buttons[ANSWERS[line.lower()]].data)
        if not (command := re.fullmatch(r"/(\w+)(?:\s+(.*))?", line, re.DOTALL)):
            return Said(HERE, YOU, self._next_message(), line)
        name, words = command[1].lower(), command[2] or ""
        if name == "file":
            attachment, words = self._uploads.offer(words)
            return Said(HERE, YOU, self._next_message(), words, attachments=(attachment,))
        return Said(HERE, YOU, self._next_message(), words, name)

    def _forget(self) -> None:
        (self._home / HISTORY).unlink(missing_ok=True)
        if self._editor:
            self._editor.reload_history()

    def _show_draft(self, draft: Span) -> None:
        """As much of its end as fits on the screen, since what scrolls off cannot be redrawn."""
        if self._is_reading:
            return
        if not self._draft:
            self._draft = Live(console=self._console, auto_refresh=False, transient=True)
            self._draft.start()
        width, height = self._console.size
        text = _text(markup.render([draft]))[-width * height :]
        lines = text.wrap(self._console, width)[-max(1, height - 3) :]
        self._draft.update(Text("\n").join([Text(), *lines]), refresh=True)

    def _clear_draft(self) -> None:
        if self._draft:
            self._draft.stop()
            self._draft = None

    def _next_message(self) -> MessageRef:
        """Numbered by the clock, so that the numbers go on growing after a restart."""
        self._position = max(self._position + 1, time.time_ns())
        return MessageRef(MessageId(str(self._position)), self._position)

    def _show(self, message: MessageId, shown: Styled, rows: Sequence[Sequence[Button]]) -> None:
        self._clear_draft()
        self._console.print()
        self._console.print(_text(shown))
        self._cards.pop(message, None)
        typed = (f"{one.label}: {one.typed}" for row in rows for one in row if one.typed)
        if hint := " · ".join(typed):
            self._console.print(_text(Styled(hint)), style="dim")
        if rows and rows[0][0].verb in (Verb.APPROVE, Verb.ERASE):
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


def _confirms_erasing(event: Event) -> bool:
    if isinstance(event, Pressed):
        return event.data.startswith(f"{Verb.ERASE}:")
    return isinstance(event, Said) and (event.command, event.text.lower()) == ("forget", "yes")


def _text(styled: Styled) -> Text:
    text = Text(CONTROL.sub("\ufffd", styled.text))
    for mark in styled.marks:
        text.stylize(STYLES.get(mark.style, mark.style), mark.start, mark.end)
    for url in dict.fromkeys(mark.detail for mark in styled.marks if mark.style == "link"):
        text.append("\n" + CONTROL.sub("", url), "dim")
    return text[len(text.plain) - len(text.plain.lstrip("\n")) :]
