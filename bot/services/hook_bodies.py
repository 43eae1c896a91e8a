"""Turns the body of a hook's delivery into text that a person or a model can read."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from tools.support.redaction import scrub

LONGEST = 12_000  # Characters that are kept, and that the model reads.
FORM = "application/x-www-form-urlencoded"
# curl calls whatever it posts a form, so a body counts as one only if it looks like one.
FORM_FIELDS = re.compile(r"[^\s=&]+=[^\s&]*(&[^\s=&]+=[^\s&]*)*")
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
INDENT = "   "
DEEPEST_INDENT = 8


def readable(body: bytes, media_type: str, charset: str) -> str:
    """Return a body as text, with JSON and forms as lines, and with Sayso's secrets hidden.

    Raises `LookupError` if there is no such charset.
    """
    text = body.decode(charset, errors="replace").removeprefix("\ufeff").strip()
    if "\0" in text:
        return f"[{len(body)} bytes, not text]"
    if media_type == FORM and text[:1] not in "{[" and FORM_FIELDS.fullmatch(text):
        fields = parse_qsl(text, keep_blank_values=True, encoding=charset)
        if [name for name, _value in fields] == ["payload"]:  # GitHub and Slack wrap JSON so.
            text = _laid_out(fields[0][1])
        else:
            text = "\n".join(line for name, value in fields for line in _lines(f"{name}:", value))
    else:
        text = _laid_out(text)
    return cut(scrub(CONTROLS.sub("", text)), LONGEST)


def cut(text: str, longest: int) -> str:
    """Shorten a text, and mark the place. If possible, no word or number is left in part."""
    if len(text) <= longest:
        return text
    start = text[:longest]
    last_gap = max(start.rfind(" "), start.rfind("\n"))
    return f"{start[:last_gap] if last_gap > longest // 2 else start}\n[…]"


def _laid_out(text: str) -> str:
    """Lay JSON out as lines. Any other text stays as it is."""
    with contextlib.suppress(ValueError, RecursionError):
        # Numbers stay as they were written, so that 19.90 does not become 19.9.
        value = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
        return "\n".join(_lines("", value))
    return text


def _lines(label: str, value: Any, depth: int = 0) -> Iterator[str]:
    """Yield a line for each single value, indented under the label of what holds it."""
    indent = INDENT * min(depth, DEEPEST_INDENT)
    label = " ".join(label.split())
    if value and isinstance(value, dict | list):
        if label:
            yield indent + label
        items = value.items() if isinstance(value, dict) else enumerate(value, 1)
        for key, item in items:
            yield from _lines(f"{key}:", item, depth + bool(label))
        return
    lines = (value if isinstance(value, str) else json.dumps(value)).splitlines()
    if label and len(lines) > 1:  # The bars keep a text's own lines from passing for fields.
        yield indent + label
        yield from (f"{indent}{INDENT}│ {line}" for line in lines)
    elif label:
        yield indent + " ".join([label, *lines])
    else:
        yield from lines
