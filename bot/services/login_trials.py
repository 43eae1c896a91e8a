"""The steps from an address to a login that works, which the terminal and the console share.

Nothing here asks, prints or saves.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import pydantic
from yarl import URL

from bot.services import service_checks
from bot.settings import kinds
from bot.settings.connection_file import MAIL_FROM
from tools import ToolError
from tools.connections import providers
from tools.connections.discovery import discover, provider_of
from tools.connections.graph import account, refusals, setting
from tools.connections.login import Login
from tools.connections.oauth import Client, Grant, Issued, TrialTokens
from tools.connections.providers import OAuth, Provider, Servers, Service
from tools.connections.vault import Secret
from tools.i18n import N_
from tools.support import redaction
from tools.support.http import Http
from tools.support.private_hosts import HostGuard

TRY_SECONDS = 60
GRAPH = "Graph"  # The name under which the tokens for Microsoft Graph are stored.
USUAL_ADVICE = N_(
    "If the account has two-step login, make an app password in its security settings."
)
# Each service has a default scheme and a setting type, for servers that are typed by hand.
TYPED: dict[Service, tuple[str, Any]] = {
    Service.IMAP: ("imaps", kinds.ImapUrl),
    Service.SMTP: ("smtps", kinds.SmtpUrl),
    Service.CALDAV: ("https", kinds.DavUrl),
    Service.CARDDAV: ("https", kinds.DavUrl),
}


class MicrosoftKind(StrEnum):
    WORK = "work"
    SHARED = "shared"  # An organisation's shared mailbox, to which somebody else logs in.
    PERSONAL = "personal"


class Found(NamedTuple):
    servers: Servers
    microsoft: MicrosoftKind | None  # The likeliest kind of account, if it is at Microsoft.


class Outcome(NamedTuple):
    """How the trial of one service ended."""

    service: Service
    url: URL  # With its password, if it has one.
    words: str  # What was found, or why it failed.
    error: ToolError | None = None


class OAuthPlan(NamedTuple):
    """One OAuth login: where it is made, who logs in, and what its tokens are for."""

    name: str  # The provider's, or `GRAPH`.
    oauth: OAuth
    user: str
    servers: Servers
    hosts: list[str]  # The tokens are sent to no other host.
    tenant: str = ""  # For Graph.

    def consent_link(self, client_id: str) -> str:
        """The link at which an administrator consents for an organisation, if there is one."""
        if self.tenant in ("", account.PERSONAL):
            return ""
        return account.consent_link(self.tenant, client_id, self.oauth)

    def grant(self, client: Client, issued: Issued) -> Grant:
        """Raises `ToolError` if less was granted than is needed."""
        if self.name == GRAPH:
            account.check_granted(self.oauth, issued.scope)
        return Grant(user=self.user, hosts=self.hosts, client=client, issued=issued)


async def find(address: str, http: Http) -> Found:
    """Find an address's servers, and whether Microsoft takes its mail or runs those servers.

    The host of a firm's website often announces mail servers that the firm does not use.
    """
    servers, provider = await asyncio.gather(discover(address, http), provider_of(address))
    owners = [provider, *map(providers.of_server, servers.values())]
    if not any(owner and owner.name == "Microsoft" for owner in owners):
        return Found(servers, None)
    is_personal = provider and provider.domains  # Only that entry lists domains.
    return Found(servers, MicrosoftKind.PERSONAL if is_personal else MicrosoftKind.WORK)


def refuses_alias(servers: Servers, address: str) -> Provider | None:
    """Return the provider, if it wants the address that it gave out and not this one."""
    provider = providers.of_server(servers[Service.IMAP]) if Service.IMAP in servers else None
    domain = address.rpartition("@")[2].lower()
    if not provider or provider.accepts_alias or domain in provider.domains:
        return None
    return provider


def parse_server(service: Service, typed: str) -> URL:
    """Read a host or a URL, and drop any password. A `ValueError` says what it must be."""
    scheme, kind = TYPED[service]
    if "://" not in typed:  # Ports 143 and 587 begin unencrypted and upgrade with STARTTLS.
        typed = f"{scheme[:-1] if typed.endswith((':143', ':587')) else scheme}://{typed}"
    try:
        return URL(pydantic.TypeAdapter(kind).validate_python(typed)).with_password(None)
    except pydantic.ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def by_provider(servers: Servers) -> list[tuple[Provider | None, Servers]]:
    """Group servers by provider, so that one's password or token never goes to another."""
    groups: dict[str, tuple[Provider | None, Servers]] = {}
    for service, url in servers.items():
        provider = providers.of_server(url)
        groups.setdefault(provider.name if provider else "", (provider, {}))[1][service] = url
    return list(groups.values())


def taking_password(provider: Provider | None, servers: Servers) -> Servers:
    """Leave out the provider's servers that accept only OAuth."""
    only_oauth = provider.oauth.only_way_to if provider and provider.oauth else ()
    return {service: url for service, url in servers.items() if service not in only_oauth}


def advice_of(provider: Provider | None) -> str:
    """Say where a password is to be had. Pass the words to `_()` to translate them."""
    return (provider and provider.advice) or USUAL_ADVICE


def provider_plan(provider: Provider, servers: Servers, address: str) -> OAuthPlan:
    assert provider.oauth
    sharing = (one for one in providers.PROVIDERS if one.oauth is provider.oauth)
    hosts = sorted({str(URL(url).host) for one in sharing for url in one.servers.values()})
    servers = {service: url.with_user(address) for service, url in servers.items()}
    return OAuthPlan(provider.name, provider.oauth, address, servers, hosts)


def graph_plan(
    kind: MicrosoftKind, address: str, user: str, by_device_code: bool = False
) -> OAuthPlan:
    """`user` logs in. That is the address itself, except for a shared mailbox."""
    url, is_shared = URL(account.OWN_MAILBOX_URL).with_user(user), kind == MicrosoftKind.SHARED
    url = setting.with_mailbox(url, address) if is_shared else url
    tenant = account.PERSONAL if kind == MicrosoftKind.PERSONAL else user.rpartition("@")[2]
    oauth = account.oauth_for(tenant, is_shared, by_device_code)
    return OAuthPlan(GRAPH, oauth, user, {Service.GRAPH: url}, [url.host or ""], tenant)


@contextlib.contextmanager
def explaining_refusals() -> Iterator[None]:
    """Reword a refused OAuth login, where its code is known, to say who must do what."""
    try:
        yield
    except ToolError as error:
        raise ToolError(refusals.of_login(str(error)) or redaction.redact(str(error))) from None


async def try_password(
    servers: Servers, password: str, http: Http, guard: HostGuard | None = None
) -> list[Outcome]:
    urls = {service: url.with_password(password) for service, url in servers.items()}
    return await try_logins([Login(name, url, guard=guard) for name, url in urls.items()], http)


async def try_grant(
    grant: Grant, servers: Servers, http: Http, guard: HostGuard | None = None
) -> tuple[list[Outcome], Grant]:
    """Test new tokens before they are saved, so that a failure replaces no working login."""
    tokens = TrialTokens(grant, http.guarded(guard))
    logins = [Login(service, url, tokens, guard=guard) for service, url in servers.items()]
    return await try_logins(logins, http), await tokens.load()


async def try_logins(logins: Sequence[Login], http: Http) -> list[Outcome]:
    return await asyncio.gather(*(_try(login, http) for login in logins))


async def _try(login: Login, http: Http) -> Outcome:
    service = Service(login.setting)
    try:
        async with asyncio.timeout(TRY_SECONDS):
            return Outcome(service, login.url, await service_checks.check(login, http))
    except TimeoutError:
        failure = ToolError("It did not answer in time.")
    except ToolError as error:
        failure = error
    words = redaction.redact(str(failure))
    if password := login.url.password:  # A server may repeat what it was sent.
        words = words.replace(password, redaction.HIDDEN)
    return Outcome(service, login.url, words, failure)


def working(outcomes: Iterable[Outcome]) -> Servers:
    return {one.service: one.url for one in outcomes if not one.error}


def secret_of(sender_line: str, urls: Servers, grants: dict[str, Grant]) -> Secret:
    """Put together what is stored of a person's connection."""
    settings = {service.value: str(url) for service, url in urls.items()}
    tokens = {provider: grant.model_dump() for provider, grant in grants.items()}
    return Secret(settings | ({MAIL_FROM: sender_line} if sender_line else {}), tokens or None)
