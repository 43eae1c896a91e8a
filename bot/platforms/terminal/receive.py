"""Reads what the operator types, and hands it to the inbox.

A real terminal gets a line editor. Piped input is read a line at a time, and decides nothing.
"""

import contextlib
import dataclasses
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bot.chat.events import Event, Said
from bot.chat.platform import Inbox, Refused
from bot.platforms.terminal import parse
from bot.platforms.terminal.parse import HERE, YOU
from bot.platforms.terminal.send import Screen
from bot.platforms.terminal.uploads import Uploads
from tools.declare import in_thread
from tools.support.redaction import scrub

if TYPE_CHECKING:
    from bot.platforms.terminal.editor import Editor

GREETING = (
    "Sayso. /help lists the commands, and /file <path> sends a file. Ctrl-C stops an answer; "
    "/quit or Ctrl-D leaves."
)
HISTORY = "chat-history"  # This file in Sayso's home keeps the lines that were typed.


class Keyboard:
    def __init__(self, home: Path, screen: Screen, uploads: Uploads) -> None:
        self._history = home / HISTORY
        self._screen = screen
        self._uploads = uploads
        self._editor: Editor | None = None
        self.is_editing = False  # Whether the editor is showing its prompt.

    @property
    def has_editor(self) -> bool:
        return self._editor is not None

    async def listen(self, inbox: Inbox) -> None:
        """Reads one message after another, until the operator leaves."""
        self._screen.show_hint(GREETING)
        if sys.stdin.isatty() and sys.stdout.isatty():
            from bot.platforms.terminal.editor import Editor  # It is slow to import.

            self._editor = Editor(self._history)
        while True:
            await self._wait_for_answers(inbox)
            try:
                if not (event := await self._next_event()):
                    return
                toast = await inbox.take(None, event)
                if sys.stdin.isatty() and parse.confirms_erasing(event):
                    self._erase_history()
            except Refused as error:
                toast = str(error)
            if toast:
                self._screen.show_hint(toast)

    async def _wait_for_answers(self, inbox: Inbox) -> None:
        """Waits until everything is answered. Meanwhile, Ctrl-C sends /stop."""

        async def stop() -> None:
            await inbox.take(None, Said(HERE, YOU, self._screen.next_message(), "", "stop"))

        with contextlib.ExitStack() as stack:
            stack.callback(self._screen.clear_draft)
            if self._editor:
                stack.enter_context(self._editor.waiting(lambda: inbox.spawn(stop())))
            await inbox.idle()

    async def _next_event(self) -> Event | None:
        """Prompts until something is typed. Returns None if the operator leaves."""
        cards = self._screen.cards
        is_piped = not sys.stdin.isatty()
        line = ""
        while not line:
            # With several cards above, a bare "y" would not say which of them is meant.
            card = next(iter(cards.values())) if len(cards) == 1 and not is_piped else None
            typed = await self._read("Approve? y, n, or go on talking> " if card else "You> ")
            line = scrub(typed or "").strip()
            if typed is None or line.lower() in ("/quit", "/exit"):
                return None
        cards.clear()
        event = parse.event(line, self._screen.next_message(), card, self._uploads)
        return dataclasses.replace(event, is_piped=is_piped) if isinstance(event, Said) else event

    async def _read(self, prompt: str) -> str | None:
        """Returns what was typed, or None at the end of the input."""
        if self._editor:
            self._screen.console.print()
            self.is_editing = True
            try:
                return await self._editor.read(prompt, is_question=bool(self._screen.cards))
            finally:
                self.is_editing = False
        self._screen.console.print(f"\n{prompt}", style="bold green", end="")
        # The read is unbuffered, because Python aborts at exit if a thread holds stdin's buffer.
        typed: bytes = await in_thread(io.FileIO(sys.stdin.fileno(), closefd=False).readline)
        return typed.decode(sys.stdin.encoding, "replace") or None

    def _erase_history(self) -> None:
        self._history.unlink(missing_ok=True)
        if self._editor:
            self._editor.reload_history()
