"""Searches the open folder, so that no term can become a command and no answer is huge."""

import datetime
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tools.connections.imap.client import Client, search_term
from tools.connections.imap.session import OpenFolder, Session
from tools.connections.mailbox import Query, SearchUnsupported

FIRST_WINDOW, WIDEST_WINDOW = 250, 8000  # How many mails one SEARCH command covers.
GMAIL_WINDOW = 80_000  # Gmail has an index. So many UIDs still fit in the library's longest line.
MOST_UNREADABLE = 5  # If a search fails at more mails, the fault is not in the mails.
VISIBLE_PARTS = ("SUBJECT", "FROM", "TO", "CC", "BODY")
GMAIL = "X-GM-EXT-1"  # The capability of Gmail's own search keys.
DAY = 86400


class SearchRefused(SearchUnsupported):
    """The server has answered a search for words with an error."""


def term(text: str) -> bytes:
    """Make one search term of any text."""
    return search_term(one_line(text).encode(errors="replace"))


def keys_for(client: Client, query: Query) -> list[Any]:
    """Make the search keys for a query. They also find mail from just outside its period."""
    keys: list[Any] = ["UNDELETED", *arrived_since(query.since), *with_words(client, query.text)]
    if query.unread:
        keys.append("UNSEEN")
    if one_line(query.sender):
        keys += ["FROM", term(query.sender)]
    if one_line(query.to):
        keys += any_of([("TO", term(query.to)), ("CC", term(query.to))])
    for word in one_line(query.subject).split():
        keys += ["SUBJECT", term(word)]
    if query.before:
        day = datetime.datetime.fromtimestamp(max(query.before, 0) + 2 * DAY, datetime.UTC)
        keys += ["BEFORE", day.date()]
    return keys


def arrived_since(moment: float) -> list[Any]:
    """Make keys that begin a day early, since the server compares dates in a zone of its own."""
    if moment <= DAY:
        return []
    return ["SINCE", datetime.datetime.fromtimestamp(moment - DAY, datetime.UTC).date()]


def with_words(client: Client, text: str) -> list[Any]:
    """Make keys for mail that has each word of `text` where a person would see it.

    TEXT alone would find "quote" in every mail, in the header that says quoted-printable. But
    only TEXT can find the start of an attachment's name.
    """
    words = one_line(text).split()
    # In quotes a word is no operator to Gmail, but nothing can escape a quote.
    if words and client.has_capability(GMAIL) and '"' not in text:
        return ["X-GM-RAW", term(" ".join(f'"{word}"' for word in words))]
    keys: list[Any] = []
    for word in words:
        keys += ["TEXT", term(word)]  # This lets the server rule out most mails in one pass.
        keys += [key for part in VISIBLE_PARTS for key in ("OR", part, term(word))]
        keys += ["TEXT", term(f'name="{word}')]
    return keys


def in_any_header(headers: Sequence[str], values: Sequence[str]) -> list[Any]:
    """Make keys for mail that has one of the values in one of the headers."""
    return any_of([("HEADER", header, term(value)) for value in values for header in headers])


def any_of(tests: Sequence[Sequence[Any]]) -> list[Any]:
    return [*(word for test in tests[:-1] for word in ("OR", *test)), *tests[-1]]


def uids(client: Client, keys: Sequence[Any]) -> list[int]:
    """Run one SEARCH, and return its UIDs in rising order. `keys` must not be nested."""
    terms = [key for key in keys if isinstance(key, bytes)]
    needs_utf8 = not all(term.isascii() for term in terms)
    try:
        return sorted(client.search(list(keys) or ["ALL"], "UTF-8" if needs_utf8 else None))
    except Client.Error as error:
        client.forget_partial_answer()
        if needs_utf8 and "charset" in str(error).lower():  # Exchange searches only for ASCII.
            raise SearchUnsupported("This server cannot search for such letters.") from None
        if terms and not isinstance(error, Client.AbortError):
            raise SearchRefused("This server refused the search.") from None
        raise


def newest(client: Client, total: int, keys: Sequence[Any], most: int) -> list[int]:
    """Return the last UIDs that match, newest first. The folder holds `total` mails."""
    return _first((uids(client, [_span(w), *keys]) for w in _windows(client, total)), most)


def newest_readable(
    session: Session, folder: OpenFolder, keys: Sequence[Any], most: int
) -> list[int]:
    """Like `newest`, but pass over mails that make the search fail, and note them in `session`."""
    failed: list[int] = []

    def within(window: range) -> list[int]:
        try:
            return uids(session.client, [_span(window), *keys])
        except SearchRefused:
            if len(window) > 1:
                half = len(window) // 2
                return within(window[:half]) + within(window[half:])
            failed.extend(uids(session.client, [_span(window)]))
            if len(failed) > MOST_UNREADABLE or len(failed) == folder.total:
                raise
            return []

    found = _first(map(within, _windows(session.client, folder.total)), most)
    session.unreadable.update(map(folder.id_of, failed))
    return found


def _first(batches: Iterator[list[int]], most: int) -> list[int]:
    found: dict[int, None] = {}
    for batch in batches:
        found |= dict.fromkeys(reversed(batch))
        if len(found) >= most:
            break
    return list(itertools.islice(found, most))


def _windows(client: Client, total: int) -> Iterator[range]:
    """Yield ever wider ranges of positions in a folder, from its end backwards."""
    last = total
    width = FIRST_WINDOW
    while last > 0:
        yield range(max(1, last - width + 1), last + 1)
        last -= width
        width = GMAIL_WINDOW if client.has_capability(GMAIL) else min(4 * width, WIDEST_WINDOW)


def _span(window: range) -> str:
    return f"{window[0]}:{window[-1]}"


def one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
