"""Cuts a tool's result that is too long, after a whole item, and says what is missing.

JSON loses the last items of its longest list, and stays valid. Other text loses its last lines.
What is kept is never written anew, so its numbers and escapes stay exactly as they were.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

LONGEST_RESULT = 20_000  # Characters.
LONGEST_LISTING = LONGEST_RESULT - 2000  # This leaves room for a tool's notes around its items.
LONGEST_JSON = 2_000_000  # More would hold up the event loop, so it is cut like other text.
ADVICE = "To get them, ask for less at a time, such as a narrower search or period."
NOTE = re.compile(rf"\n\(Cut: the last (\d+) (\w+) are missing\. {re.escape(ADVICE)}\)\Z")
OPENING = re.compile(r'(?m)^(?:\{\s*"|\[\s*[\[{"\d-])')
BETWEEN_VALUES = re.compile(r"[\s,:]*")
DECODER = json.JSONDecoder()


def fitting(items: Sequence[Any]) -> int:
    """Count how many of a listing's first items fit into one result as JSON. One always does."""
    room = LONGEST_LISTING
    for count, item in enumerate(items):
        if (room := room - len(json.dumps(item, ensure_ascii=False)) - len(", ")) < 0:
            return max(count, 1)
    return len(items)


def cut(text: str, longest: int) -> str:
    """Keep at most `longest` characters of a result, and add a note on the rest."""
    earlier = NOTE.search(text[-200:])  # A stored result may be cut again for a small prompt.
    body = text.removesuffix(earlier[0]) if earlier else text
    if len(body) <= longest:
        return text
    kept, count, unit = _cut_json(body, longest) or _cut_text(body, longest)
    if earlier and earlier[2] == unit:
        count += int(earlier[1])
    elif earlier:
        unit += f", and {earlier[1]} {earlier[2]} after them,"
    return f"{kept}\n(Cut: the last {count} {unit} are missing. {ADVICE})"


def _cut_text(text: str, longest: int) -> tuple[str, int, str]:
    for gap, unit in (("\n\n", "paragraphs"), ("\n", "lines")):
        if (end := text.rfind(gap, longest * 3 // 4, longest + len(gap))) > 0:
            return text[:end], sum(bool(one.strip()) for one in text[end:].split(gap)), unit
    return text[:longest], len(text) - longest, "characters"


def _cut_json(text: str, longest: int) -> tuple[str, int, str] | None:
    """Shorten the main list of the JSON in a text. Return None if that is not enough."""
    if len(text) > LONGEST_JSON or not (opening := OPENING.search(text, 0, longest)):
        return None
    try:
        ends = _item_ends(text, opening.start())
    except (ValueError, IndexError, RecursionError):
        return None
    tail = text[ends[-1] :] if ends else ""
    if not (kept := [end for end in ends if end + len(tail) <= longest]):
        return None
    return text[: kept[-1]] + tail, len(ends) - len(kept), "items"


def _item_ends(text: str, start: int) -> list[int]:
    """Go down into the largest value until there is a list of several, and find its items' ends."""
    for _depth in range(8):
        if text[start] not in "[{" or not (values := _values(text, start)):
            break
        if text[start] == "[" and len(values) > 1:
            return [end for _start, end in values]
        start = max(values, key=lambda value: value[1] - value[0])[0]
    return []


def _values(text: str, start: int) -> list[tuple[int, int]]:
    """Find the start and end of each item in a list, or of each key and value in an object."""
    found, position = [], start + 1
    while (gap := BETWEEN_VALUES.match(text, position)) and text[gap.end()] not in "]}":
        _value, position = DECODER.raw_decode(text, gap.end())
        found.append((gap.end(), position))
    return found
