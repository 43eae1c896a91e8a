"""`sayso connect`: finds an address's servers, logs in, tries each service, and saves."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import dotenv
import pydantic
from rich.prompt import Confirm, Prompt
from rich.text import Text
from yarl import URL

from bot.cli import connect_microsoft
from bot.cli.questions import ask, console, save, unset, visit
from bot.runtime import service_checks
from bot.runtime.service_checks import TITLES
from bot.settings import Settings, SettingsError, kinds
from tools import ToolError
from tools.connections import consent, providers
from tools.connections.addresses import bare_address
from tools.connections.discovery import discover, provider_of
from tools.connections.graph import account
from tools.connections.login import Login
from tools.connections.oauth import Client, Grant, Issued, TokenFile, TrialTokens
from tools.connections.providers import OAuth, Provider, Servers, Service
from tools.support import redaction
from tools.support.http import Http

T = TypeVar("T")

TRY_SECONDS = 60
USUAL_ADVICE = "If the account has two-step login, make an app password in its security settings."
# Each service has a default scheme and a setting type, for servers that the operator types.
TYPED: dict[Service, tuple[str, Any]] = {
    Service.IMAP: ("imaps", kinds.ImapUrl),
    Service.SMTP: ("smtps", kinds.SmtpUrl),
    Service.CALDAV: ("https", kinds.DavUrl),
    Service.CARDDAV: ("https", kinds.DavUrl),
}


@dataclass
class Verified:
    """The services that accepted the login. Nothing here has been saved yet."""

    urls: dict[Service, URL] = field(default_factory=dict)
    grants: dict[str, Grant] = field(default_factory=dict)  # By the provider's name.


def connect(settings: Settings, address: str = "") -> None:
    """Set up a connection by asking the operator. Raises `SettingsError` if nothing was saved."""
    _save(settings, *interview(address))


def interview(address: str) -> tuple[str, Verified]:
    """Ask for an address and its logins, and try them. Raises `SettingsError` if none works."""
    address = _valid_address(address) if address else _ask_address()
    with console.status("Looking for the servers"):
        found = _run(lambda http: discover(address, http))
        provider = _run(lambda http: provider_of(address))
    if choice := connect_microsoft.choose(provider, found, address, _ask_address):
        return address, _log_in_to_graph(choice)
    found = _with_login_name(found, address)
    verified = Verified()
    for provider, servers in _by_provider(_confirm_servers(found, address)):
        while not _log_in(provider, servers, address, verified):
            if not Confirm.ask("Try again?", default=False):
                break
    if not verified.urls:
        raise SettingsError("No service works, so nothing was saved.")
    return address, verified


def try_logins(logins: list[Login]) -> Servers:
    """Test each login, print the outcome, and return the URLs of those that work."""
    return _run(lambda http: _try(logins, http))


def _valid_address(address: str) -> str:
    try:
        return bare_address(address)
    except ValueError as error:
        raise SettingsError(f"That is no mail address. {error}") from None


def _with_login_name(servers: Servers, address: str) -> Servers:
    """Ask for the account's address at its provider, if that refuses one in another domain."""
    provider = providers.of_server(servers[Service.IMAP]) if Service.IMAP in servers else None
    domain = address.rpartition("@")[2].lower()
    if not provider or provider.accepts_alias or domain in provider.domains:
        return servers
    console.print(f"To log in, {provider.name} wants the address that it gave you, not {address}.")
    return provider.servers_for(_ask_address(f"Your @{provider.domains[0]} address"))


def _ask_address(question: str = "Mail address") -> str:
    while True:
        try:
            return _valid_address(ask(question))
        except SettingsError as error:
            console.print(str(error), style="red")


def _confirm_servers(servers: Servers, address: str) -> Servers:
    """Let the operator confirm or correct the servers before any password is sent.

    Discovery relies on DNS, which can be forged.
    """
    if not servers:
        console.print("No servers were found. Your provider's help pages name them.")
        servers = _ask_servers(servers, address)
    while servers:
        for service, url in servers.items():
            console.print(f"  {TITLES[service]:9} {url.with_user(None)}  as {url.user!r}")
        if Confirm.ask("Log in to these servers?"):
            break
        servers = _ask_servers(servers, address)
    return servers


def _ask_servers(found: Servers, address: str) -> Servers:
    console.print("Type each server as a host or a URL, or - for none.")
    usual = {service: _ask_server(service, found.get(service), address) for service in TYPED}
    servers = {service: url for service, url in usual.items() if url}
    user = Prompt.ask("User name", default=address).strip() if servers else ""
    return {service: url.with_user(url.user or user) for service, url in servers.items()}


def _ask_server(service: Service, found: URL | None, address: str) -> URL | None:
    scheme, kind = TYPED[service]
    while True:
        shown = str(found.with_user(None)) if found else "-"
        typed = Prompt.ask(f"{TITLES[service]} ({service.name})", default=shown).strip()
        if typed == "-":
            return None
        if found and typed == shown:  # Keep a discovered user name that differs from the address.
            return found.with_user(None) if found.user == address else found
        if "://" not in typed:  # Ports 143 and 587 begin unencrypted and upgrade with STARTTLS.
            typed = f"{scheme[:-1] if typed.endswith((':143', ':587')) else scheme}://{typed}"
        try:
            return URL(pydantic.TypeAdapter(kind).validate_python(typed)).with_password(None)
        except pydantic.ValidationError as error:
            console.print(f"It {error.errors()[0]['msg'].removeprefix('Value error, ')}.")


def _by_provider(servers: Servers) -> list[tuple[Provider | None, Servers]]:
    """Group servers by provider, so that one's password or token never goes to another."""
    groups: dict[str, tuple[Provider | None, Servers]] = {}
    for service, url in servers.items():
        provider = providers.of_server(url)
        groups.setdefault(provider.name if provider else "", (provider, {}))[1][service] = url
    return list(groups.values())


def _log_in(provider: Provider | None, servers: Servers, address: str, verified: Verified) -> bool:
    """Log in to one provider's servers and add the successes to `verified`.

    Return whether all of them succeeded.
    """
    oauth = provider.oauth if provider else None
    by_password = {s: url for s, url in servers.items() if not oauth or s not in oauth.only_way_to}
    if provider and oauth and (not by_password or _prefers_oauth(provider)):
        try:
            grant = _authorise(oauth, address)
        except ToolError as error:
            console.print(f"That did not work. {redaction.redact(str(error))}", style="red")
            return False
        servers = {service: url.with_user(address) for service, url in servers.items()}
        good, grant = _run(lambda http: _try_grant(grant, servers, http))
        if good:
            verified.grants[provider.name] = grant
    else:
        # A retry covers only the services that failed, which may have a different password.
        servers = {s: url for s, url in by_password.items() if s not in verified.urls}
        if not servers:
            return True
        console.print(provider.advice if provider else USUAL_ADVICE)
        hosts = ", ".join(dict.fromkeys(str(url.raw_host) for url in servers.values()))
        password = ask(f"Password for {hosts} (hidden)", password=True)
        redaction.guard(password)
        logins = [Login(service, url.with_password(password)) for service, url in servers.items()]
        good = try_logins(logins)
    verified.urls |= good
    return len(good) == len(servers)


def _log_in_to_graph(choice: connect_microsoft.Choice) -> Verified:
    console.print(account.ADVICE)
    while True:
        try:
            grant = _run(partial(connect_microsoft.authorise, choice, ask("Client id")))
        except ToolError as error:
            console.print(f"That did not work. {redaction.redact(str(error))}", style="red")
        else:
            good, grant = _run(partial(_try_grant, grant, {Service.GRAPH: choice.url}))
            if good:
                return Verified(good, {"Graph": grant})
        if not Confirm.ask("Try again?", default=False):
            raise SettingsError("The login does not work, so nothing was saved.")


def _prefers_oauth(provider: Provider) -> bool:
    console.print(
        f"How will you log in to {provider.name}?\n"
        "  1  An app password: quick, and for mail only\n"
        "  2  OAuth: for the calendar and contacts too, with a client that you register"
    )
    return Prompt.ask("Choose", choices=["1", "2"], default="1") == "2"


def _authorise(oauth: OAuth, address: str) -> Grant:
    """Ask for an OAuth client, and have the operator grant it access."""
    console.print(oauth.advice)
    client = Client(token_url=oauth.token_url, id=ask("Client id"))
    if oauth.has_secret:
        client.secret = ask("Client secret (hidden)", password=True)
        redaction.guard(client.secret)

    def agree(http: Http) -> Awaitable[Issued]:
        if oauth.by_device_code:
            return consent.by_device_code(oauth, client, http, connect_microsoft.show_code)
        return consent.in_browser(oauth, client, address, http, visit)

    return Grant(user=address, hosts=_hosts_sharing(oauth), client=client, issued=_run(agree))


def _hosts_sharing(oauth: OAuth) -> list[str]:
    """List the hosts that may be sent this OAuth service's tokens."""
    sharing = (provider for provider in providers.PROVIDERS if provider.oauth is oauth)
    return sorted({str(URL(url).host) for provider in sharing for url in provider.servers.values()})


async def _try_grant(grant: Grant, servers: Servers, http: Http) -> tuple[Servers, Grant]:
    """Test new tokens before they are saved, so that a failure replaces no working login."""
    tokens = TrialTokens(grant, http)
    good = await _try([Login(service, url, tokens) for service, url in servers.items()], http)
    return good, await tokens.load()


async def _try(logins: list[Login], http: Http) -> dict[Service, URL]:
    """Test each login, print the outcome, and return the URLs of those that work."""
    good = {}
    for login in logins:
        service = Service(login.setting)
        try:
            said = await asyncio.wait_for(service_checks.check(login, http), TRY_SECONDS)
        except (ToolError, TimeoutError) as error:
            said = redaction.redact(str(error)) or "It did not answer in time."
            console.print(f"✗ {TITLES[service]}: {said}", style="red")
        else:
            console.print(f"✓ {TITLES[service]}: {said}", style="green")
            good[service] = login.url
    return good


def _save(settings: Settings, address: str, verified: Verified) -> None:
    """Write the working URLs to `.env` and store the tokens. Ask before replacing a connection."""
    values: dict[str, str] = {}
    for service, url in verified.urls.items():
        before = service_checks.configured(settings).get(service)
        old = URL(before).with_password(None) if before else None
        question = Text(f"{service} is now {old.human_repr() if old else ''}. Replace it?")
        if old in (None, url.with_password(None)) or Confirm.ask(question):
            values[service.value] = str(url)
    if not values:
        raise SettingsError("Nothing was saved.")
    written = dotenv.dotenv_values(settings.home / ".env", interpolate=False, encoding="utf-8-sig")
    displaced = _displaced(settings, Service.GRAPH in values, written)
    if (Service.SMTP in values or Service.GRAPH in values) and not (
        settings.mail_from and bare_address(settings.mail_from) == address
    ):
        values["SAYSO_MAIL_FROM"] = address
    for name, grant in verified.grants.items():
        _run(partial(_save_tokens, settings.home, name.lower(), grant))
    file = save(settings.home, values)
    unset(settings.home, displaced)
    for name, value in values.items():
        if os.environ.get(name) not in (None, "", value, written.get(name)):
            console.print(f"{name} is also set in the environment, which wins. Unset it there.")
        else:
            os.environ[name] = value
    console.print(f"Saved {', '.join(values)} in {file}. Sayso reads it when it starts.")


def _displaced(settings: Settings, is_graph: bool, written: Mapping[str, str | None]) -> list[str]:
    """Graph and the other services exclude each other. List what must go, if the user agrees."""
    before = service_checks.configured(settings)
    names = [service for service in before if (service is Service.GRAPH) != is_graph]
    for name in names:
        if not written.get(name) or os.environ.get(name) != written[name]:
            raise SettingsError(
                f"Nothing was saved, because {name} is set in the environment or in sayso.toml, "
                "and cannot be used with the new login. Remove it there, and connect again."
            )
    if names and not Confirm.ask(f"This takes the place of {', '.join(names)}. Go on?"):
        raise SettingsError("Nothing was saved.")
    return [name.value for name in names]


async def _save_tokens(home: Path, provider: str, grant: Grant, http: Http) -> None:
    await TokenFile.of(home, grant.user, provider, http).save(grant)


def _run(work: Callable[[Http], Awaitable[T]]) -> T:
    async def run() -> T:
        async with contextlib.aclosing(Http()) as http:
            return await work(http)

    return asyncio.run(run())
