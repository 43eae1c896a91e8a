"""A fingerprint records what a yes depends on beside a call's arguments.

That is the tool's settings, such as its server, and for a plugin the schema of the arguments that
are given. If any of them changes while a request waits, the request is withdrawn.
"""

import hashlib
import json
from typing import Any
from urllib.parse import quote

from storage.calls import Call
from storage.ids import ConnectionId
from tools import Tool
from tools.interface import Arguments


def of(tool: Tool, arguments: Arguments, connection: ConnectionId | None) -> str:
    """The fingerprint as a list of named hashes, which give no secret away."""
    return " ".join(_terms(tool, arguments, connection))


def holds(call: Call, tool: Tool) -> bool:
    """Whether all that a stored call's fingerprint records is still the same."""
    stored = set(call.fingerprint.split())
    present = set(_terms(tool, call.arguments, call.connection_id))
    if any(term.startswith("tool=") for term in stored):
        return stored == present
    # Storage format 1 recorded only a mail's sender, or a plugin's whole schema. No migration can
    # add the other terms, since they come from the settings of that time.
    return stored <= {*present, _term("schema", [tool.plugin, tool.origin, tool.parameters])}


def _terms(tool: Tool, arguments: Arguments, connection: ConnectionId | None) -> list[str]:
    # A person's connection gets a new id when its servers or its address change.
    settings = tool.depends_on if connection is None else {"connection": str(connection)}
    terms: dict[str, Any] = {**settings, "tool": [tool.plugin, tool.origin]}
    if tool.plugin:  # A built-in tool's arguments keep their meaning, however they are described.
        schema = tool.parameters
        given = {name: schema.get("properties", {}).get(name) for name in arguments}
        missing = sorted(set(schema.get("required", ())) - set(arguments))
        terms["arguments"] = [given, missing, _definitions(schema, given)]
    return [_term(name, value) for name, value in terms.items()]


def _definitions(schema: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Those of the schema's definitions that the given arguments refer to."""
    known = {**schema.get("definitions", {}), **schema.get("$defs", {})}
    used: dict[str, Any] = {}
    text = json.dumps(given, ensure_ascii=False)
    while found := {name: known.pop(name) for name in list(known) if f'/{name}"' in text}:
        used, text = used | found, json.dumps(found, ensure_ascii=False)
    return used


def _term(name: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return f"{quote(name)}={hashlib.sha256(text.encode()).hexdigest()[:16]}"
