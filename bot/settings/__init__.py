"""Settings: from the environment, then `.env`, then `sayso.toml`."""

import dataclasses
import logging
import os
import re
import tomllib
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
import pydantic
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict
from yarl import URL

from bot.agent.instructions import PERSONA
from bot.approval.hook_entries import Hook, Hooks
from bot.approval.rules import Rule
from bot.settings import environment
from bot.settings import kinds as kinds
from bot.settings.kinds import Count, Key, Lower, Number, WebUrl, without
from storage import people
from storage.ids import External
from storage.values import Role
from tools.builtin.catalogue import ToolSettings
from tools.connections.graph import setting as graph_setting
from tools.support import redaction

log = logging.getLogger(__name__)

TELEGRAM_URL = "https://api.telegram.org"
OPENAI_URL = "https://api.openai.com/v1"
CONSOLE_ADDRESS = "127.0.0.1:8765"
OPENAI_MODEL = "gpt-6-luna"

NO_SECRET = SecretStr("")
# Each platform's settings must be set together. One platform is enough.
TOGETHER = {
    "telegram": ("telegram_bot_token",),
    "matrix": ("matrix_homeserver", "matrix_user", "matrix_password"),
    "slack": ("slack_bot_token", "slack_app_token"),
    "discord": ("discord_bot_token",),
}
A_PLATFORM = "TELEGRAM_BOT_TOKEN (or MATRIX_HOMESERVER, SLACK_BOT_TOKEN or DISCORD_BOT_TOKEN)"

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class SettingsError(Exception):
    """A setting is wrong. The message names it, and is shown without a traceback."""


def _unprefixed(name: str, default: Any) -> Any:
    """Declare a setting whose variable has no SAYSO_ prefix, since other programs use it too."""
    return Field(default, validation_alias=name)


def _address_or_off(value: str) -> str:
    return value if value == "off" else kinds.host_and_port(value)


def _origin(value: str) -> str:
    """Spell an address as a browser does in `Origin`."""
    url = URL(value)
    if url.path != "/" or url.user:
        raise ValueError("must have no path and no login, as in https://sayso.example.org")
    return str(url.origin())


class Settings(BaseSettings):
    """Every setting. docs/settings.md describes them, and `load` reads them."""

    model_config = SettingsConfigDict(
        env_prefix="SAYSO_", env_ignore_empty=True, str_strip_whitespace=True, extra="forbid"
    )

    home: Path

    telegram_bot_token: kinds.Token = _unprefixed("telegram_bot_token", NO_SECRET)
    telegram_api_url: Annotated[WebUrl, without("/bot")] = _unprefixed(
        "telegram_api_url", TELEGRAM_URL
    )
    matrix_homeserver: WebUrl | None = _unprefixed("matrix_homeserver", None)
    matrix_user: str = _unprefixed("matrix_user", "")
    matrix_password: SecretStr = _unprefixed("matrix_password", NO_SECRET)
    slack_bot_token: Key = _unprefixed("slack_bot_token", NO_SECRET)
    slack_app_token: Key = _unprefixed("slack_app_token", NO_SECRET)
    slack_api_url: WebUrl = _unprefixed("slack_api_url", "https://slack.com/api")
    discord_bot_token: Key = _unprefixed("discord_bot_token", NO_SECRET)
    discord_api_url: WebUrl = _unprefixed("discord_api_url", "https://discord.com/api/v10")
    send_limits: bool = True

    openai_api_key: Key = _unprefixed("openai_api_key", NO_SECRET)
    openai_base_url: WebUrl = _unprefixed("openai_base_url", OPENAI_URL)
    openai_model: str = _unprefixed("openai_model", "")
    model_api: Annotated[Literal["responses", "chat", "functions", "messages"] | None, Lower] = None
    system_prompt: str = PERSONA
    temperature: Annotated[Number, Field(ge=0, le=2)] | None = None
    max_output_tokens: Count | None = None
    reasoning_effort: Annotated[Effort | None, Lower] = None
    history_tokens: Count = 24_000
    models: kinds.Names = []
    fallback_model: str = ""
    fallback_url: WebUrl | None = None
    fallback_key: Key = NO_SECRET
    transcribe_model: str = ""
    transcribe_url: Annotated[WebUrl, without("/audio/transcriptions")] | None = None
    transcribe_key: Key = NO_SECRET
    daily_tokens: Count = 3_000_000
    daily_total_tokens: Count = 50_000_000

    admins: kinds.People = []
    members: kinds.People = []
    groups: kinds.Groups = []
    rules: list[Rule] = []
    hooks: Hooks = []
    messages_per_minute: Count = 60
    request_hours: Annotated[Number, Field(gt=0)] = 24
    timezone: kinds.Zone | None = None

    smtp_url: kinds.SmtpUrl | None = None
    mail_from: kinds.Sender | None = None
    imap_url: kinds.ImapUrl | None = None
    caldav_url: kinds.DavUrl | None = None
    carddav_url: kinds.DavUrl | None = None
    graph_url: kinds.GraphUrl | None = None
    weather_url: WebUrl | None = None
    weather_key: Key = NO_SECRET
    searxng_url: Annotated[WebUrl, without("/search")] | None = None
    brave_key: Key = NO_SECRET
    fetch_allow: kinds.Hosts = []
    connect_allow: kinds.Hosts = []
    google_client_id: str = ""
    google_client_secret: Key = NO_SECRET
    microsoft_client_id: str = ""
    oauth_returns: bool = False
    sql_url: kinds.DatabaseUrl | None = None
    sql_write: bool = False

    database_url: kinds.StoreUrl | None = None
    worker_jobs: Count = 100
    retention_days: Annotated[Number, Field(gt=0)] | None = None
    webhook_url: kinds.ExactUrl | None = None
    listen: kinds.HostAndPort | None = None
    console: Annotated[str, Lower, pydantic.AfterValidator(_address_or_off)] | None = None
    console_url: Annotated[WebUrl, pydantic.AfterValidator(_origin)] | None = None
    secret_key: kinds.SecretKey = NO_SECRET
    metrics_token: Key = NO_SECRET
    log_format: Annotated[Literal["text", "json"], Lower] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lower] = "info"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # The second is what `load` read from sayso.toml.

    @pydantic.model_validator(mode="after")
    def _complete(self) -> "Settings":
        """Check the settings that belong together, and fill in defaults that depend on others."""
        graph_setting.check_alone({variable(name): value for name, value in self})
        if self.graph_url and not self.mail_from:
            self.mail_from = graph_setting.mailbox_of(URL(self.graph_url))
        if self.smtp_url and not self.mail_from:
            raise ValueError("SAYSO_MAIL_FROM must be set together with SAYSO_SMTP_URL")
        for names in TOGETHER.values():
            if 0 < sum(bool(getattr(self, name)) for name in names) < len(names):
                raise ValueError(f"{', '.join(names).upper()} must be set together")
        if self.webhook_url or self.metrics_token:
            self.listen = self.listen or "127.0.0.1:8080"
        self.model_api = self.model_api or usual_api(self.openai_base_url)
        self.openai_model = self.openai_model or (OPENAI_MODEL if self.is_openai else "")
        self.transcribe_model = self.transcribe_model or (
            "gpt-transcribe"
            if is_openai(self.transcribe_url or self.openai_base_url)
            else "whisper-1"
        )
        return self

    @property
    def is_openai(self) -> bool:
        return is_openai(self.openai_base_url)

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys([self.openai_model, *self.models]))

    @property
    def listed_roles(self) -> dict[External, Role]:
        """The role of each account that is listed as a member or an admin."""
        return dict.fromkeys(self.members, Role.MEMBER) | dict.fromkeys(self.admins, Role.ADMIN)

    @property
    def store_url(self) -> str:
        return self.database_url or f"sqlite:///{self.home / 'sayso.db'}"

    @property
    def has_platform(self) -> bool:
        return any(getattr(self, names[0]) for names in TOGETHER.values())

    @property
    def lacks_model(self) -> bool:
        return bool(self.missing(needs_platform=False))

    @property
    def wants_console(self) -> bool:
        """Whether SAYSO_CONSOLE names an address. Sayso then runs even if it has nothing else."""
        return self.console not in (None, "off")

    @property
    def console_address(self) -> str:
        """Where `sayso run` serves the console. It is empty if the console is off."""
        return "" if self.console == "off" else self.console or CONSOLE_ADDRESS

    @property
    def console_origin(self) -> str:
        """The address at which people open the console, with no slash at its end."""
        if self.console_url:
            return self.console_url
        url = URL(f"http://{self.console_address or CONSOLE_ADDRESS}")
        loopback = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(str(url.host))
        return str(url.with_host(loopback) if loopback else url)

    def missing(self, needs_platform: bool) -> list[str]:
        """Return the names of the required settings that are not set."""
        absent = {
            A_PLATFORM: needs_platform and not self.has_platform and not self.wants_console,
            "OPENAI_API_KEY": self.is_openai and not self.openai_api_key,
            "OPENAI_MODEL": not self.openai_model,
        }
        return [name for name, is_absent in absent.items() if is_absent]

    def for_tools(self) -> ToolSettings:
        """Return the settings that the built-in tools need, with secrets as plain strings."""
        values = {one.name: getattr(self, one.name) for one in dataclasses.fields(ToolSettings)}
        values |= {k: v.get_secret_value() for k, v in values.items() if isinstance(v, SecretStr)}
        return ToolSettings(**values)

    def hide_secrets(self) -> None:
        """Register every secret setting, and the password in any URL, for redaction."""
        values = [value for _name, value in self]
        redaction.guard(*(v.get_secret_value() for v in values if isinstance(v, SecretStr)))
        redaction.guard(self.telegram_bot_token.get_secret_value().partition(":")[2])
        urls = [
            value for value in values if isinstance(value, str) and re.match(r"[\w+]+://", value)
        ]
        for url in [*urls, *urllib.request.getproxies().values()]:
            if found := re.match(r"(?:[\w+]+://)?[^:/]*:(.+)@", url):
                redaction.guard(found[1], urllib.parse.unquote(found[1]))


def is_openai(url: str) -> bool:
    return str(URL(url).host).endswith("api.openai.com")


def usual_api(url: str) -> Literal["responses", "chat", "messages"]:
    """Choose the default API for a model server.

    Azure serves Responses under /openai/v1, but not at a deployment's own address.
    """
    address = URL(url)
    if address.host == "api.anthropic.com":
        return "messages"
    azure = re.search(r"\.azure\.(com|us|cn)$", str(address.host)) and "/openai/v1" in address.path
    return "responses" if is_openai(url) or azure else "chat"


def load() -> Settings:
    """Read and check the settings, creating the home folder if needed. Raises `SettingsError`."""
    home = Path(os.environ.get("SAYSO_HOME") or platformdirs.user_data_dir("sayso", False))
    os.environ["SAYSO_HOME"] = str(home := home.expanduser().absolute())
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(f"SAYSO_HOME cannot be used: {error}") from None
    file = home / ".env"
    try:
        environment.export(file, environment.read(file))
        file = home / "sayso.toml"
        written = tomllib.loads(environment.text_of(file))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from None
    settings = _from_toml(written)
    _check_environment(settings)
    settings.hide_secrets()
    people.use_default_zone(settings.timezone or "")
    return settings


def load_rules_and_hooks(home: Path) -> tuple[list[Rule], list[Hook]]:
    """Read these again for a reload, and export the variables for them that are new in `.env`."""
    file = home / ".env"
    own = set(map(variable, Settings.model_fields))
    try:
        others = {n: v for n, v in environment.read(file).items() if n.upper() not in own}
        environment.export(file, others)
        file = home / "sayso.toml"
        written = _from_toml(tomllib.loads(environment.text_of(file)))
    except (OSError, ValueError) as error:
        raise SettingsError(f"{file} cannot be read: {error}") from None
    return written.rules, written.hooks


def _from_toml(written: dict[str, Any]) -> Settings:
    return checked(Settings, by_field(written))


def by_field(written: dict[str, Any]) -> dict[str, Any]:
    """Rename the keys of `sayso.toml` to the fields of `Settings`."""
    return {key.lower().removeprefix("sayso_"): value for key, value in written.items()}


def checked(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """Build the settings, or raise a `SettingsError` that explains each wrong value."""
    try:
        return kind(**values)
    except pydantic.ValidationError as error:
        raise SettingsError("\n".join(map(_explained, error.errors()))) from None


def variable(field: str) -> str:
    """Return the name of the environment variable for a field of `Settings`."""
    return str(Settings.model_fields[field].validation_alias or f"SAYSO_{field}").upper()


def _explained(fault: Any) -> str:
    """Describe a validation error without quoting a setting's value, which may be a secret."""
    message = str(fault["msg"]).removeprefix("Value error, ")
    if not fault["loc"]:
        return f"{message}."
    name = str(fault["loc"][0])
    if name not in Settings.model_fields:
        meant = environment.suggestion(name, Settings.model_fields)
        return f"sayso.toml has an unknown key, {name}.{meant}"
    if name == "rules" and len(fault["loc"]) > 1:
        place = fault["loc"][1] + 1
        key = "".join(map(str, fault["loc"][2:3]))
        if fault["type"] == "extra_forbidden":
            message = f"unknown key {key}.{environment.suggestion(key, [*Rule.model_fields])}"
        elif key:
            given = "" if fault["type"] == "missing" else f" = {fault['input']!r}"
            message = f"{key}{given}: {message}."
        return f"sayso.toml, rule {place}: {message}"
    if name == "hooks":
        return _explained_hook(fault, message)
    if name == "groups":
        message = (
            "takes groups' ids, separated by commas: Telegram's, which begin with a minus sign, "
            "or matrix:!room, slack:C123 or discord:123"
        )
    if name in ("admins", "members"):
        message = (
            "takes people's ids, separated by commas: Telegram's numeric ones, or "
            "matrix:@ana:example.org, slack:U123 or discord:123. /whoami shows yours"
        )
    return f"{variable(name)}: {message.rstrip('.')}."


def _explained_hook(fault: Any, message: str) -> str:
    if len(fault["loc"]) == 1:
        is_no_list = fault["type"] == "list_type"
        return f"sayso.toml: {'begin each hook with [[hooks]]' if is_no_list else message}."
    key = "".join(map(str, fault["loc"][2:3]))
    if fault["type"] == "extra_forbidden":
        message = f"unknown key {key}.{environment.suggestion(key, [*Hook.model_fields])}"
    elif key:
        message = f"{key} is missing." if fault["type"] == "missing" else f"{key}: {message}."
    return f"sayso.toml, hook {fault['loc'][1] + 1}: {message}"


def unknown_variables() -> list[str]:
    """Return a warning for each variable that looks like a setting but is not one."""
    return list(environment.unknown(list(map(variable, Settings.model_fields))))


def _check_environment(settings: Settings) -> None:
    """Refuse a misnamed model server or a malformed proxy, and warn of unknown variables."""
    if "openai_base_url" not in settings.model_fields_set:
        for name in environment.other_model_servers():
            raise SettingsError(
                f"{name} is not a setting, so chats would go to OpenAI. Set OPENAI_BASE_URL to "
                f"that address, or to {OPENAI_URL} if OpenAI is meant."
            )
    for scheme, proxy in urllib.request.getproxies().items():
        if scheme in ("http", "https", "all") and not re.fullmatch(
            r"((https?|socks|socks4a?|socks5h?)://)?(.+@)?[^\s/:]*(\[.+])?(:\d{1,5})?/?", proxy
        ):
            raise SettingsError(
                f"{scheme.upper()}_PROXY must look like http://host:port or socks5://host:port."
            )
    for words in unknown_variables():
        log.warning(words)
