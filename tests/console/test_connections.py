"""The Connections page, against real servers on loopback. The DNS and OAuth are stand-ins."""

# ruff: noqa: F811

import logging

import pytest
from aiosmtpd.smtp import SMTP
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from bot.services import connection_drafts, connector
from bot.services.connection_drafts import Answer
from storage import connections
from tests import connected
from tests.console.test_chat import page_with
from tests.console.visitors import PHONE
from tests.doubles.model import mail, say
from tests.doubles.oauth import Provider, browser_elsewhere
from tests.operations.test_connect import ADDRESS, autoconfig, records  # noqa: F401
from tests.operations.test_connect_microsoft import entra  # noqa: F401
from tests.servers.dovecot import PASSWORD
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tests.world import until
from tools.connections import providers
from tools.connections.providers import Service
from tools.support import redaction
from tools.support.private_hosts import PrivateHost

NEW = "/connections/new"


@pytest.fixture
async def console(unstarted_console):
    await unstarted_console.start(SAYSO_CONNECT_ALLOW="127.0.0.1")
    return unstarted_console


@pytest.fixture
def announced(world, dovecot):
    """The address's domain announces Dovecot. It is on this machine, so it needs no STARTTLS."""
    page = autoconfig("127.0.0.1", dovecot.port, "STARTTLS", "%EMAILLOCALPART%")
    world.web.pages["/autoconfig.example.com/mail/config-v1.1.xml"] = page


@pytest.fixture
async def provider(world, dovecot, monkeypatch):
    """An OAuth provider for the address, whose tokens Dovecot accepts."""
    made = Provider()
    made.url, made.access = await world.serve(made.app), dovecot.tokens
    urls = f"{made.url}/authorize", f"{made.url}/token"
    oauth = providers.OAuth(*urls, "mail", False, "Register.", only_way_to=[Service.IMAP])
    servers = {Service.IMAP: f"imap://127.0.0.1:{dovecot.port}"}
    known = providers.Provider("Google", ["example.com"], servers, oauth=oauth)
    monkeypatch.setattr(providers, "PROVIDERS", [known])
    monkeypatch.setattr("tests.servers.dovecot.USER", ADDRESS)  # Whose its tokens are.
    return made


async def rows(world):
    return await world.app.store.read(connections.everyones)


async def folders(world, row):
    backends = await world.app.pool.open(world.app.store, row.id)
    return (await backends.mailbox.folders()).names


async def begin(client):
    return await client.submit("/connections", "find", address=ADDRESS)


async def log_in_elsewhere(started):
    """Follow the page's link to the provider, and return the address at which that ends."""
    return await browser_elsewhere(started.find("//*[@id='started']//a/@href")[0])


async def test_a_member_connects_shares_and_disconnects(
    world, console, announced, radicale, member, admin, caplog
):
    caplog.set_level(logging.INFO)
    port = await world.listen(
        lambda: SMTP(
            object(),
            hostname="test",
            auth_require_tls=False,
            auth_callback=lambda _how, _user, password: password.decode() == PASSWORD,
        )
    )
    mia, boss = await console.sign_in(member), await console.sign_in(admin)
    assert "Type a mail address" in (await mia.submit("/connections", "find", address="x")).problem
    found = await begin(mia)
    assert found.words("//dl").startswith("Reading mail 127.0.0.1:")

    smtp, dav = f"smtp://127.0.0.1:{port}", str(URL(radicale.url).with_password(None))
    half = await mia.submit(found, "password", password=PASSWORD, smtp=smtp, caldav=dav)
    assert "Calendar: 127.0.0.1 refused the user name or the password. The others" in half.problem
    assert half.form("password").fields["smtp"] == smtp
    assert await rows(world) == []
    for field, typed, cause in (
        ("caldav", radicale.url, "only in its own field"),
        ("caldav", "http://dav.example.com", "never sent without TLS"),
        ("imap", "imap://a%0D%0Ab@127.0.0.1:1", "on one line"),
    ):
        refused = await mia.submit(half, "password", password=PASSWORD, **{field: typed})
        assert cause in refused.problem
        assert URL(radicale.url).raw_password not in refused.html and PASSWORD not in refused.html
    done = await mia.submit(half, "password", password=PASSWORD, caldav="")
    assert done.notice == "office is connected."
    (office,) = await rows(world)
    assert "INBOX" in await folders(world, office)
    assert (await mia.submit(done, f"test-{office.id}")).notice == "office works."

    # Other servers for the same address end nothing unasked.
    calendar = {"imap": "", "caldav": dav, "password": URL(radicale.url).password}
    taken = await mia.submit(await begin(mia), "password", **calendar)
    assert "tick the box" in taken.problem
    done = await mia.submit(taken, "password", name="diary", **calendar)
    _mail, diary = await rows(world)
    assert "do not see" in (await mia.submit(done, f"busy-{diary.id}")).notice
    assert [row.shows_busy for row in await rows(world)] == [True, False]

    for action in ("test", "reconnect", "share", "unshare", "busy"):
        assert (await boss.post(f"/connections/{action}", id=office.id)).status == 404
    assert (await mia.get("/connections/everybody")).status == 403
    await mia.submit(done, f"share-{office.id}", receiver=f"person{admin.id}", read_only="on")
    assert f"office · {ADDRESS} Shared by {member.name}: only reading" in (
        await boss.get("/connections")
    ).words("//*[@id='given']")
    again = await mia.submit(done, f"reconnect-{office.id}")
    await mia.submit(again, "password", password=PASSWORD)
    renewed, _diary = await rows(world)
    assert (renewed.id, renewed.version) == (office.id, office.version + 1)
    assert "no longer shared" in (await boss.submit("/connections", f"give-up-{office.id}")).notice

    everybody = await boss.get("/connections/everybody")
    assert (
        f"{member.name} · office {ADDRESS} Reading mail · Sending mail Connected" in everybody.text
    )
    assert "127.0.0.1" not in everybody.text and PASSWORD not in everybody.html + caplog.text
    await boss.submit(everybody, f"disconnect-{office.id}")
    await mia.submit(done, f"disconnect-{diary.id}")
    assert await rows(world) == []


async def test_a_member_s_password_is_hidden_only_where_it_can_turn_up(
    world, console, member, member2, model, mails
):
    phrase = "the meeting is off"

    class Echoing:
        async def handle_DATA(self, server, session, envelope):
            return f"554 Your password is {phrase}"

    def accept_all(*_login):
        return True

    port = await world.listen(
        lambda: SMTP(Echoing(), hostname="test", auth_require_tls=False, auth_callback=accept_all)
    )
    mia, server = await console.sign_in(member), f"smtp://127.0.0.1:{port}"
    await mia.submit(await begin(mia), "password", password=phrase, smtp=server, user="mia")
    model.script(mail(account="office"))
    await member.taps(await member.says(f"Mail kim@example.org. I log in with {phrase}"), "Approve")
    await mia.submit("/chat", "chat-composer", text=f"Is {phrase} a good one?")
    await world.settled()
    assert "Your password is [hidden]" in str([one.messages for one in model.requests])
    assert phrase.encode() not in world.stored()
    assert redaction.redact_for_log(phrase) == "[hidden]"

    model.script(say(f"Yes, {phrase}."))
    assert (await member2.says(f"Is it true that {phrase}?")).text == f"Yes, {phrase}."
    assert phrase in model.last.text


async def test_a_private_server_is_refused_at_the_trial_and_at_every_use(
    world, console, dovecot, admin, member
):
    imap = str(URL(dovecot.url()).with_password(None))
    boss = await console.sign_in(admin)
    await boss.submit(await begin(boss), "password", imap=imap, password=PASSWORD)
    operators = await connected.connect(member, "mill", SAYSO_IMAP_URL=dovecot.url())

    await console.start(SAYSO_CONNECT_ALLOW="")
    own = (await rows(world))[0]
    with pytest.raises(PrivateHost):
        await folders(world, own)
    assert "private address" in (await boss.submit("/connections", f"test-{own.id}")).problem
    world.web.hits.clear()
    refused = await boss.submit(await begin(boss), "password", imap=imap, password=PASSWORD)
    assert "Reading mail: 127.0.0.1 has a private address" in refused.problem
    assert world.web.hits == []

    # What the operator named can be given a new password, but cannot be pointed elsewhere.
    mia = await console.sign_in(member)
    again = await mia.submit("/connections", f"reconnect-{operators.id}")
    elsewhere = {"imap": f"imaps://127.0.0.1:{dovecot.tls_port}", "replace": "on"}
    assert "private" in (await mia.submit(again, "password", password="x", **elsewhere)).problem
    assert (await mia.submit(again, "password", password=PASSWORD)).notice == "mill is connected."
    assert "INBOX" in await folders(world, operators)

    await console.start(SAYSO_IMAP_URL=dovecot.url())  # It is now the firm's own server.
    assert "INBOX" in await folders(world, own)


async def test_tries_are_limited_and_a_wrong_key_is_named(
    world, console, dovecot, member, monkeypatch
):
    monkeypatch.setattr(connector, "MOST_TRIES", 1)
    wrong = str(URL(dovecot.url()).with_password("changed-meanwhile"))
    row = await connected.connect(member, "mill", SAYSO_IMAP_URL=wrong)
    mia = await console.sign_in(member)
    tested = await mia.submit("/connections", f"test-{row.id}")
    assert "refused the user name or the password" in tested.problem
    assert "Login refused" in tested.text
    assert "too many tries" in (await mia.submit(tested, f"test-{row.id}")).problem

    await console.start(SAYSO_SECRET_KEY="another key, of thirty-two letters or more")
    page = await mia.get("/connections")
    assert "An admin must set SAYSO_SECRET_KEY" in page.text
    assert "Key missing or wrong" in page.text
    assert "SAYSO_SECRET_KEY" in (await mia.post("/connections/find", address=ADDRESS)).text


async def test_oauth_returns_to_the_console_for_one_person_and_once(
    world, console, provider, member, admin
):
    mia, boss = await console.sign_in(member), await console.sign_in(admin)
    provider.declines = True
    started = await mia.submit(await begin(mia), "oauth", client_id="ours")
    back = await mia.get((await log_in_elsewhere(started)).removeprefix(console.url))
    declined = await mia.submit(back, "finish")
    assert "access_denied" in declined.notice

    provider.declines = False
    path = (await log_in_elsewhere(await mia.submit(declined, "oauth"))).removeprefix(console.url)
    await boss.submit(await begin(boss), "oauth", client_id="ours")
    assert "No login is under way" in (await boss.get(path)).text
    assert "somebody else began" in (await boss.post("/connections/finish", answer=path)).notice
    back = await mia.get(path)
    assert provider.grants == []
    assert (await mia.submit(back, "finish")).notice == "office is connected."
    assert "has ended" in (await mia.submit(back, "finish")).notice
    assert provider.grants == ["authorization_code"]

    (row,) = await rows(world)
    provider.access.clear()
    assert "INBOX" in await folders(world, row)
    assert provider.grants[-1] == "refresh_token"


async def test_a_microsoft_login_is_finished_in_the_chat_and_kept_nowhere(
    world, unstarted_console, entra, member, group, model, caplog
):
    caplog.set_level(logging.INFO)
    console = unstarted_console
    await console.start(SAYSO_CONNECT_ALLOW="127.0.0.1", SAYSO_MICROSOFT_CLIENT_ID="ours")
    mia = await console.sign_in(member)
    started = await mia.submit(await begin(mia), "oauth")
    assert "adminconsent" in started.text
    last = await log_in_elsewhere(started)
    assert last.startswith(f"http://localhost:{connector.DEAD_END_PORT}")
    assert "Copy all of it" in (await mia.submit(started, "finish", answer="localhost")).problem

    await group.says(f"Is this it? {last}")
    assert await rows(world) == []
    await member.says(f"Here: <{last}>")
    await until(lambda: "is connected for you" in member.reads)
    assert [row.address for row in await rows(world)] == [ADDRESS]
    await member.says(last)
    await until(lambda: "That login has ended" in member.reads)

    # The console's own chat can finish a login too, as here when the connection gets a new one.
    (row,) = await rows(world)
    again = await mia.submit(await mia.submit("/connections", f"reconnect-{row.id}"), "oauth")
    later = await log_in_elsewhere(again)
    await mia.submit("/chat", "chat-composer", text=later)
    await page_with(mia, "/chat", "I am trying that login")
    await until(lambda: not world.app.router.bot.connector._finishing)
    assert (await rows(world))[0].secret != row.secret

    files = [file for file in world.home.rglob("*") if file.is_file()]
    for code in (URL(address).query["code"] for address in (last, later)):
        assert code not in caplog.text + repr(model.requests)
        assert not [file for file in files if code.encode() in file.read_bytes()]


@given(st.text(min_size=1), st.sampled_from(["{}", "<{}>", "Here it is:\n`{}` thanks", "{}#"]))
def check_pasting(code, around):
    state = connection_drafts.new_state()
    last = URL("http://localhost:47863/").with_query(code=code, state=state)
    assert Answer.pasted_in(around.format(last)).query == {"code": code, "state": state}
    assert Answer.pasted_in(around.format(last.without_query_params("code"))) is None


async def test_a_pasted_address_is_read_whatever_stands_around_it():
    check_pasting()


async def test_connecting_in_a_browser(world, console, announced, open_tab, member):
    tab = await open_tab(member, "/connections", **PHONE)
    await tab.page.get_by_label("Mail address").fill(ADDRESS)
    await tab.button("Continue").click()
    await tab.page.get_by_label("App password").fill(PASSWORD)
    assert await tab.flaws() == []
    await tab.button("Connect").click()
    await tab.sees("office is connected.")
    await tab.button("Disconnect").click()
    assert len(await rows(world)) == 1
    await tab.page.get_by_role("alertdialog").get_by_role("button", name="Disconnect").click()
    await tab.sees("office is disconnected.")
