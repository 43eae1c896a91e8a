"""Searches the open folder, so that no term can become a command and no answer is huge."""

import datetime
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from imapclient import IMAPClient

# The library has no public way to send a term as a literal, and its quoting misses some
# characters. Without this, a search for "(urgent)" or "{3}" fails. `constraints.txt` pins it.
from imapclient.imapclient import _literal

from tools.connections.mailbox import Query, SearchUnsupported

FIRST_WINDOW, WIDEST_WINDOW = 250, 8000  # How many mails one SEARCH command covers.
VISIBLE_PARTS = ("SUBJECT", "FROM", "TO", "CC", "BODY")
DAY = 86400


def term(text: str) -> bytes:
    """Make one search term of any text."""
    literal: bytes = _literal(_one_line(text).encode(errors="replace"))
    return literal


def keys_for(query: Query) -> list[Any]:
    """Make the search keys for a query. They also find mail from up to a day before `since`."""
    keys: list[Any] = ["UNDELETED", *arrived_since(query.since), *with_words(query.text)]
    if query.unread:
        keys.append("UNSEEN")
    if _one_line(query.sender):
        keys += ["FROM", term(query.sender)]
    return keys


def arrived_since(moment: float) -> list[Any]:
    """Make keys that begin a day early, since the server compares dates in a zone of its own."""
    if moment <= DAY:
        return []
    return ["SINCE", datetime.datetime.fromtimestamp(moment - DAY, datetime.UTC).date()]


def with_words(text: str) -> list[Any]:
    """Make keys for mail that has each word of `text` where a person would see it.

    TEXT alone would find "quote" in every mail, in the header that says quoted-printable. But
    only TEXT can find the start of an attachment's name.
    """
    keys: list[Any] = []
    for word in _one_line(text).split():
        keys += ["TEXT", term(word)]  # This lets the server rule out most mails in one pass.
        keys += [key for part in VISIBLE_PARTS for key in ("OR", part, term(word))]
        keys += ["TEXT", term(f'name="{word}')]
    return keys


def in_any_header(headers: Sequence[str], values: Sequence[str]) -> list[Any]:
    """Make keys for mail that has one of the values in one of the headers."""
    tests = [("HEADER", header, term(value)) for value in values for header in headers]
    return [*(word for test in tests[:-1] for word in ("OR", *test)), *tests[-1]]


def uids(client: IMAPClient, keys: Sequence[Any]) -> list[int]:
    """Run one SEARCH, and return its UIDs in rising order. `keys` must not be nested."""
    needs_utf8 = any(isinstance(key, bytes) and not key.isascii() for key in keys)
    try:
        return sorted(client.search(list(keys) or ["ALL"], "UTF-8" if needs_utf8 else None))
    except IMAPClient.Error as error:
        if needs_utf8 and "charset" in str(error).lower():  # Exchange searches only for ASCII.
            raise SearchUnsupported("This server cannot search for such letters.") from None
        raise


def newest(client: IMAPClient, total: int, keys: Sequence[Any], most: int) -> list[int]:
    """Return the last UIDs that match, newest first. The folder holds `total` mails."""
    found: dict[int, None] = {}
    for window in _windows(total):
        found |= dict.fromkeys(reversed(uids(client, [window, *keys])))
        if len(found) >= most:
            break
    return list(itertools.islice(found, most))


def _windows(total: int) -> Iterator[str]:
    """Yield ever wider ranges of positions in a folder, from its end backwards."""
    last = total
    width = FIRST_WINDOW
    while last > 0:
        yield f"{max(1, last - width + 1)}:{last}"
        last -= width
        width = min(4 * width, WIDEST_WINDOW)


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
