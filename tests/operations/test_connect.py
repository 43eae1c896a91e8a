"""`sayso connect` and the doctor, against real servers. The DNS and the web are stand-ins."""

# ruff: noqa: F811

import asyncio
import builtins
import contextlib
import os
import stat
import urllib.request
import webbrowser

import dns.asyncresolver
import dns.rdata
import dns.resolver
import dotenv
import pytest
import rich.console
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from bot import settings
from bot.cli import connect
from bot.runtime import doctor
from tests.doubles.oauth import Provider
from tests.servers.dovecot import PASSWORD, USER, dovecot  # noqa: F401
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools.connections import consent, discovery, providers
from tools.connections.providers import Service
from tools.support.http import Http

pytestmark = pytest.mark.own_store
ADDRESS = "office@example.com"


def autoconfig(host, port=993, security="SSL", user="%EMAILADDRESS%"):
    return f"""<clientConfig><emailProvider>
    <incomingServer type="pop3"><hostname>pop</hostname><port>995</port><socketType>SSL</socketType></incomingServer>
    <incomingServer type="imap"><hostname>{host}</hostname><port>{port}</port>
    <socketType>{security}</socketType><username>{user}</username></incomingServer>
    </emailProvider></clientConfig>"""


@pytest.fixture(autouse=True)
def records(world, monkeypatch):
    """The DNS: each name and type, with its records. The web is `world.web.pages`."""
    known = {}

    async def resolve(name, kind, **options):
        if (name, kind) not in known:
            raise dns.resolver.NXDOMAIN
        return [dns.rdata.from_text("IN", kind, text) for text in known[name, kind]]

    monkeypatch.setattr(dns.asyncresolver, "resolve", resolve)
    urls = [url.replace("https:/", world.web_url) for url in discovery.AUTOCONFIG_URLS]
    monkeypatch.setattr(discovery, "AUTOCONFIG_URLS", urls)
    well_known = discovery.WELL_KNOWN_URL.replace("https:/", world.web_url)
    monkeypatch.setattr(discovery, "WELL_KNOWN_URL", well_known)
    return known


async def found(address=ADDRESS):
    async with contextlib.aclosing(Http()) as http:
        servers = await discovery.discover(address, http)
    return {service.name: str(url.with_user(None)) for service, url in servers.items()}


async def test_a_known_provider_needs_no_lookup(world):
    assert (await found("kim@icloud.com"))["CALDAV"] == "https://caldav.icloud.com/"
    assert world.web.hits == []
    servers = providers.of_domain("icloud.com").servers_for("kim@icloud.com")
    assert (servers[Service.IMAP].user, servers[Service.SMTP].user) == ("kim", "kim@icloud.com")


async def test_each_source_is_asked_in_its_order(world, records):
    paths = [
        "/autoconfig.example.com/mail/config-v1.1.xml",
        "/example.com/.well-known/autoconfig/mail/config-v1.1.xml",
        "/autoconfig.thunderbird.net/v1.1/example.com",
        "/autoconfig.hoster.co.uk/mail/config-v1.1.xml",
    ]
    world.web.pages |= {path: autoconfig(f"imap{n}.example") for n, path in enumerate(paths)}
    records["example.com.", "MX"] = ["20 backup.example.net.", "10 mx.eu.hoster.co.uk."]
    records["_imaps._tcp.example.com.", "SRV"] = ["5 0 993 b.example.", "1 0 993 a.example."]
    records["_submissions._tcp.example.com.", "SRV"] = ["0 0 0 ."]
    records["_submission._tcp.example.com.", "SRV"] = ["0 0 587 c.example."]
    for n, path in enumerate(paths):
        assert await found() == {"IMAP": f"imaps://imap{n}.example:993"}
        world.web.pages[path] = "<html>Not here<br></html>"
    assert await found() == {"IMAP": "imaps://a.example:993", "SMTP": "smtp://c.example:587"}


@pytest.mark.parametrize(
    ("exchanger", "smtp"),
    [
        ("aspmx.l.google.com", "smtps://smtp.gmail.com"),
        ("example-com.mail.protection.outlook.com", "smtp://smtp.office365.com:587"),
        ("eur.olc.protection.outlook.com", "smtp://smtp-mail.outlook.com:587"),
        ("mx.notgoogle.com", None),
    ],
)
async def test_an_own_domain_is_known_by_who_takes_its_mail(records, exchanger, smtp):
    records["example.com.", "MX"] = [f"1 {exchanger}."]
    assert (await found()).get("SMTP") == smtp


async def test_dav_is_found_by_records_and_redirects(world, records):
    records["_caldavs._tcp.example.com.", "SRV"] = ["0 0 443 dav.example."]
    world.web.pages |= {
        "/dav.example:443/.well-known/caldav": web.Response(
            status=301, headers={"Location": "/dav/"}
        ),
        "/dav/": web.Response(status=401),
        "/example.com/.well-known/carddav": "A site that answers everything",
    }
    assert await found() == {"CALDAV": f"{world.web_url}/dav/"}


@given(
    st.text(st.characters(categories=["L", "N", "P", "Zs"], exclude_characters="<&")),
    st.integers(-5, 70_000),
    st.sampled_from(["SSL", "STARTTLS", "plain", ""]),
)
def check_autoconfig(host, port, security):
    servers = discovery.read_autoconfig(autoconfig(host, port, security).encode(), ADDRESS)
    for url in servers.values():
        assert url.scheme == {"SSL": "imaps", "STARTTLS": "imap"}[security]
        assert (URL(str(url)).user, URL(str(url)).raw_host) == (ADDRESS, url.raw_host)


async def test_whatever_a_file_says_gives_an_encrypted_server_or_none():
    check_autoconfig()


@pytest.fixture
def converse(monkeypatch, capsys):
    """Runs the command. Each answer is given with words that must be on the screen by then."""

    async def run(*script):
        waiting, screen = list(script), []

        def answer(*arguments, **options):
            screen.append(capsys.readouterr().out)
            expected, typed = waiting.pop(0)
            assert expected in screen[-1]
            return typed

        monkeypatch.setattr(builtins, "input", answer)
        monkeypatch.setattr("getpass.getpass", answer)
        monkeypatch.setattr(rich.console, "getpass", answer, raising=False)
        await asyncio.to_thread(connect.connect, settings.load())
        assert waiting == []
        return "".join(screen) + capsys.readouterr().out

    return run


def saved(world):
    return dotenv.dotenv_values(world.home / ".env", interpolate=False)


async def verdicts():
    return {finding[0]: finding.verdict for finding in await doctor.findings(settings.load())}


async def test_a_mailbox_is_found_shown_tried_and_saved(world, converse, dovecot):
    os.environ["SSL_CERT_FILE"] = str(dovecot.authority)
    (world.home / ".env").write_text("# Mine\nOTHER=a${b}")
    page = autoconfig("127.0.0.1", dovecot.tls_port, user="%EMAILLOCALPART%")
    world.web.pages["/autoconfig.example.com/mail/config-v1.1.xml"] = page
    screen = await converse(
        ("Mail address", "office"),
        ("no mail address", ADDRESS),
        (f"imaps://127.0.0.1:{dovecot.tls_port}", "y"),
        ("app password", "not-the-password"),
        ("refused the login", "y"),
        ("app password", PASSWORD),
    )
    assert saved(world) == {"OTHER": "a${b}", "SAYSO_IMAP_URL": dovecot.url(tls=True)}
    assert (world.home / ".env").read_text().startswith("# Mine\n")
    assert stat.S_IMODE((world.home / ".env").stat().st_mode) == 0o600
    assert PASSWORD not in screen
    assert (await verdicts())["Mailbox"] == "ok"
    dovecot.stop()
    assert (await verdicts())["Mailbox"] == "FAILED"


async def test_typed_servers_are_checked_and_another_account_is_not_replaced_unasked(
    world,
    converse,
    radicale,
):
    old, url = "http://old:old-password@127.0.0.1:1/", URL(radicale.url)
    (world.home / ".env").write_text(f"SAYSO_CARDDAV_URL={old}\n")
    root = str(url.with_user(None))
    await converse(
        ("Mail address", ADDRESS),
        ("No servers were found", "-"),
        ("SMTP", ""),
        ("CALDAV", "http://dav.example"),
        ("must begin with https://", root),
        ("CARDDAV", root),
        ("User name", url.user),
        (root, "y"),
        ("app password", url.password),
        ("SAYSO_CARDDAV_URL is now", "n"),
    )
    assert saved(world) == {"SAYSO_CARDDAV_URL": old, "SAYSO_CALDAV_URL": radicale.url}
    os.environ["SAYSO_CARDDAV_URL"] = radicale.url
    assert (await verdicts()).items() >= {"Calendar": "ok", "Contacts": "ok"}.items()


@pytest.mark.parametrize("by_device_code", [True, False])
async def test_oauth_saves_tokens_and_a_failed_login_replaces_none(
    world,
    converse,
    dovecot,
    monkeypatch,
    by_device_code,
):
    provider = Provider()
    provider.url, provider.access = await world.serve(provider.app), dovecot.tokens
    start = f"{provider.url}/{'device' if by_device_code else 'authorize'}"
    oauth = providers.OAuth(
        start,
        f"{provider.url}/token",
        "mail",
        by_device_code,
        "Register.",
        only_way_to=[Service.IMAP],
    )
    servers = {Service.IMAP: f"imap://{USER}@127.0.0.1:{dovecot.port}"}
    monkeypatch.setattr(
        providers, "PROVIDERS", [providers.Provider("Test", ["example.com"], servers, oauth=oauth)]
    )
    monkeypatch.setattr(consent, "SLOWER_SECONDS", 0)
    monkeypatch.setattr(webbrowser, "open", lambda link: urllib.request.urlopen(link).close())
    monkeypatch.setattr("tests.servers.dovecot.USER", ADDRESS)  # Whose its tokens are.
    script = [("Mail address", ADDRESS), ("127.0.0.1", "y"), ("Client id", "ours")]
    script += [] if by_device_code else [("browser on this machine", "y")]

    screen = await converse(*script)
    assert ("WDJB-MJHT" in screen) == by_device_code
    assert saved(world) == {
        "SAYSO_IMAP_URL": f"imap://office%40example.com@127.0.0.1:{dovecot.port}"
    }
    dovecot.tokens.clear()
    assert (await verdicts())["Mailbox"] == "ok"
    assert provider.grants[-1] == "refresh_token"

    (file,) = (world.home / "tokens").glob("*.json")
    before, provider.access = file.read_text(), set()  # As for a login to another mailbox.
    with pytest.raises(settings.SettingsError, match="nothing was saved"):
        await converse(*script, ("Try again", "n"))
    assert file.read_text() == before
