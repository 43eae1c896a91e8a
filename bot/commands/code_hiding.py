"""Keeps the codes of /invite, /link and the first run out of prompts and rows.

People reply to the message with a code, forward it and paste it. Only the codes' hashes are
stored, so whatever has the shape of a code is hashed and compared with them.
"""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from bot.chat.events import Said
from bot.commands import invitation_codes, link_codes, strangers
from storage import Db
from tools.support.redaction import HIDDEN

LARGEST_PASTE = 100_000  # Bytes. Slack and Discord turn a long paste into a text file.


class _Kind(NamedTuple):
    alphabet: str  # As a regular expression's character class.
    length: int
    hashed: Callable[[str], str]
    hashes: Callable[[Db], Collection[str]]

    def find(self, db: Db, text: str) -> Iterator[str]:
        """A code may touch other characters of its alphabet, as in `start%3D<code>`."""
        runs = re.findall(f"{self.alphabet}{{{self.length},}}", text)
        hashes = self.hashes(db) if runs else ()
        for run in runs if hashes else ():
            for start in range(len(run) - self.length + 1):
                if self.hashed(candidate := run[start : start + self.length]) in hashes:
                    yield candidate


_HEX = "[0-9a-fA-F]"
_KINDS = (
    _Kind(_HEX, invitation_codes.LENGTH, link_codes.hashed_as_typed, invitation_codes.hashes),
    _Kind(_HEX, link_codes.LENGTH, link_codes.hashed_as_typed, link_codes.waiting),
    _Kind("[A-Za-z0-9_-]", strangers.ADMIN_CODE_LENGTH, link_codes.hashed, strangers.admin_hashes),
)


def codes_in(db: Db, text: str) -> set[str]:
    return {code for kind in _KINDS for code in kind.find(db, text)}


def in_text(db: Db, text: str) -> str:
    for code in codes_in(db, text):
        text = text.replace(code, HIDDEN)
    return text


def in_message(db: Db, said: Said) -> Said:
    """The message without any code: in its words, its quotations, its links or its files' names."""
    return dataclasses.replace(
        said,
        text=in_text(db, said.text),
        passages=tuple(
            passage._replace(text=in_text(db, passage.text), source=in_text(db, passage.source))
            for passage in said.passages
        ),
        attachments=tuple(one._replace(name=in_text(db, one.name)) for one in said.attachments),
    )


def in_paste(db: Db, content: bytes) -> bytes:
    """The same for a file that may be a paste. Every other byte stays as it is."""
    if len(content) > LARGEST_PASTE:
        return content
    return in_text(db, content.decode("latin-1")).encode("latin-1")
