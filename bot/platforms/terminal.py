"""`sayso chat`: the same assistant in a terminal, for the operator."""

import contextlib
import io
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from bot.chat import markup
from bot.chat.events import Event, Pressed, Said, Sender
from bot.chat.messages import Button, Message, Span
from bot.model import Progress
from bot.runtime import clock
from bot.runtime.app import App
from storage import Lane, outbox, people
from storage.conversations import TERMINAL, Address
from storage.people import OPERATOR, Role
from tools import ToolError
from tools.declare import in_thread
from tools.support.redaction import scrub

HERE = Address(TERMINAL, OPERATOR)
YOU = Sender(OPERATOR, "Operator")
STYLES = {
    "strikethrough": "strike",
    "code": "cyan",
    "pre": "cyan",
    "quote": "yellow",
    "link": "underline",
}
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # These would drive the terminal.
ANSWERS = {"y": 0, "yes": 0, "n": 1, "no": 1}  # Which of a card's buttons.


class Terminal:
    platform = TERMINAL

    def __init__(self, app: App) -> None:
        self._app, self._console = app, Console(highlight=False, soft_wrap=True)
        # Unbuffered, since a thread that waits inside a buffer would spoil the exit.
        self._keyboard = io.FileIO(sys.stdin.fileno(), closefd=False)
        self._cards: dict[int, tuple[int, list[Button]]] = {}  # Just shown, and still undecided.

    async def serve(self) -> None:
        store = self._app.store
        await store.write(people.change, OPERATOR, name=YOU.name, role=Role.ADMIN)
        self._console.print("Sayso. /help lists the commands; /quit or Ctrl-D leaves.", style="dim")
        async with self._app.working(
            TERMINAL, self._app.jobs(self) | {Lane.OUTBOX: self._show}
        ) as lanes:
            while True:
                await clock.tick(store, lanes, TERMINAL, self._app.policy)
                await lanes.idle()
                if not (event := await self._listen()):
                    return
                if toast := await store.write(self._app.router.receive, event):
                    self._console.print(Text(toast, "dim"))

    @contextlib.contextmanager
    def working(self, address: Address, status: str = "") -> Iterator[Progress]:
        if status:
            self._console.print(Text(status, "dim"))
        yield lambda text: None

    async def download(self, handle: str) -> bytes:
        raise ToolError("The terminal takes no attachments.")

    async def _listen(self) -> Event | None:
        line = ""
        while not line:
            # With several cards above, a bare "y" would not say which of them is meant.
            card = next(iter(self._cards.values())) if len(self._cards) == 1 else None
            ask = "Approve? y, n, or go on talking" if card else "You"
            self._console.print(f"\n{ask}> ", style="bold green", end="")
            typed = await in_thread(self._keyboard.readline)
            line = scrub(typed.decode(sys.stdin.encoding, "replace")).strip()
            if not typed or line.lower() in ("/quit", "/exit"):
                return None
        self._cards.clear()
        if card and line.lower() in ANSWERS:
            return Pressed(HERE, YOU, card[0], card[1][ANSWERS[line.lower()]].data)
        if command := re.fullmatch(r"/(\w+)(?:\s+(.*))?", line):
            return Said(HERE, YOU, time.time_ns(), command[2] or "", command[1].lower())
        return Said(HERE, YOU, time.time_ns(), line)

    async def _show(self, chat: int) -> None:
        store = self._app.store
        while letters := await store.read(outbox.waiting, TERMINAL, chat):
            letter = letters[0]
            message = Message.from_json(letter.body)
            message_id = letter.target or time.time_ns()
            self._console.print()
            if letter.attachment is not None:
                message = Message([Span(str(self._save(message.file_name, letter.attachment)))])
            self._console.print(
                _text([*(() if letter.is_edit else message.spans), *message.footer])
            )
            self._cards.pop(letter.card_id or 0, None)
            if message.buttons and message.buttons[0][0].data.startswith(("approve", "forget")):
                if message.buttons[0][0].data.startswith("approve"):
                    self._console.print(
                        "/approve or /deny, with its number, decides it.", style="dim"
                    )
                self._cards[letter.card_id or 0] = message_id, list(message.buttons[0])
            await store.write(outbox.remove, letter, message_id)

    def _save(self, name: str, content: bytes) -> Path:
        folder = self._app.settings.home / "files"
        folder.mkdir(exist_ok=True)
        path = folder / re.sub(r"[^\w.-]", "_", f"{time.time_ns()}-{name}")
        path.write_bytes(content)
        return path


def _text(spans: list[Span]) -> Text:
    styled = markup.render(spans)
    text = Text(CONTROL.sub("\ufffd", styled.text))
    for mark in styled.marks:
        text.stylize(STYLES.get(mark.style, mark.style), mark.start, mark.end)
    for url in dict.fromkeys(mark.detail for mark in styled.marks if mark.style == "link"):
        text.append("\n" + CONTROL.sub("", url), "dim")
    return text[len(text.plain) - len(text.plain.lstrip("\n")) :]
