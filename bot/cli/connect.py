"""`sayso connect`: finds an address's servers, logs in, tries each service, and saves."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import dotenv
from rich.prompt import Confirm, Prompt
from rich.text import Text
from yarl import URL

from bot.cli import connect_microsoft
from bot.cli.questions import ask, console, save, unset, visit
from bot.services import login_trials, service_checks
from bot.services.login_trials import OAuthPlan, Outcome
from bot.services.service_checks import TITLES
from bot.settings import Settings, SettingsError
from tools import ToolError
from tools.connections import consent
from tools.connections.addresses import bare_address
from tools.connections.graph import account
from tools.connections.login import Login
from tools.connections.oauth import Client, Grant, Issued, TokenFile
from tools.connections.providers import Provider, Servers, Service
from tools.support import redaction
from tools.support.http import Http

T = TypeVar("T")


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
        found = _run(partial(login_trials.find, address))
    plan = found.microsoft and connect_microsoft.choose(found.microsoft, address, _ask_address)
    if plan:
        return address, _log_in_to_graph(plan)
    confirmed = _confirm_servers(_with_login_name(found.servers, address), address)
    verified = Verified()
    for provider, servers in login_trials.by_provider(confirmed):
        while not _log_in(provider, servers, address, verified):
            if not Confirm.ask("Try again?", default=False):
                break
    if not verified.urls:
        raise SettingsError("No service works, so nothing was saved.")
    return address, verified


def try_logins(logins: list[Login]) -> Servers:
    """Test each login, print the outcome, and return the URLs of those that work."""
    return _report(_run(partial(login_trials.try_logins, logins)))


def _valid_address(address: str) -> str:
    try:
        return bare_address(address)
    except ValueError as error:
        raise SettingsError(f"That is no mail address. {error}") from None


def _with_login_name(servers: Servers, address: str) -> Servers:
    """Ask for the account's address at its provider, if that refuses one in another domain."""
    if not (provider := login_trials.refuses_alias(servers, address)):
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
    usual = {
        service: _ask_server(service, found.get(service), address) for service in login_trials.TYPED
    }
    servers = {service: url for service, url in usual.items() if url}
    user = Prompt.ask("User name", default=address).strip() if servers else ""
    return {service: url.with_user(url.user or user) for service, url in servers.items()}


def _ask_server(service: Service, found: URL | None, address: str) -> URL | None:
    while True:
        shown = str(found.with_user(None)) if found else "-"
        typed = Prompt.ask(f"{TITLES[service]} ({service.name})", default=shown).strip()
        if typed == "-":
            return None
        if found and typed == shown:  # Keep a discovered user name that differs from the address.
            return found.with_user(None) if found.user == address else found
        try:
            return login_trials.parse_server(service, typed)
        except ValueError as error:
            console.print(f"It {error}.")


def _log_in(provider: Provider | None, servers: Servers, address: str, verified: Verified) -> bool:
    """Log in to one provider's servers and add the successes to `verified`.

    Return whether all of them succeeded.
    """
    by_password = login_trials.taking_password(provider, servers)
    if provider and provider.oauth and (not by_password or _prefers_oauth(provider)):
        plan = login_trials.provider_plan(provider, servers, address)
        try:
            grant = _authorise(plan)
        except ToolError as error:
            console.print(f"That did not work. {redaction.redact(str(error))}", style="red")
            return False
        good, grant = _try_grant(grant, plan)
        if good:
            verified.grants[provider.name] = grant
    else:
        # A retry covers only the services that failed, which may have a different password.
        servers = {s: url for s, url in by_password.items() if s not in verified.urls}
        if not servers:
            return True
        console.print(login_trials.advice_of(provider))
        hosts = ", ".join(dict.fromkeys(str(url.raw_host) for url in servers.values()))
        password = ask(f"Password for {hosts} (hidden)", password=True)
        redaction.guard(password)
        good = _report(_run(partial(login_trials.try_password, servers, password)))
    verified.urls |= good
    return len(good) == len(servers)


def _log_in_to_graph(plan: OAuthPlan) -> Verified:
    console.print(account.ADVICE)
    while True:
        try:
            grant = _run(partial(connect_microsoft.authorise, plan, ask("Client id")))
        except ToolError as error:
            console.print(f"That did not work. {redaction.redact(str(error))}", style="red")
        else:
            good, grant = _try_grant(grant, plan)
            if good:
                return Verified(good, {plan.name: grant})
        if not Confirm.ask("Try again?", default=False):
            raise SettingsError("The login does not work, so nothing was saved.")


def _prefers_oauth(provider: Provider) -> bool:
    console.print(
        f"How will you log in to {provider.name}?\n"
        "  1  An app password: quick, and for mail only\n"
        "  2  OAuth: for the calendar and contacts too, with a client that you register"
    )
    return Prompt.ask("Choose", choices=["1", "2"], default="1") == "2"


def _authorise(plan: OAuthPlan) -> Grant:
    """Ask for an OAuth client, and have the operator grant it access."""
    oauth = plan.oauth
    console.print(oauth.advice)
    client = Client(token_url=oauth.token_url, id=ask("Client id"))
    if oauth.has_secret:
        client.secret = ask("Client secret (hidden)", password=True)
        redaction.guard(client.secret)

    def agree(http: Http) -> Awaitable[Issued]:
        if oauth.by_device_code:
            return consent.by_device_code(oauth, client, http, connect_microsoft.show_code)
        return consent.in_browser(oauth, client, plan.user, http, visit)

    return plan.grant(client, _run(agree))


def _try_grant(grant: Grant, plan: OAuthPlan) -> tuple[Servers, Grant]:
    outcomes, grant = _run(partial(login_trials.try_grant, grant, plan.servers))
    return _report(outcomes), grant


def _report(outcomes: list[Outcome]) -> Servers:
    """Print how each trial ended, and return the URLs that work."""
    for one in outcomes:
        mark, colour = ("✗", "red") if one.error else ("✓", "green")
        console.print(f"{mark} {TITLES[one.service]}: {one.words}", style=colour)
    return login_trials.working(outcomes)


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
