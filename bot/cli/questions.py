"""Helpers for the commands that ask the operator questions and save the answers."""

import os
import threading
import webbrowser
from collections.abc import Mapping
from pathlib import Path

from rich.console import Console
from rich.prompt import Confirm, Prompt

from bot.settings import environment

console = Console(markup=False, highlight=False, soft_wrap=True)


def ask(question: str, password: bool = False) -> str:
    """Ask a question until the answer is not empty."""
    while not (answer := Prompt.ask(question, password=password).strip()):
        pass
    return answer


async def visit(link: str) -> str:
    """Send the operator to a login page. This implements `tools.support.loopback.Visit`."""
    is_here = Confirm.ask("Is your browser on this machine?", default=True)
    console.print(f"Log in at:\n\n{link}\n")
    if is_here:  # Opening a browser may block until it is closed.
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        return ""
    console.print("The browser ends at an address on 127.0.0.1 or localhost, which will not load.")
    return ask("Paste that address")


def save(home: Path, values: Mapping[str, str]) -> Path:
    """Set these variables in `.env`, keeping the file private and its other lines unchanged."""
    environment.write(file := home / ".env", values)
    return file


def unset(home: Path, names: list[str]) -> None:
    """Take these variables out of `.env`, and out of this process's environment."""
    environment.write(home / ".env", dict.fromkeys(names, ""))
    for name in names:
        os.environ.pop(name, None)
