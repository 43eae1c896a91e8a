"""The well-known providers: their servers, and how one logs in there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from urllib.parse import quote

from yarl import URL

from tools.i18n import N_


class Service(StrEnum):
    """A protocol that a provider may offer. Each value is the name of its setting."""

    IMAP = "SAYSO_IMAP_URL"
    SMTP = "SAYSO_SMTP_URL"
    CALDAV = "SAYSO_CALDAV_URL"
    CARDDAV = "SAYSO_CARDDAV_URL"
    GRAPH = "SAYSO_GRAPH_URL"  # It takes the place of all the others.


Servers = dict[Service, URL]  # Each URL has a user, and no password.


@dataclass(frozen=True)
class OAuth:
    """How to log in to a provider with OAuth."""

    start_url: str
    token_url: str
    scope: str
    by_device_code: bool
    advice: str  # How to register a client.
    has_secret: bool = False
    only_way_to: Sequence[Service] = ()  # These services accept no password.
    parameters: Mapping[str, str] = field(default_factory=dict)  # Its own, for the login's link.
    redirect_host: str = "127.0.0.1"
    takes_any_path: bool = True  # A redirect to that host need not be registered with its path.


@dataclass(frozen=True)
class Provider:
    name: str
    domains: Sequence[str]
    servers: Mapping[Service, str]  # `{address}` and `{name}` (before the @) are filled in.
    advice: str = ""  # How to get a password. Pass it to `_()`.
    exchangers: Sequence[str] = ()  # The domains of its MX hosts, for customers' own domains.
    oauth: OAuth | None = None
    accepts_alias: bool = True  # An address in a customer's own domain works as the user name.

    def servers_for(self, address: str) -> Servers:
        names = {"address": quote(address, ""), "name": quote(address.rpartition("@")[0], "")}
        urls = {service: URL(url.format(**names)) for service, url in self.servers.items()}
        return {service: url.with_user(url.user or address) for service, url in urls.items()}


_MICROSOFT = Provider(
    "Microsoft",
    [],
    {Service.IMAP: "imaps://outlook.office365.com", Service.SMTP: "smtp://smtp.office365.com:587"},
    exchangers=["outlook.com", "mx.microsoft"],
    oauth=OAuth(
        "https://login.microsoftonline.com/common/oauth2/v2.0/devicecode",
        "https://login.microsoftonline.com/common/oauth2/v2.0/token",
        "https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send "
        "offline_access",
        by_device_code=True,
        advice="At https://entra.microsoft.com, register an application for any organisation and "
        "for personal accounts. Under Authentication, allow public client flows.",
        only_way_to=[Service.IMAP, Service.SMTP],
    ),
)
_AUTHORISATION_CODE = N_(
    "In the mailbox's settings on the web, turn IMAP and SMTP on. "
    "The authorisation code that you are given is the password."
)

PROVIDERS = [
    Provider(
        "Google",
        ["gmail.com", "googlemail.com"],
        {
            Service.IMAP: "imaps://imap.gmail.com",
            Service.SMTP: "smtps://smtp.gmail.com",
            Service.CALDAV: "https://apidata.googleusercontent.com/caldav/v2/",
            Service.CARDDAV: "https://www.googleapis.com/carddav/v1/principals/{address}/",
        },
        N_(
            "Turn on 2-step verification, and make an app password at "
            "https://myaccount.google.com/apppasswords"
        ),
        ["google.com", "googlemail.com"],
        OAuth(
            "https://accounts.google.com/o/oauth2/v2/auth",
            "https://oauth2.googleapis.com/token",
            "https://mail.google.com/ https://www.googleapis.com/auth/calendar "
            "https://www.googleapis.com/auth/carddav",
            by_device_code=False,
            advice=N_(
                "At https://console.cloud.google.com, make a project, enable the CalDAV and "
                "CardDAV APIs, and make an OAuth client of the type Desktop app. Publish the app: "
                "while it is in testing, a login ends after 7 days."
            ),
            has_secret=True,
            # Without these two, Google gives no refresh token.
            parameters={"access_type": "offline", "prompt": "consent"},
            only_way_to=[Service.CALDAV, Service.CARDDAV],
        ),
    ),
    _MICROSOFT,
    replace(
        _MICROSOFT,
        domains=["outlook.com", "hotmail.com", "live.com", "msn.com"],
        servers={**_MICROSOFT.servers, Service.SMTP: "smtp://smtp-mail.outlook.com:587"},
        exchangers=["olc.protection.outlook.com"],
    ),
    Provider(
        "iCloud",
        ["icloud.com", "me.com", "mac.com"],
        {
            Service.IMAP: "imaps://{name}@imap.mail.me.com",
            Service.SMTP: "smtp://smtp.mail.me.com:587",
            Service.CALDAV: "https://caldav.icloud.com/",
            Service.CARDDAV: "https://contacts.icloud.com/",
        },
        N_(
            "Make an app-specific password at https://account.apple.com, under "
            "Sign-In and Security."
        ),
        ["icloud.com"],
        accepts_alias=False,
    ),
    Provider(
        "Fastmail",
        ["fastmail.com", "fastmail.fm"],
        {
            Service.IMAP: "imaps://imap.fastmail.com",
            Service.SMTP: "smtps://smtp.fastmail.com",
            Service.CALDAV: "https://caldav.fastmail.com/",
            Service.CARDDAV: "https://carddav.fastmail.com/",
        },
        N_(
            "In Settings, Privacy & Security, make an app password for mail, contacts and "
            "calendars."
        ),
        ["messagingengine.com"],
    ),
    Provider(
        "Yahoo",
        ["yahoo.com", "ymail.com"],
        {
            Service.IMAP: "imaps://imap.mail.yahoo.com",
            Service.SMTP: "smtps://smtp.mail.yahoo.com",
            Service.CALDAV: "https://caldav.calendar.yahoo.com/",
        },
        N_("Make an app password at https://login.yahoo.com/account/security"),
    ),
    *(
        Provider(
            name,
            [domain],
            {Service.IMAP: f"imaps://imap.{domain}", Service.SMTP: f"smtps://smtp.{domain}"},
            _AUTHORISATION_CODE,
        )
        for name, domain in [("QQ", "qq.com"), ("163", "163.com"), ("126", "126.com")]
    ),
]


def of_domain(domain: str) -> Provider | None:
    return next((provider for provider in PROVIDERS if domain in provider.domains), None)


def of_exchanger(host: str) -> Provider | None:
    """Find the provider that takes mail at this MX host. The longest match wins."""
    found = {e: p for p in PROVIDERS for e in p.exchangers if f".{host}".endswith(f".{e}")}
    return found[max(found, key=len)] if found else None


def of_server(url: URL) -> Provider | None:
    """Find a server's provider. Of several with one name, which share a login, give the first."""
    for provider in PROVIDERS:
        if any(URL(own).host == url.host for own in provider.servers.values()):
            return next(first for first in PROVIDERS if first.name == provider.name)
    return None
