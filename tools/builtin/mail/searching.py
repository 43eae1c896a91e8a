"""Searching the open folder, so that a term is never a command and no answer is huge."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from imapclient import IMAPClient
from imapclient.imapclient import _literal

from tools.builtin.mail import bodies
from tools.documents.mail import Mail

FIRST_WINDOW, WIDEST_WINDOW = 250, 8000  # How many mails one SEARCH command covers.
MOST_SIFTED = 200  # How many mails are searched here when the server cannot do it.
SIFTED_BYTES = 65_536
SEEN_PARTS = ("SUBJECT", "FROM", "TO", "CC", "BODY")


class CharsetRefused(Exception):
    """The server searches only for ASCII, as Exchange does."""


def term(text: str) -> bytes:
    """Any text as one search term."""
    literal: bytes = _literal(_spaced(text).encode(errors="replace"))
    return literal


def criteria(text: str = "", sender: str = "") -> list[Any]:
    """For mail that has each word of `text` where a person would see it, and `sender` in its From.

    TEXT alone would find "quote" in every mail, in the header that says quoted-printable. It is the
    only way to find the start of an attachment's name.
    """
    found: list[Any] = ["FROM", term(sender)] if _spaced(sender) else []
    for word in _spaced(text).split():
        found += ["TEXT", term(word)]  # This lets the server drop most mails at one look.
        found += [key for part in SEEN_PARTS for key in ("OR", part, term(word))]
        found += ["TEXT", term(f'name="{word}')]
    return found


def in_any_header(headers: Sequence[str], values: Sequence[str]) -> list[Any]:
    """For mail that has one of the values in one of the headers."""
    tests = [("HEADER", header, term(value)) for value in values for header in headers]
    return [*(word for test in tests[:-1] for word in ("OR", *test)), *tests[-1]]


def search(client: IMAPClient, keys: Sequence[Any]) -> list[int]:
    """The UIDs that one SEARCH finds. `keys` must be flat. May raise `CharsetRefused`."""
    wide = any(isinstance(key, bytes) and not key.isascii() for key in keys)
    try:
        return sorted(client.search(list(keys) or ["ALL"], "UTF-8" if wide else None))
    except IMAPClient.Error as error:
        if wide and "charset" in str(error).lower():
            raise CharsetRefused from error
        raise


def newest(client: IMAPClient, total: int, keys: Sequence[Any], most: int) -> list[int]:
    """The last UIDs that match, newest first. The folder holds `total` mails."""
    found: dict[int, None] = {}
    for window in _windows(total):
        found |= dict.fromkeys(reversed(search(client, [window, *keys])))
        if len(found) >= most:
            break
    return list(itertools.islice(found, most))


def sift(client: IMAPClient, uids: Sequence[int], text: str, sender: str) -> list[int]:
    """Those that `criteria` would find, judged here by the beginning of each."""
    words, kept = _spaced(text).casefold().split(), []
    for start in range(0, len(uids), 25):
        fetched = client.fetch(uids[start : start + 25], [f"BODY.PEEK[]<0.{SIFTED_BYTES}>"])
        mails = [Mail(body_in(data)) for data in fetched.values()]
        for uid, mail, body in zip(fetched, mails, bodies.read(mails), strict=True):
            whole = f"{mail.sender} {mail.people('To')} {mail.subject} {body.text}".casefold()
            if _spaced(sender).casefold() in mail.sender.casefold() and all(
                word in whole for word in words
            ):
                kept.append(uid)
    return kept


def body_in(data: dict[bytes, Any]) -> bytes:
    """The section that a FETCH brought. Servers spell its name in different ways."""
    return next((value or b"" for key, value in data.items() if key.startswith(b"BODY[")), b"")


def _windows(total: int) -> Iterator[str]:
    """Ranges of positions in a folder, from its end backwards."""
    last, width = total, FIRST_WINDOW
    while last > 0:
        yield f"{max(1, last - width + 1)}:{last}"
        last, width = last - width, min(4 * width, WIDEST_WINDOW)


def _spaced(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
