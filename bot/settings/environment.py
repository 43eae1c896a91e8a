"""Reads `.env`, and finds variables that seem meant for Sayso but would be ignored."""

import difflib
import io
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from dotenv.parser import parse_stream

NAME = r"[A-Za-z_][\w.-]*"
# This finds another setting inside a value, which means that a quote was left open.
SWALLOWED = re.compile(r"\n\s*(?:export )?[A-Z][A-Z0-9]*_[A-Z0-9_]+\s*=")


def text_of(file: Path) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file, or return "" if it does not exist."""
    content = file.read_bytes() if file.exists() else b""
    return content.decode(json.detect_encoding(content))


def read(file: Path) -> dict[str, str]:
    """Parse a `.env` file.

    Raises `ValueError` for any line that would be lost. The message never quotes a value.
    """
    values = {}
    for key, value, original, error in parse_stream(io.StringIO(text_of(file), newline=None)):
        blank = original.string[: -len(original.string.lstrip())]
        line = original.line + blank.count("\n")
        if error or (key and (value is None or not re.fullmatch(NAME, key, re.ASCII))):
            raise ValueError(f"line {line} is not NAME=value, or has a quote that is not closed")
        if key and SWALLOWED.search(original.string.strip()):
            raise ValueError(f"line {line} has a quote that is not closed before the next setting")
        if key and value:
            values[key] = value
    return values


def unknown(known: Collection[str]) -> Iterator[str]:
    """Yield a warning for each variable that looks like a setting but is not one."""
    for name in sorted({name.upper() for name in os.environ} - {*known}):
        if name.startswith("SAYSO_") or difflib.get_close_matches(name, known, 1, 0.9):
            yield f"{name} is not a setting, and is ignored.{suggestion(name, known)}"


def other_model_servers() -> list[str]:
    """List variables such as OPENAI_API_BASE that point to a server other than OpenAI."""
    return [
        name
        for name, value in os.environ.items()
        if re.fullmatch(r"(SAYSO)?OPENAI(?!.*PROXY).*", re.sub("[_.-]", "", name.upper()))
        and re.match(r"https?://(?!api\.openai\.com)", value.strip())
    ]


def suggestion(name: str, known: Collection[str]) -> str:
    """Return " Did you mean …?" with the closest known name, or "" if none is close."""
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
