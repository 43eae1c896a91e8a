"""Changes to the settings: what they would lead to, what stands in their way, and saving them."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource

from bot.settings import Settings, SettingsError, by_field, checked, environment, load, variable
from tools.i18n import _

# New values by their variables' names. An empty value unsets its variable.
Changes = Mapping[str, str]


class _Given(Settings):
    """Settings that are made of their arguments alone."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)


def preview(home: Path, changes: Changes) -> Settings:
    """Return the settings as they would be with these changes. Raises `SettingsError`.

    Neither a file nor the environment changes, so a running bot is not disturbed.
    """
    for name, value in changes.items():
        if "\0" in value:
            raise SettingsError(f"{name} has a character that no setting can have.")
    variables = _saved(home) | _real(home) | dict(changes)
    source = EnvSettingsSource(Settings)
    source.env_vars = {name.lower(): value for name, value in variables.items() if value}
    written = {key: value for key, value in _toml(home).items() if _name(key) not in changes}
    settings = checked(_Given, written | source() | {"home": home})
    settings.hide_secrets()
    return settings


def held_by_environment(home: Path, names: list[str]) -> list[str]:
    """Return those of these variables that the real environment sets, and so `.env` cannot."""
    real = _real(home)
    return [name for name in names if name in real]


def obstacles(home: Path, changes: Changes) -> list[str]:
    """Say which of these changes would not hold after a restart, and why."""
    real, in_toml = _real(home), {_name(key) for key, value in _toml(home).items() if value}
    found = []
    for name, value in changes.items():
        if real.get(name, value) != value:
            words = _(
                "{name} is set in the environment that Sayso was started with, which overrides "
                "what is saved. Change it there, or remove it there."
            )
            found.append(words.format(name=name))
        elif not value and name in in_toml:
            found.append(_("{name} is set in sayso.toml. Remove it there first.", name=name))
    return found


def why_read_only(home: Path) -> str:
    """Say why nothing can be saved, or return "" if it can."""
    file = (home / ".env").resolve()
    if all(os.access(path, os.W_OK) for path in (file, file.parent) if path.exists()):
        return ""
    return _("{file} is read-only, so Sayso cannot save any settings.", file=file)


def save(home: Path, changes: Changes) -> Changes:
    """Write the changed values to `.env`, and return the changes that would undo that."""
    before, real = _saved(home), _real(home)
    # A value that the environment supplies is not copied to the disk.
    new = {n: v for n, v in changes.items() if v not in (before.get(n, ""), real.get(n))}
    if new and (words := why_read_only(home)):
        raise SettingsError(words)
    try:
        if new:
            environment.write(home / ".env", new)
    except OSError as error:
        raise SettingsError(f"{home / '.env'} cannot be written: {error.strerror}") from None
    return {name: before.get(name, "") for name in new}


def load_afresh(home: Path) -> Settings:
    """Read the settings as a new start would, whatever `.env` held before."""
    environment.forget(home / ".env")
    return load()


def _name(key: str) -> str:
    return variable(key) if key in Settings.model_fields else key


def _real(home: Path) -> dict[str, str]:
    return {name.upper(): value for name, value in environment.real(home / ".env").items()}


def _saved(home: Path) -> dict[str, str]:
    try:
        return {name.upper(): value for name, value in environment.read(home / ".env").items()}
    except (OSError, ValueError) as error:
        raise SettingsError(f"{home / '.env'} cannot be read: {error}") from None


def _toml(home: Path) -> dict[str, Any]:
    try:
        return by_field(tomllib.loads(environment.text_of(home / "sayso.toml")))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{home / 'sayso.toml'} cannot be read: {error}") from None
