"""The settings that decide where a plugin's calls go. A yes is given for these.

Credentials are left out, so that a waiting request stays valid when a token is replaced.
"""

import json
import re
from typing import Any

from tools.plugins import entries

# Narrow on purpose. A PROJECT_KEY or a TOKEN_URL may well say where a call goes.
CREDENTIAL = re.compile(
    r"(?i)[\w-]*(token|secret|passw(or)?d|(api|access|secret|private)[_-]?key|authorization)"
)
URL_PASSWORD = re.compile(r"(://[^/?#:@\s]*):[^/?#\s]*@")
ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)=[^&;#\s]*")


def of_server(written: Any) -> dict[str, str]:
    """The settings that identify an MCP server."""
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
    """The settings of an OpenAPI entry that identify its service."""
    return {"headers": _named(entries.parse(entries.ApiEntry, _unexpanded(written)).headers)}


def plain(text: str) -> str:
    """Without a URL's password, or the value in `token=...`."""
    return ASSIGNMENT.sub(_name_if_credential, URL_PASSWORD.sub(r"\1@", text))


def _named(values: dict[str, str]) -> str:
    kept = {name: plain(value) for name, value in values.items() if not CREDENTIAL.fullmatch(name)}
    return json.dumps(kept, sort_keys=True)


def _unexpanded(written: Any) -> Any:
    """The entry, with the name of each variable that holds a credential in place of its value."""
    if isinstance(written, dict):
        return {key: _unexpanded(value) for key, value in written.items()}
    if isinstance(written, list):
        return [_unexpanded(value) for value in written]
    return (
        entries.VARIABLE.sub(_name_if_credential, written) if isinstance(written, str) else written
    )


def _name_if_credential(found: re.Match[str]) -> str:
    return found[1] if CREDENTIAL.fullmatch(found[1]) else found[0]
