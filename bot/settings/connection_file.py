"""Reads one person's connection from a file that is written like `.env`."""

import contextlib
import difflib
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
from yarl import URL

from bot.settings import Settings, SettingsError, environment, kinds, variable
from tools.connections.addresses import bare_address
from tools.connections.graph import setting as graph_setting

MAIL_FROM = "SAYSO_MAIL_FROM"
KINDS: dict[str, Any] = {
    "SAYSO_IMAP_URL": kinds.ImapUrl,
    "SAYSO_SMTP_URL": kinds.SmtpUrl,
    "SAYSO_CALDAV_URL": kinds.DavUrl,
    "SAYSO_CARDDAV_URL": kinds.DavUrl,
    graph_setting.GRAPH: kinds.GraphUrl,
    MAIL_FROM: kinds.Sender,
}


class ConnectionFile(NamedTuple):
    settings: dict[str, str]
    warnings: list[str]  # About names that look like a misspelt setting of a connection.


def read(file: Path, address: str = "") -> ConnectionFile:
    """Raises `SettingsError`, which never quotes a value. The environment is not consulted.

    `address` stands in for SAYSO_MAIL_FROM if the file lacks it.
    """
    if not file.exists():
        raise SettingsError(f"{file} does not exist.")
    try:
        written = {name.upper(): value.strip() for name, value in environment.read(file).items()}
    except (OSError, ValueError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from None
    warnings = _misspelt(written)
    if address:
        written.setdefault(MAIL_FROM, address)
    settings = {name: _checked(file, name, written[name]) for name in KINDS if written.get(name)}
    try:
        graph_setting.check_alone(settings)
    except ValueError as error:
        raise SettingsError(f"{file}: {error}.") from None
    urls = {name: URL(value) for name, value in settings.items() if name != MAIL_FROM}
    if not urls:
        wanted = ", ".join(name for name in KINDS if name not in (MAIL_FROM, graph_setting.GRAPH))
        raise SettingsError(" ".join([f"{file} sets none of {wanted}.", *warnings]))
    for name, url in urls.items():
        if url.user and not url.password:
            raise SettingsError(
                f"{file}: {name} has a user and no password. "
                "To log in with OAuth, run the command without --env-file."
            )
    if MAIL_FROM not in settings and "SAYSO_SMTP_URL" in settings:
        fault = f"{file}: {MAIL_FROM} must be set together with SAYSO_SMTP_URL."
        raise SettingsError(" ".join([fault, *warnings]))
    for url in urls.values():
        with contextlib.suppress(ValueError):  # A user's name is often their address.
            settings.setdefault(MAIL_FROM, bare_address(url.user or ""))
    return ConnectionFile(settings, warnings)


def _checked(file: Path, name: str, value: str) -> str:
    try:
        return str(pydantic.TypeAdapter(KINDS[name]).validate_python(value))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
        raise SettingsError(f"{file}: {name}: {fault}.") from None


def _misspelt(written: dict[str, str]) -> list[str]:
    unknown = sorted(written.keys() - set(map(variable, Settings.model_fields)))
    return [
        f"{name} is not a setting, and is ignored. Did you mean {meant}?"
        for name in unknown
        for meant in difflib.get_close_matches(
            f"SAYSO_{name.removeprefix('SAYSO_')}", KINDS, 1, 0.8
        )
    ]
