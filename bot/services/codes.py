"""The secret codes of /invite, /link and the first run, and keeping them out of stored text.

Only the hashes of codes are stored. People reply to a message with a code, forward it and paste it,
so anything that is shaped like a code is hashed, compared with them, and hidden if it matches.
"""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from bot.chat.events import Said
from storage import Db, flags, invitations, keys, link_codes
from storage.flags import Flag
from storage.ids import PersonId
from tools.support.redaction import HIDDEN, without_own_passwords

INVITATION_LENGTH = 24  # Hexadecimal digits.
LINK_LENGTH = 20  # Hexadecimal digits.
KEY_LENGTH = 48  # Hexadecimal digits of an API key.
ADMIN_LENGTH = 24  # Characters of Base64, which has four for every three bytes.
# The `state` of an OAuth login begins so. The address that holds it also holds the login's code.
LOGIN_STATE = "saysologin"
LARGEST_PASTE = 100_000  # Bytes. Slack and Discord turn a long paste into a text file.


def hashed(code: str) -> str:
    """Return the hash under which a code is stored."""
    return hashlib.sha256(code.encode()).hexdigest()


def hashed_as_typed(typed: str) -> str:
    """Hash a hexadecimal code that may have been pasted in capitals or between backticks."""
    return hashed(typed.strip("`").lower())


def admin_hashes(db: Db) -> list[str]:
    """Return the hashes of the open codes that would make somebody the first admin."""
    return str(flags.get(db, Flag.ADMIN_CODE) or "").split()


class _Kind(NamedTuple):
    """One kind of code: what it looks like, and where its hashes are stored."""

    alphabet: str  # As a regular expression's character class.
    length: int
    hashed: Callable[[str], str]
    hashes: Callable[[Db], Collection[str]]

    def find(self, db: Db, text: str) -> Iterator[str]:
        """Yield the codes in a text, even inside a longer word such as `start%3D<code>`."""
        runs = re.findall(f"{self.alphabet}{{{self.length},}}", text)
        hashes = self.hashes(db) if runs else ()
        if not hashes:
            return
        for run in runs:
            for start in range(len(run) - self.length + 1):
                if self.hashed(candidate := run[start : start + self.length]) in hashes:
                    yield candidate


_HEX = "[0-9a-fA-F]"
_KINDS = (
    _Kind(_HEX, INVITATION_LENGTH, hashed_as_typed, invitations.hashes),
    _Kind(_HEX, LINK_LENGTH, hashed_as_typed, link_codes.hashes),
    _Kind(_HEX, KEY_LENGTH, hashed_as_typed, keys.hashes),
    _Kind("[A-Za-z0-9_-]", ADMIN_LENGTH, hashed, admin_hashes),
)
# A token of the console's links has a shape of its own, so a spent one is hidden too.
_SIGN_IN_TOKEN = re.compile("sayso[0-9a-f]{32}")


def found_in(db: Db, text: str) -> set[str]:
    """Return the codes of ours that a text contains."""
    return {code for kind in _KINDS for code in kind.find(db, text)}.union(
        _SIGN_IN_TOKEN.findall(text)
    )


def login_addresses_in(text: str) -> list[str]:
    """Return the addresses in a text at which one of our OAuth logins has ended."""
    return [word for word in text.split() if LOGIN_STATE in word] if LOGIN_STATE in text else []


def hide_in_text(db: Db, text: str) -> str:
    """Replace every code of ours in a text with a placeholder."""
    for address in login_addresses_in(text):
        text = text.replace(address, HIDDEN)
    for code in found_in(db, text):
        text = text.replace(code, HIDDEN)
    return text


def hide_in_message(db: Db, said: Said, author: PersonId | None) -> Said:
    """Hide the codes in a message's text, quotations, links and file names.

    In its text, the passwords of the author's own connections are hidden too.
    """
    text = without_own_passwords(said.text, author) if author else said.text
    return dataclasses.replace(
        said,
        text=hide_in_text(db, text),
        passages=tuple(
            passage._replace(
                text=hide_in_text(db, passage.text), source=hide_in_text(db, passage.source)
            )
            for passage in said.passages
        ),
        attachments=tuple(
            one._replace(name=hide_in_text(db, one.name)) for one in said.attachments
        ),
    )


def hide_in_paste(db: Db, content: bytes) -> bytes:
    """Hide the codes in a file that is small enough to be a paste. No other byte changes."""
    if len(content) > LARGEST_PASTE:
        return content
    return hide_in_text(db, content.decode("latin-1")).encode("latin-1")
