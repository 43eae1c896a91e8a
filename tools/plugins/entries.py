"""Reads, validates and writes the entries of `mcp.json` and `apis.json`."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, TypeVar

import jsonc
import pydantic
from pydantic import AliasChoices, Field
from pydantic.alias_generators import to_camel

from tools.plugins.plugin import Broken
from tools.support import redaction

E = TypeVar("E", bound="Entry")
Json = dict[str, Any]
Globs = Annotated[list[str], pydantic.BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]

MCP = "MCP"
OPENAPI = "OpenAPI"
FILES = {MCP: ("mcp.json", "mcpServers"), OPENAPI: ("apis.json", "apis")}
VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?}")
OWN_VARIABLES = re.compile(r"OPENAI_API_KEY|SAYSO_\w+_(URL|KEY|TOKEN)")


def _aliased(*names: str, default: Any) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


def _matches(names: Sequence[str], globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names for glob in globs)


class _Switch(pydantic.BaseModel):
    enabled: bool = True
    disabled: bool | None = False


class Entry(_Switch, alias_generator=to_camel, extra="allow", coerce_numbers_to_str=True):
    """The keys common to both files. Keys meant for other programs are ignored, and reported."""

    headers: dict[str, str] = {}
    include_tools: list[str] = _aliased("includeTools", "allowedTools", "operations", default=["*"])
    exclude_tools: list[str] = _aliased("excludeTools", "disabledTools", default=[])
    destinations: dict[str, list[str]] = {}
    inside: bool = False
    directory: Globs = []
    destructive: Globs = []
    timeout_seconds: pydantic.PositiveFloat = 60

    def wants(self, *names: str) -> bool:
        """Whether the entry includes a tool that goes by any of these names."""
        return _matches(names, self.include_tools) and not _matches(names, self.exclude_tools)

    def options(self, name: str, *aliases: str, read_only: bool, destructive: bool) -> Json:
        """Return the `Options` for one tool, combining this entry with the service's own claims.

        A tool that is said to be both read-only and destructive counts as destructive, so it asks.
        """
        named = {"destinations": self.destinations[name]} if name in self.destinations else {}
        destructive = destructive or _matches([name, *aliases], self.destructive)
        return named | {
            "timeout": self.timeout_seconds,
            "inside": self.inside,
            "directory": _matches([name, *aliases], self.directory),
            "destructive": destructive,
            "read_only": read_only and not destructive,
        }

    def remarks(self) -> list[str]:
        """Return warnings about the entry, for the operator."""
        ignored = set(self.model_extra or ()) - {"description"}
        return [f"Ignored keys: {', '.join(sorted(ignored))}."] if ignored else []


class McpEntry(Entry):
    """One server in `mcp.json`."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "~"  # The default is not Sayso's home, where a server might load our .env.
    url: str = _aliased("url", "serverUrl", "httpUrl", default="")
    type: str = _aliased("type", "transport", default="")
    trust_read_only: bool = False


class ApiEntry(Entry):
    """One service in `apis.json`."""

    spec: str
    base_url: str = ""
    token: str = ""


def read(home: Path, kind: str) -> Json:
    """Return the file's JSON, with its entries under the standard key. Raises `Broken`.

    Comments and trailing commas are allowed, since vendors' own snippets have them.
    """
    name, key = FILES[kind]
    try:
        content = (home / name).read_bytes() if (home / name).exists() else b""
        text = content.decode(json.detect_encoding(content))
        whole = jsonc.loads(text) if text.strip() else {}
        if key not in whole and "servers" in whole:
            whole[key] = whole.pop("servers")
        if whole and key not in whole:
            raise ValueError(f'its entries must stand under "{key}"')
        whole[key] = dict(whole.get(key, {}))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise Broken(f"{name} cannot be read: {error}") from None
    return dict(whole)


def enabled(home: Path, kind: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and content of each entry that is not switched off."""
    for name, entry in read(home, kind)[FILES[kind][1]].items():
        try:
            switch = _Switch.model_validate(entry)
        except pydantic.ValidationError:
            switch = _Switch()  # `parse` then refuses the entry, and says why.
        if switch.enabled and not switch.disabled:
            yield name, entry


def save(home: Path, kind: str, name: str, entry: Json | None) -> Path | None:
    """Add an entry, or with None remove it. The file is replaced whole or not at all.

    Comments do not survive that, so a file that may have some is copied first. Return the copy.
    """
    file, key = FILES[kind]
    whole = read(home, kind)
    whole[key] = {n: e for n, e in (whole[key] | {name: entry}).items() if e is not None}
    draft = home / f"{file}.new"
    draft.write_text(json.dumps(whole, ensure_ascii=False, indent=2) + "\n", "utf-8")
    copy = None
    if _may_have_comments(home / file):
        copy = shutil.copy(home / file, home / f"{file}.bak")
    draft.replace(home / file)
    return Path(copy) if copy else None


def _may_have_comments(path: Path) -> bool:
    """Whether a file exists, and is more than plain JSON."""
    content = path.read_bytes() if path.exists() else b""
    try:
        json.loads(content)
    except ValueError:
        return bool(content.strip())
    return False


def parse(kind: type[E], written: Any) -> E:
    """Fill in an entry's variables and validate it. Raises `Broken`."""
    try:
        return kind.model_validate(_expanded(written))
    except pydantic.ValidationError as error:
        faults = (
            f"{'.'.join(map(str, f['loc'])) or 'The entry'}: {f['msg']}." for f in error.errors()
        )
        raise Broken(" ".join(faults)) from None


def _expanded(value: Any, key: str = "") -> Any:
    """Substitute each ${VARIABLE}, and register any secrets for redaction."""
    if isinstance(value, dict):
        return {name: _expanded(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_expanded(inner) for inner in value]
    if isinstance(value, str):
        value = VARIABLE.sub(_variable, value)
        # The last word is the secret, as in "Bearer abc".
        redaction.guard_named(key, value.rpartition(" ")[2])
    return value


def _variable(found: re.Match[str]) -> str:
    """Return a variable's value. Sayso's own secrets are never given to a plugin."""
    name, default = found.groups()
    # A platform's token is Sayso's own only if Sayso uses it. Otherwise a plugin may need it.
    is_own_token = name.endswith(("_TOKEN", "MATRIX_PASSWORD")) and redaction.is_own_secret(
        os.environ.get(name, "").strip()
    )
    if is_own_token or OWN_VARIABLES.fullmatch(name):
        raise Broken(f"{name} is Sayso's own secret. Give the plugin a variable of its own.")
    if (value := os.environ.get(name) or default) is None:
        raise Broken(f"The variable {name} is not set. Put it in .env.")
    redaction.guard_named(name, value)
    return value
