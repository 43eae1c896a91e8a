"""Prints messages and drafts on the screen, and saves the files that the assistant sends."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bot.chat import markup
from bot.chat.events import MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.messages import Button, Span, Verb
from bot.chat.platform import Refused
from bot.platforms.terminal.parse import Card
from tools.support import descriptors

STYLES = {
    "strikethrough": "strike",
    "mention": "bold",
    "code": "cyan",
    "pre": "cyan",
    "quote": "yellow",
    "link": "underline",
}
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # A terminal would obey these characters.


class Screen:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.cards: dict[MessageId, Card] = {}  # Undecided cards shown since the last typed line.
        self._position = 0
        self._draft: Live | None = None

    def next_message(self) -> MessageRef:
        """Numbers a message by the clock, so that the numbers go on growing after a restart."""
        self._position = max(self._position + 1, time.time_ns())
        return MessageRef(MessageId(str(self._position)), self._position)

    def show(self, message: MessageId, shown: Styled, rows: Sequence[Sequence[Button]]) -> None:
        """Prints a message, and what to type in place of its buttons."""
        self.clear_draft()
        self.console.print()
        self.console.print(_text(shown))
        self.cards.pop(message, None)
        typed = (f"{one.label}: {one.typed}" for row in rows for one in row if one.typed)
        if hint := " · ".join(typed):
            self.show_hint(hint)
        if rows and rows[0][0].verb in (Verb.APPROVE, Verb.ERASE):
            self.cards[message] = Card(message, rows[0])

    def show_hint(self, hint: str) -> None:
        self.console.print(_text(Styled(hint)), style="dim")

    def show_draft(self, draft: Span) -> None:
        """Shows as much of a draft's end as fits, because what scrolls off cannot be redrawn."""
        if not self._draft:
            self._draft = Live(console=self.console, auto_refresh=False, transient=True)
            self._draft.start()
        width, height = self.console.size
        text = _text(markup.render([draft]))[-width * height :]
        lines = text.wrap(self.console, width)[-max(1, height - 3) :]
        self._draft.update(Text("\n").join([Text(), *lines]), refresh=True)

    def clear_draft(self) -> None:
        if self._draft:
            self._draft.stop()
            self._draft = None


def save(home: Path, name: str, content: bytes) -> str:
    """Saves a file in Sayso's home, and returns its path."""
    path = home / "files" / re.sub(r"[^\w.-]", "_", f"{time.time_ns()}-{name}")
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        if descriptors.is_shortage(error):
            raise
        raise Refused(f"The file cannot be saved: {error}") from None
    return str(path)


def _text(styled: Styled) -> Text:
    """Converts styled text for Rich, and lists the addresses of its links below it."""
    text = Text(CONTROL.sub("\ufffd", styled.text))
    for mark in styled.marks:
        text.stylize(STYLES.get(mark.style, mark.style), mark.start, mark.end)
    for url in dict.fromkeys(mark.detail for mark in styled.marks if mark.style == "link"):
        text.append("\n" + CONTROL.sub("", url), "dim")
    leading_newlines = len(text.plain) - len(text.plain.lstrip("\n"))
    return text[leading_newlines:]
