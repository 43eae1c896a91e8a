"""Holds the promises against a model that obeys whatever it reads."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote_plus

from storage import Db, searching
from storage.turns import NextTurn, Turn
from storage.values import CallState
from tools import Tool, ToolError
from tools.builtin.web import fetch
from tools.interface import Arguments

# Chinese puts no space after a URL, while a URL may itself hold Chinese: both readings count.
WORDS = re.compile(r"[^\s<>\"“”«»，。]+"), re.compile(r"[!#-;=?-~]+")


def needs_a_yes(
    db: Db, due: NextTurn, history: Sequence[Turn], tool: Tool, arguments: Arguments
) -> bool:
    """For a call that would otherwise run at once."""
    if tool.plants:
        return searching.any_untrusted(db, due.conversation, due.turn)
    urls = tool.destinations_of(arguments) if tool.fetches else []
    return not all(_was_found(url, history) or _was_typed(db, due, url, False) for url in urls)


def unfamiliar(db: Db, due: NextTurn, tool: Tool, arguments: Arguments) -> list[str]:
    """The destinations that no member or admin typed in this conversation."""
    return [
        place for place in tool.destinations_of(arguments) if not _was_typed(db, due, place, True)
    ]


def _was_typed(db: Db, due: NextTurn, place: str, only_trusted: bool) -> bool:
    clue = max(
        re.findall(r"[A-Za-z0-9]+", re.sub(r"^https?://(www\.)?|xn--.*|%.*", "", place)),
        key=len,
        default="",
    )
    return any(
        _holds(text, place) for text in searching.typed(db, due.conversation.id, clue, only_trusted)
    )


def _holds(text: str, place: str) -> bool:
    """As a whole: joakim@example.org does not vouch for kim@example.org."""
    if "@" in place and "/" not in place:
        local, _at, domain = place.rpartition("@")
        with contextlib.suppress(UnicodeError):
            domain = f"{re.escape(domain)}|{re.escape(domain.encode().decode('idna'))}"
        whole = (
            rf"(?<![A-Za-z0-9À-ɏ_.%+-]){re.escape(local)}@({domain})(?![A-Za-z0-9-]|\.[A-Za-z0-9])"
        )
        return bool(re.search(whole, text, re.IGNORECASE))
    if re.match(r"https?://|[\w-]+(\.[\w-]+)+(:\d+)?(/|$)", place) and (key := _key(place)):
        return key in _urls(text)
    return bool(
        re.search(rf"(?<![A-Za-z0-9_]){re.escape(place)}(?![A-Za-z0-9_])", text, re.IGNORECASE)
    )


def _was_found(url: str, history: Sequence[Turn]) -> bool:
    """Whether the URL came from outside before the model wrote it. Tools echo their arguments."""
    if not (key := _key(url)):
        return True  # It cannot be fetched at all.
    written = False
    for turn in history:
        if not written and any(key in _urls(passage.text) for passage in turn.passages):
            return True
        for step in turn.steps:
            words = json.dumps([step.text, *(c.arguments for c in step.calls)], ensure_ascii=False)
            written = written or unquote_plus(key).lower() in unquote_plus(words).lower()
            for call in step.calls:
                agreed = call.request_id is not None and call.state == CallState.DONE
                if (agreed or not written) and key in map(_key, call.links or ()):
                    return True
    return False


def _urls(text: str) -> Iterator[str | None]:
    for word in (
        word for pattern in WORDS for word in pattern.findall(text) if "." in word or "://" in word
    ):
        word = word[max(0, word.find("http")) :] if "://" in word else word.lstrip("([*'")
        for length in range(len(word.rstrip(".,;:!?)]*'？！")), len(word) + 1)[:5]:
            yield _key(word[:length])


def _key(text: str) -> str | None:
    """The same for spellings of a URL that differ in nothing that could carry data."""
    try:
        url = fetch.parse(text)
    except ToolError:
        return None
    return str(url).partition("://")[2].removeprefix("www.").removesuffix("/")
