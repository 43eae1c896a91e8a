"""The settings that decide where a plugin's calls go. Changing one invalidates an earlier yes.

Credentials are left out, so that a waiting request stays valid when a token is replaced.
"""

import json
import re
from typing import Any

from tools.plugins import entries

# The pattern is narrow on purpose: a PROJECT_KEY or a TOKEN_URL may say where a call goes.
CREDENTIAL = re.compile(
    r"(?i)[\w-]*(token|secret|passw(or)?d|(api|access|secret|private)[_-]?key|authorization)"
)
URL_PASSWORD = re.compile(r"(://[^/?#:@\s]*):[^/?#\s]*@")
ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)=[^&;#\s]*")


def of_server(written: Any) -> dict[str, str]:
    """Return the settings that identify an MCP server."""
    entry = entries.parse(entries.McpEntry, _unexpanded(written))
    if not entry.command:
        return {"url": plain(entry.url), "headers": _named(entry.headers)}
    arguments = [
        "" if flag.startswith("-") and CREDENTIAL.fullmatch(flag) else plain(argument)
        for flag, argument in zip(["", *entry.args], entry.args, strict=False)
    ]
    command = json.dumps([entry.command, *arguments])
    return {"command": command, "cwd": entry.cwd, "env": _named(entry.env)}


def of_service(written: Any) -> dict[str, str]:
    """Return the settings that identify an OpenAPI service."""
    return {"headers": _named(entries.parse(entries.ApiEntry, _unexpanded(written)).headers)}


def plain(text: str) -> str:
    """Remove a URL's password, and the value from assignments such as `token=...`."""
    return ASSIGNMENT.sub(_name_if_credential, URL_PASSWORD.sub(r"\1@", text))


def _named(values: dict[str, str]) -> str:
    kept = {name: plain(value) for name, value in values.items() if not CREDENTIAL.fullmatch(name)}
    return json.dumps(kept, sort_keys=True)


def _unexpanded(written: Any) -> Any:
    """Replace each ${VARIABLE} that holds a credential with its bare name."""
    if isinstance(written, dict):
        return {key: _unexpanded(value) for key, value in written.items()}
    if isinstance(written, list):
        return [_unexpanded(value) for value in written]
    return (
        entries.VARIABLE.sub(_name_if_credential, written) if isinstance(written, str) else written
    )


def _name_if_credential(found: re.Match[str]) -> str:
    return found[1] if CREDENTIAL.fullmatch(found[1]) else found[0]
