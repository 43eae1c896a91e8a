"""Finds destinations in a text or a call: addresses, URLs, account numbers and phone numbers."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator

from bot.chat import urls
from tools import Tool
from tools.interface import Arguments, leaves

_LOCAL = r"A-Za-z0-9À-ɏЀ-ӿ_.%+'!#$&*=^`{|}~-"
ADDRESS = re.compile(
    rf"(?<![{_LOCAL}])[{_LOCAL}]{{1,64}}@(?:[A-Za-z0-9À-ɏЀ-ӿ-]{{1,63}}\.){{1,10}}[A-Za-z0-9Ѐ-ӿ-]{{2,63}}"
)
URL = re.compile(r"(?:https?://|(?<![\w@.])www\.)[^\s<>\"，。]+", re.IGNORECASE)
IBAN = re.compile(r"\b[A-Z]{2}\d\d(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: \d{1,3})?)\b")
PHONE = re.compile(r"(?<![\w:+])\+\d(?:[ -]?\d){7,14}\b")
DATE = re.compile(r"\b(?:\d{4}-\d\d-\d\d|\d\d-\d\d-\d{4})(?:[T ]\d\d:[\d:.]+)?")
LONGEST_ENTRY = 80  # A longer value in a directory is prose, which anybody may have written.
MOST_ENTRIES = 2000
LONGEST_KEY = 600  # Characters. PostgreSQL cannot index much longer text.


def key(value: str) -> str:
    """One spelling for a destination, however it was written."""
    value = value.strip()
    if "@" in value and "/" not in value:
        local, _at, domain = value.casefold().rpartition("@")
        with contextlib.suppress(UnicodeError):
            domain = domain.encode("idna").decode()
        return f"{local}@{domain}"[:LONGEST_KEY]
    if URL.match(value) or urls.TAPPABLE.fullmatch(value):
        return (urls.key(value) or value)[:LONGEST_KEY]
    if IBAN.fullmatch(value) or PHONE.fullmatch(value):
        return re.sub("[ -]", "", value).casefold()
    return " ".join(value.casefold().split())[:LONGEST_KEY]


def within(text: str) -> Iterator[str]:
    """The e-mail addresses, URLs, account numbers and phone numbers in a text."""
    yield from map(urls.trimmed, URL.findall(text))
    text = URL.sub(" ", text)
    if "@" in text:
        yield from (address.lstrip("'`*{|=") for address in ADDRESS.findall(text))
    yield from IBAN.findall(text)
    yield from PHONE.findall(text)


def keys_in(text: str) -> set[str]:
    return {
        *map(key, within(text)),
        *(k[:LONGEST_KEY] for k in urls.keys_in(text) if "@" not in k),
    }


def of_call(tool: Tool, arguments: Arguments) -> dict[str, bool]:
    """Each destination, and whether the call goes there or its text only mentions it."""
    values = [str(v) for v in leaves(arguments) if v not in (None, "") and not isinstance(v, bool)]
    targets = tool.destinations_of(arguments)
    if tool.destructive and not targets:
        short = [value for value in values if len(value) <= LONGEST_ENTRY]
        # A date does not say what is destroyed, so it is a target only if nothing else is.
        targets = [value for value in short if not DATE.fullmatch(value)] or short
    found = {key(target): (target, True) for target in targets}
    for value in values:
        for mention in within(value):
            found.setdefault(key(mention), (mention, mention == value.strip()))
    return dict(found.values())


def place_in(text: str, value: str) -> tuple[int, int] | None:
    """Where a text holds the whole value. joakim@example.org does not hold kim@example.org."""
    wanted = key(value)
    if any(pattern.fullmatch(value) for pattern in (ADDRESS, IBAN, PHONE)) or "://" in value:
        clue = max(
            re.findall(r"[A-Za-z0-9]+", re.sub(r"xn--.*|%.*", "", wanted)), key=len, default=""
        )
        lowered = text.lower()
        if clue.lower() not in lowered.replace(" ", "") or wanted not in keys_in(text):
            return None
        start = next(
            (at for part in (value, wanted, clue) if (at := lowered.find(part.lower())) >= 0), 0
        )
        return start, start + len(value)
    whole = rf"(?<![A-Za-z0-9_@.]){re.escape(value)}(?![A-Za-z0-9_@]|\.[A-Za-z0-9])"
    if value.isdecimal():  # 11 is not in 2024-11-15, 11:30 or 11,000.
        whole = rf"(?<!\d[-:/,]){whole}(?![-:/,]\d)"
    return found.span() if (found := re.search(whole, text, re.IGNORECASE)) else None


def entries_of(result: str, arguments: Arguments) -> set[str]:
    """The keys of the values that a directory's result lists, except echoes of the arguments."""
    try:
        cells = [str(value) for value in leaves(json.loads(result))]
    except (ValueError, RecursionError):
        cells = re.split(r"[\n,;|\t]|: |=", result)
    asked = "\n".join(map(str, leaves(arguments))).casefold()
    respelt = keys_in(asked)
    entries = (cell.strip(" -*'\"[]{}()") for cell in cells if len(cell) <= LONGEST_ENTRY)
    bare = (re.sub(r"^[^<>@]*<(.*)>$", r"\1", entry) for entry in entries)
    first = itertools.islice(filter(None, bare), MOST_ENTRIES)
    return {key(entry) for entry in first if entry.casefold() not in asked} - respelt
