"""The entries of `mcp.json` and `apis.json`."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AliasChoices, Field
from pydantic.alias_generators import to_camel

from tools.plugins.plugin import Broken
from tools.support import redaction

E = TypeVar("E", bound="Entry")
Json = dict[str, Any]
Globs = Annotated[list[str], pydantic.BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]

MCP, OPENAPI = "MCP", "OpenAPI"
FILES = {MCP: ("mcp.json", "mcpServers"), OPENAPI: ("apis.json", "apis")}
VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?}")
OWN_VARIABLES = re.compile(r"OPENAI_API_KEY|SAYSO_\w+_(URL|KEY|TOKEN)")


def _either(*names: str, default: Any) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


def _matches(names: Sequence[str], globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names for glob in globs)


class _Switch(pydantic.BaseModel):
    enabled: bool = True
    disabled: bool | None = False


class Entry(_Switch, alias_generator=to_camel, extra="allow", coerce_numbers_to_str=True):
    """What every entry may say. Keys meant for other programs are ignored, and reported."""

    headers: dict[str, str] = {}
    include_tools: list[str] = _either("includeTools", "allowedTools", "operations", default=["*"])
    exclude_tools: list[str] = _either("excludeTools", "disabledTools", default=[])
    destinations: dict[str, list[str]] = {}
    inside: bool = False
    directory: Globs = []
    destructive: Globs = []
    timeout_seconds: pydantic.PositiveFloat = 60

    def wants(self, *names: str) -> bool:
        """Whether the entry includes a tool that goes by any of these names."""
        return _matches(names, self.include_tools) and not _matches(names, self.exclude_tools)

    def options(self, name: str, *aliases: str, destructive: bool) -> Json:
        """The `Options` for one tool. `destructive` is what the plugin itself says of it."""
        named = {"destinations": self.destinations[name]} if name in self.destinations else {}
        return named | {
            "timeout": self.timeout_seconds,
            "inside": self.inside,
            "directory": _matches([name, *aliases], self.directory),
            "destructive": destructive or _matches([name, *aliases], self.destructive),
        }

    def remarks(self) -> list[str]:
        """What the operator should be told about the entry."""
        ignored = set(self.model_extra or ()) - {"description"}
        return [f"Ignored keys: {', '.join(sorted(ignored))}."] if ignored else []


class McpEntry(Entry):
    """One server in `mcp.json`."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "~"  # Not Sayso's home, where a server that looks for a .env would find ours.
    url: str = _either("url", "serverUrl", "httpUrl", default="")
    type: str = _either("type", "transport", default="")
    trust_read_only: bool = False


class ApiEntry(Entry):
    """One service in `apis.json`."""

    spec: str
    base_url: str = ""
    token: str = ""


def read(home: Path, kind: str) -> Json:
    """The file as it stands, with its entries under the usual key."""
    name, key = FILES[kind]
    try:
        content = (home / name).read_bytes() if (home / name).exists() else b""
        whole = json.loads(content) if content.strip() else {}
        if key not in whole and "servers" in whole:
            whole[key] = whole.pop("servers")
        if whole and key not in whole:
            raise ValueError(f'its entries must stand under "{key}"')
        whole[key] = dict(whole.get(key, {}))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise Broken(f"{name} cannot be read: {error}") from None
    return dict(whole)


def enabled(home: Path, kind: str) -> Iterator[tuple[str, Any]]:
    """The name and content of each entry that is not switched off."""
    for name, entry in read(home, kind)[FILES[kind][1]].items():
        try:
            switch = _Switch.model_validate(entry)
        except pydantic.ValidationError:
            switch = _Switch()  # `parse` then refuses the entry, and says why.
        if switch.enabled and not switch.disabled:
            yield name, entry


def save(home: Path, kind: str, name: str, entry: Json | None) -> None:
    """Add an entry, or with None remove it. The file is replaced whole or not at all."""
    file, key = FILES[kind]
    whole = read(home, kind)
    whole[key] = {n: e for n, e in (whole[key] | {name: entry}).items() if e is not None}
    draft = home / f"{file}.new"
    draft.write_text(json.dumps(whole, ensure_ascii=False, indent=2) + "\n", "utf-8")
    draft.replace(home / file)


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
    if isinstance(value, dict):
        return {name: _expanded(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_expanded(inner) for inner in value]
    if isinstance(value, str):
        value = VARIABLE.sub(_variable, value)
        redaction.guard_named(key, value.rpartition(" ")[2])  # After "Bearer".
    return value


def _variable(found: re.Match[str]) -> str:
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
