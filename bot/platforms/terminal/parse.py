"""Turns a line that the operator typed into an event."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bot.chat.events import Address, Event, External, MessageId, MessageRef, Pressed, Said, Sender
from bot.chat.messages import Button, Verb
from bot.platforms.terminal.uploads import Uploads

OPERATOR = External("terminal", "0", is_bare=True)
HERE = Address(OPERATOR, is_group=False)
YOU = Sender(OPERATOR, "Operator")
COMMAND = re.compile(r"/(\w+)(?:\s+(.*))?", re.DOTALL)
BUTTON_FOR_ANSWER = {"y": 0, "yes": 0, "n": 1, "no": 1}


class Card(NamedTuple):
    """A message whose first two buttons can be pressed by typing "y" or "n"."""

    message: MessageId
    buttons: Sequence[Button]


def event(line: str, ref: MessageRef, card: Card | None, uploads: Uploads) -> Event:
    """Returns an answer to the card, a command, a file, or a plain message."""
    if card and line.lower() in BUTTON_FOR_ANSWER:
        button = card.buttons[BUTTON_FOR_ANSWER[line.lower()]]
        return Pressed(HERE, YOU, MessageRef(card.message, int(card.message)), button.data)
    if not (command := COMMAND.fullmatch(line)):
        return Said(HERE, YOU, ref, line)
    name = command[1].lower()
    words = command[2] or ""
    if name == "file":
        attachment, words = uploads.offer(words)
        return Said(HERE, YOU, ref, words, attachments=(attachment,))
    return Said(HERE, YOU, ref, words, name)


def confirms_erasing(event: Event) -> bool:
    """Whether the operator has just confirmed /forget."""
    if isinstance(event, Pressed):
        return event.data.startswith(f"{Verb.ERASE}:")
    return isinstance(event, Said) and event.command == "forget" and event.text.lower() == "yes"
