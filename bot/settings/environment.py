"""Reads and writes `.env`, and finds variables that seem meant for Sayso but would be ignored."""

import difflib
import io
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from tools.support import redaction

NAME = r"[A-Za-z_][\w.-]*"
# This finds another setting inside a value, which means that a quote was left open.
SWALLOWED = re.compile(r"\n\s*(?:export )?[A-Z][A-Z0-9]*_[A-Z0-9_]+\s*=")
# This finds what stands before a setting's name, and the comment after its value.
AROUND = re.compile(
    r"(\s*(?:export\s+)?)[^=]*=[ \t]*"
    r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.*?)"""
    r"([ \t]+#[^\n]*)?\s*",
    re.DOTALL,
)

# The variables that each file has added to this process's environment. The rest is the real one.
_exported: dict[Path, dict[str, str]] = {}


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


def write(file: Path, values: Mapping[str, str]) -> None:
    """Set these variables in one step, and remove those whose value is empty.

    All other lines and all comments stay. The file ends up private, and in UTF-8.
    """
    lines, written = [], set()
    for key, _value, original, _error in parse_stream(io.StringIO(text_of(file), newline=None)):
        name = (key or "").upper()
        if name not in values:
            lines.append(original.string.removesuffix("\n") + "\n")
            continue
        around = AROUND.fullmatch(original.string)
        before, comment = around.groups("") if around else ("", "")
        if values[name]:
            lines.append(f"{before}{name}={_quoted(values[name])}{comment}\n")
            written.add(name)
        elif comment:
            lines.append(f"{comment.strip()}\n")
    lines += [
        f"{n}={_quoted(value)}\n" for n, value in values.items() if value and n not in written
    ]
    target = file.resolve()  # If it is a link, it stays one.
    with tempfile.TemporaryDirectory(prefix=".env-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        with draft.open("w", encoding="utf-8") as stream:
            stream.writelines(lines)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)


def _quoted(value: str) -> str:
    """Quote a value so that it stays on one line, and is read back as it is."""
    value = value.replace("\\", "\\\\")
    if "\n" in value or "\r" in value:
        return '"' + value.replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'
    return "'" + value.replace("'", "\\'") + "'"


def export(file: Path, variables: Mapping[str, str]) -> None:
    """Add a file's variables to the environment, where proxies and plugins look.

    Those that are there already win.
    """
    for name, value in variables.items():
        if not os.environ.get(name):
            os.environ[name] = _exported.setdefault(file, {})[name] = value
        redaction.guard_named(name, os.environ[name])


def real(file: Path) -> dict[str, str]:
    """Return the environment's variables, without those that came from this file."""
    added = _exported.get(file, {})
    return {name: value for name, value in os.environ.items() if value and added.get(name) != value}


def forget(file: Path) -> None:
    """Take a file's variables out of the environment, so that it can be read afresh."""
    for name, value in _exported.pop(file, {}).items():
        if os.environ.get(name) == value:
            del os.environ[name]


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
