"""The guard for hosts that members name. Every server here is the test's own, on loopback."""

# ruff: noqa: F811

import asyncio
import contextlib
import socket
import ssl

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiosmtpd.smtp import SMTP
from yarl import URL

from bot.services import login_trials
from tests.operations.test_connect import autoconfig, records  # noqa: F401
from tests.servers.dovecot import PASSWORD, USER
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools.connections import discovery
from tools.connections.login import Login
from tools.connections.oauth import Client
from tools.connections.providers import Service
from tools.support import private_hosts
from tools.support.http import Http
from tools.support.private_hosts import HostGuard, PrivateHost

pytestmark = pytest.mark.own_store
PUBLIC, PRIVATE = "127.0.0.1", "127.0.0.2"


@pytest.fixture
def names(monkeypatch):
    """The resolver. Each lookup of a name takes its next address, and the last one stays."""
    known, look_up = {}, socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        answers = known.get(host, [host])
        address = answers.pop(0) if len(answers) > 1 else answers[0]
        return look_up(address, port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", aiohttp.ThreadedResolver)
    monkeypatch.setattr(private_hosts, "is_public", lambda address: address == PUBLIC)
    return known


@pytest.fixture
async def private_port():
    """A port at the private address. Nothing may connect to it."""
    with socket.create_server((PRIVATE, 0)) as listening:
        yield listening.getsockname()[1]
        listening.setblocking(False)
        with pytest.raises(BlockingIOError):
            listening.accept()


async def tried(service, url, guard=None):
    async with contextlib.aclosing(Http()) as http:
        login = Login(service, URL(url), guard=guard or HostGuard())
        (outcome,) = await login_trials.try_logins([login], http)
    return outcome


async def test_no_protocol_connects_to_a_private_address(names, private_port):
    names["inside.example"] = [PRIVATE]
    schemes = {Service.IMAP: "imap imaps", Service.SMTP: "smtp smtps", Service.CALDAV: "https"}
    for host in ("inside.example", PRIVATE):
        for service, theirs in schemes.items():
            for scheme in theirs.split():
                outcome = await tried(service, f"{scheme}://kim:pw@{host}:{private_port}")
                assert isinstance(outcome.error, PrivateHost), (scheme, outcome.words)
        client = Client(token_url=f"https://{host}:{private_port}/token", id="ours")
        async with contextlib.aclosing(Http(HostGuard())) as http:
            with pytest.raises(PrivateHost):
                await client.ask(http, {})


async def test_a_second_lookup_cannot_lead_elsewhere(names, private_port, dovecot, monkeypatch):
    names["fickle.example"] = [PUBLIC, PRIVATE]
    outcome = await tried(Service.CALDAV, f"https://kim:pw@fickle.example:{private_port}")
    assert "private address" in outcome.words

    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.authority))
    names["localhost"] = [PUBLIC, PRIVATE]
    url = f"imaps://{USER}:{PASSWORD}@localhost:{dovecot.tls_port}"
    assert not (await tried(Service.IMAP, url)).error
    assert isinstance((await tried(Service.IMAP, url)).error, PrivateHost)


async def test_a_guarded_login_needs_tls_and_the_hosts_certificate(
    world, names, dovecot, monkeypatch, tmp_path
):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("mail.example").configure_cert(tls)
    (trusted := tmp_path / "trusted.pem").write_bytes(
        authority.cert_pem.bytes() + dovecot.authority.read_bytes()
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    names |= {"mail.example": [PUBLIC], "other.example": [PUBLIC]}
    logins = []

    def smtp(**options):
        def accept(mechanism, user, password):
            logins.append(user)
            return True

        return lambda: SMTP(object(), hostname="mail.example", auth_callback=accept, **options)

    upgrading = await world.listen(smtp(tls_context=tls))
    plain = await world.listen(smtp(auth_require_tls=False))
    assert "STARTTLS" in (await tried(Service.SMTP, f"smtp://a:pw@mail.example:{plain}")).words
    refused = await tried(Service.SMTP, f"smtp://b:pw@other.example:{upgrading}")
    assert "CERTIFICATE_VERIFY_FAILED" in refused.words
    assert not (await tried(Service.SMTP, f"smtp://c:pw@mail.example:{upgrading}")).error
    loop = asyncio.get_running_loop()
    async with await loop.create_server(smtp(auth_require_tls=False), PUBLIC, 0, ssl=tls) as server:
        port = server.sockets[0].getsockname()[1]
        assert not (await tried(Service.SMTP, f"smtps://d:pw@mail.example:{port}")).error
    assert logins == [b"c", b"d"]
    for scheme, port in (("imap", dovecot.port), ("imaps", dovecot.tls_port)):
        refused = await tried(Service.IMAP, f"{scheme}://{USER}:{PASSWORD}@mail.example:{port}")
        assert "CERTIFICATE_VERIFY_FAILED" in refused.words


async def test_only_the_operators_very_servers_and_list_are_exempt(dovecot, radicale):
    firm = HostGuard.allowing([], [dovecot.url()])
    assert not (await tried(Service.IMAP, dovecot.url(), firm)).error
    for service, url in ((Service.IMAP, dovecot.url(tls=True)), (Service.CALDAV, radicale.url)):
        assert isinstance((await tried(service, url, firm)).error, PrivateHost)
    listed = HostGuard.allowing([URL(radicale.url).host_port_subcomponent], [])
    assert not (await tried(Service.CALDAV, radicale.url, listed)).error


async def test_discovery_and_a_dav_server_lead_to_no_private_address(
    world, records, names, private_port
):
    inside = web.Response(status=302, headers={"Location": f"https://{PRIVATE}:{private_port}/"})
    world.web.pages["/autoconfig.example.com/mail/config-v1.1.xml"] = inside
    world.web.pages["/autoconfig.thunderbird.net/v1.1/example.com"] = autoconfig("imap.example")
    async with contextlib.aclosing(Http(HostGuard())) as http:
        assert list(await discovery.discover("kim@example.com", http)) == [Service.IMAP]

    # A DAV server may point to a host below its own, which is checked like any other.
    names |= {"localhost": [PUBLIC], "inside.localhost": [PRIVATE]}
    world.web.pages["/dav/"] = web.Response(
        status=207,
        text=f"""<multistatus xmlns="DAV:"><response><href>/dav/</href><propstat><prop>
        <current-user-principal><href>https://inside.localhost:{private_port}/</href>
        </current-user-principal></prop><status>HTTP/1.1 200 OK</status></propstat></response>
        </multistatus>""",
    )
    url = f"http://kim:pw@localhost:{URL(world.web_url).port}/dav/"
    assert isinstance((await tried(Service.CALDAV, url)).error, PrivateHost)


async def test_a_server_of_another_kind_is_a_plain_failure(world, names):
    class Babbler(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"\xff\xfe\x00 no greeting\r\n")
            transport.close()

    port = await world.listen(Babbler)
    for service, scheme in zip(Service, ("imap", "smtp", "http"), strict=False):
        assert (await tried(service, f"{scheme}://kim:pw@{PUBLIC}:{port}")).error
