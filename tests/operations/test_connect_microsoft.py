"""`sayso connect` and the doctor, against stand-ins for Microsoft's login and for Graph."""

# ruff: noqa: F811

import os
import urllib.request
import webbrowser

import pytest
from aiohttp import web
from yarl import URL

from bot import settings
from bot.cli import connect, connect_for
from bot.runtime import doctor
from storage import connections
from storage.values import Capability
from tests.doubles.graph.contacts import Contacts
from tests.doubles.graph.server import MAILBOX, GraphServer
from tests.doubles.oauth import Provider
from tests.operations.test_connect import ADDRESS, autoconfig, converse, records, saved, verdicts  # noqa: F401
from tests.servers.dovecot import dovecot  # noqa: F401
from tools.connections import consent
from tools.connections.graph import account
from tools.connections.oauth import Client, Grant, Issued, TokenFile

pytestmark = pytest.mark.own_store
START = [("Mail address", ADDRESS), ("at Microsoft", "1")]
LOG_IN = [("Client id", "ours"), ("browser on this machine", "y")]


class Entra(Provider):
    """Microsoft's login. Its tokens are valid at the stand-in for Graph."""

    def __init__(self, graph):
        super().__init__()
        self.graph, self.user, self.scope, self.refusal, self.links = graph, ADDRESS, "", "", []
        self.app.router.add_get("/{tenant}/oauth2/v2.0/authorize", self._authorize)
        self.app.router.add_post("/{tenant}/oauth2/v2.0/devicecode", self._device)
        self.app.router.add_post("/{tenant}/oauth2/v2.0/token", self._token)

    def issue(self, with_refresh=True):
        issued = super().issue(with_refresh)
        self.graph.tokens[issued["access_token"]] = self.user
        return issued | {"scope": self.scope}

    async def _token(self, request):
        if self.refusal:
            said = {"error": "invalid_grant", "error_description": f"{self.refusal}: Trace ID: 1"}
            return web.json_response(said, status=400)
        return await super()._token(request)


@pytest.fixture
async def entra(world, records, monkeypatch):
    graph = GraphServer()
    entra = Entra(graph)

    async def me(request):
        return web.json_response({"mail": None, "userPrincipalName": request[MAILBOX].title()})

    async def inbox(request):
        return web.json_response({"id": "inbox"})

    async def calendars(request):
        return graph.page(request, [{"id": "calendar"}])

    def browse(link):
        entra.links.append(URL(link))
        urllib.request.urlopen(link).close()

    Contacts(graph)
    for path, handler in {"": me, "/mailFolders/inbox": inbox, "/calendars": calendars}.items():
        graph.route("GET", path, handler)
    graph.url, entra.url = await world.serve(graph.app), await world.serve(entra.app)
    records["example.com.", "MX"] = ["0 example-com.mail.protection.outlook.com."]
    monkeypatch.setattr(account, "LOGIN_URL", entra.url)
    monkeypatch.setattr(account, "OWN_MAILBOX_URL", f"{graph.url}/v1.0/me")
    monkeypatch.setattr(consent, "SLOWER_SECONDS", 0)
    monkeypatch.setattr(webbrowser, "open", browse)
    return entra


async def refused(converse, *script):
    """Run the command. The last argument must be on the screen when it offers another try."""
    *before, words = script
    with pytest.raises(settings.SettingsError, match="nothing was saved"):
        await converse(*before, (words, "n"))


async def test_a_firm_logs_in_by_code_and_the_doctor_tries_it(world, converse, entra):
    entra.scope = "User.Read mail.readwrite Mail.Send Calendars.ReadWrite Contacts.ReadWrite"
    screen = await converse(*START, *LOG_IN)
    assert "/example.com/v2.0/adminconsent?client_id=ours" in screen
    assert URL(entra.links[0].query["redirect_uri"]).host == "localhost"
    assert entra.links[0].query["prompt"] == "select_account"
    assert saved(world) == {"SAYSO_GRAPH_URL": entra.graph.setting(), "SAYSO_MAIL_FROM": ADDRESS}
    entra.graph.tokens.clear()
    assert (await verdicts())["Microsoft Graph"] == "ok"
    entra.graph.tokens.clear()
    entra.refusal = "AADSTS53003"
    (finding,) = (f for f in await doctor.findings(settings.load()) if f[0] == "Microsoft Graph")
    assert "Conditional Access" in finding[2]


async def test_graph_is_offered_though_the_websites_host_claims_the_mail(world, converse, entra):
    world.web.pages["/autoconfig.example.com/mail/config-v1.1.xml"] = autoconfig("hoster.example")
    await converse(*START, *LOG_IN)
    assert "SAYSO_GRAPH_URL" in saved(world)


async def test_a_personal_account_may_use_a_device_code(world, converse, entra):
    entra.user = "kim@outlook.com"
    script = [("Mail address", entra.user), ("(3)", "3"), ("another device", "y"), LOG_IN[0]]
    screen = await converse(*script)
    assert "WDJB-MJHT" in screen
    assert "adminconsent" not in screen
    assert saved(world)["SAYSO_GRAPH_URL"] == entra.graph.setting(entra.user)


async def test_a_shared_mailbox_needs_access(world, converse, entra):
    info = "info@example.com"
    script = [("Mail address", info), ("at Microsoft", "2"), ("who logs in", ADDRESS), *LOG_IN]
    await refused(converse, *script, "must give them Full Access")
    entra.graph.delegates.add((ADDRESS, info))
    await converse(*script)
    assert "Mail.Send.Shared" in entra.links[-1].query["scope"]
    url = entra.graph.setting(mailbox=info)
    assert saved(world) == {"SAYSO_GRAPH_URL": url, "SAYSO_MAIL_FROM": info}


@pytest.mark.parametrize(
    ("fault", "value", "words"),
    [
        ("user", "boss@example.com", "that of boss@example.com, not of office@"),
        ("scope", "User.Read Mail.Send", "did not grant Mail.ReadWrite, Calendars"),
        ("refusal", "AADSTS65001", "administrator of the organisation must consent"),
        ("refusal", "AADSTS530035", "log in with a browser"),
        ("refusal", "AADSTS7000218", "not under Web"),
        ("refusal", "AADSTS50105", "must assign the user"),
        ("refusal", "AADSTS9002332", "its supported account types"),
        ("refusal", "AADSTS900971", "add the redirect address"),
        ("refusal", "AADSTS1", "AADSTS1: Trace ID"),
    ],
)
async def test_a_refusal_is_explained_and_saves_nothing(
    world, converse, entra, fault, value, words
):
    setattr(entra, fault, value)
    await refused(converse, *START, *LOG_IN, words)
    assert (saved(world), list(world.home.glob("tokens/*"))) == ({}, [])


async def test_a_code_from_microsofts_page_may_be_pasted(converse, entra):
    pasting = [LOG_IN[0], ("browser on this machine", "n"), ("Paste", "AADSTS50011: The redirect")]
    await refused(converse, *START, *pasting, "add the redirect address http://localhost")


async def test_an_imap_login_works_until_graph_replaces_it(
    world, converse, entra, dovecot, monkeypatch
):
    monkeypatch.setattr("tests.servers.dovecot.USER", ADDRESS)  # Whose its tokens are.
    entra.access = dovecot.tokens
    client = Client(token_url=f"{entra.url}/common/oauth2/v2.0/token", id="ours")
    grant = Grant(user=ADDRESS, hosts=["127.0.0.1"], client=client, issued=Issued(**entra.issue()))
    (file := TokenFile.of(world.home, ADDRESS, "microsoft", None).path).parent.mkdir()
    file.write_text(grant.model_dump_json(exclude={"issued": {"scope"}}))  # As it was released.
    old = f"imap://office%40example.com@127.0.0.1:{dovecot.port}"
    (world.home / ".env").write_text(f"SAYSO_IMAP_URL={old}\n")
    dovecot.tokens.clear()
    assert (await verdicts())["Mailbox"] == "ok"

    with pytest.raises(settings.SettingsError, match="Nothing was saved"):
        await converse(*START, *LOG_IN, ("place of SAYSO_IMAP_URL", "n"))
    assert saved(world) == {"SAYSO_IMAP_URL": old}
    await converse(*START, *LOG_IN, ("place of SAYSO_IMAP_URL", "y"))
    assert set(saved(world)) == {"SAYSO_GRAPH_URL", "SAYSO_MAIL_FROM"}
    assert "Mailbox" not in await verdicts()


async def test_a_server_in_the_environment_stops_the_change(world, converse, entra):
    os.environ["SAYSO_IMAP_URL"] = "imaps://kim:password@mail.example.com"
    with pytest.raises(settings.SettingsError, match="SAYSO_IMAP_URL is set in the environment"):
        await converse(*START, *LOG_IN)
    assert saved(world) == {}


async def test_a_person_is_connected(bot, member, converse, entra, monkeypatch):
    monkeypatch.setattr(connect, "connect", lambda s: connect_for.connect_for(s, str(member.id)))
    await converse(*START, *LOG_IN)
    (row,) = await bot.app.store.read(connections.everyones)
    assert (row.address, set(row.capabilities)) == (ADDRESS, set(Capability))
    backends = await bot.app.pool.open(bot.app.store, row.id)
    assert await backends.address_book.search([["kim"]]) == []
