"""What the commands that question the operator share."""

import threading
import webbrowser
from collections.abc import Mapping
from pathlib import Path

import dotenv
from rich.console import Console
from rich.prompt import Confirm, Prompt

console = Console(markup=False, highlight=False, soft_wrap=True)


def ask(question: str, password: bool = False) -> str:
    """Asks until there is an answer."""
    while not (answer := Prompt.ask(question, password=password).strip()):
        pass
    return answer


async def visit(link: str) -> str:
    """Sends the operator to a login page. See `tools.support.loopback.Visit`."""
    is_here = Confirm.ask("Is your browser on this machine?", default=True)
    console.print(f"Log in at:\n\n{link}\n")
    if is_here:  # Opening a browser may block until it is closed.
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        return ""
    console.print("The browser ends at an address on 127.0.0.1, which will not load.")
    return ask("Paste that address")


def save(home: Path, values: Mapping[str, str]) -> Path:
    """Sets these in `.env`, which stays private and keeps its other lines."""
    file = home / ".env"
    file.touch()
    file.chmod(0o600)
    for name, value in values.items():
        dotenv.set_key(file, name, value, follow_symlinks=True)
    return file
