"""Getting an account's tokens, keeping them fresh, and losing them."""

import asyncio
import base64
import contextlib
import stat

import pytest
from aiosmtpd.smtp import SMTP, AuthResult
from yarl import URL

from tests.doubles.model import mail
from tests.doubles.oauth import Provider, browser_elsewhere, browser_here
from tests.world import until
from tools import ToolError
from tools.builtin.catalogue import login_for
from tools.connections import consent
from tools.connections.oauth import Client, Grant, Issued, TokenFile
from tools.connections.providers import OAuth
from tools.support.http import Http
from tools.support.redaction import redact

USER = "kim@example.org"


@pytest.fixture
async def http():
    async with contextlib.aclosing(Http()) as opened:
        yield opened


@pytest.fixture
async def provider(world):
    provider = Provider()
    provider.url = await world.serve(provider.app)
    provider.client = Client(token_url=f"{provider.url}/token", id="ours")
    return provider


async def logged_in(provider, home, http):
    file, issued = TokenFile.of(home, USER, "test", http), Issued(**provider.issue())
    await file.save(Grant(user=USER, hosts=["127.0.0.1"], client=provider.client, issued=issued))
    return file


@pytest.fixture
async def tokens(provider, tmp_path, http):
    return await logged_in(provider, tmp_path, http)


async def test_a_fresh_token_is_used_as_it_is(provider, tokens):
    assert {await tokens.get()} == provider.access
    assert provider.grants == []


@pytest.mark.parametrize("rotates", [True, False])
async def test_a_token_is_refreshed_before_it_ends_again_and_again(
    provider, tmp_path, http, rotates
):
    provider.lifetime, provider.rotates = 30, rotates
    tokens = await logged_in(provider, tmp_path, http)
    assert len({await tokens.get() for _ in range(3)}) == 3
    assert provider.grants == ["refresh_token"] * 3


async def test_many_readers_of_one_file_make_one_refresh(provider, tokens, http):
    refused = await tokens.get()
    got = await asyncio.gather(*(TokenFile(tokens.path, http).get(refused) for _ in range(8)))
    assert set(got) == provider.access - {refused}
    assert provider.grants == ["refresh_token"]


async def test_a_caller_that_gives_up_loses_no_rotated_token(provider, tokens):
    refused = await tokens.get()
    provider.answering.clear()
    asking = asyncio.create_task(tokens.get(refused))
    await until(lambda: provider.grants)
    asking.cancel()
    provider.answering.set()
    assert await tokens.get(refused) in provider.access - {refused}


async def test_tokens_are_private_and_hidden(provider, tokens):
    await tokens.get(await tokens.get())
    assert stat.S_IMODE(tokens.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(tokens.path.parent.stat().st_mode) == 0o700
    assert {redact(token) for token in provider.access | provider.refresh} == {"[hidden]"}


async def test_an_outage_is_no_revocation(provider, tokens):
    refused, provider.down = await tokens.get(), True
    with pytest.raises(ToolError, match=r"no usable answer \(HTTP 503\)"):
        await tokens.get(refused)
    provider.down = False
    assert await tokens.get(refused) in provider.access


@pytest.mark.parametrize(
    ("url", "has_tokens"),
    [
        ("imaps://Kim%40example.org@127.0.0.1", True),
        ("imaps://kim%40example.org:password@127.0.0.1", False),
        ("imaps://lee%40example.org@127.0.0.1", False),
        ("imaps://kim%40example.org@other.example", False),
    ],
)
async def test_tokens_go_only_to_their_user_and_hosts(tokens, tmp_path, http, url, has_tokens):
    (tokens.path.parent / "a.json").write_text("{")
    assert bool(login_for("SAYSO_IMAP_URL", url, tmp_path, http).tokens) == has_tokens


def flow(provider, path):
    return OAuth(f"{provider.url}/{path}", provider.client.token_url, "mail", False, "")


@pytest.mark.parametrize("browser", [browser_here, browser_elsewhere])
async def test_a_login_in_the_browser(provider, http, browser):
    issued = await consent.in_browser(
        flow(provider, "authorize"), provider.client, USER, http, browser
    )
    assert {issued.refresh_token} == provider.refresh


async def test_only_this_logins_answer_counts(provider, http):
    async def stale(link):
        return str(URL(await browser_elsewhere(link)).update_query(state="earlier"))

    async def stale_then_right(link):
        async with http.to(url := await stale(link)).get(url) as response:
            assert response.status == 404
        return await browser_here(link)

    arguments = flow(provider, "authorize"), provider.client, USER, http
    with pytest.raises(ToolError, match="not the address"):
        await consent.in_browser(*arguments, stale)
    await consent.in_browser(*arguments, stale_then_right)
    assert provider.grants == ["authorization_code"]


async def test_a_no_ends_either_flow(provider, http):
    provider.declines, provider.waiting = True, ["authorization_pending"]
    with pytest.raises(ToolError, match="access_denied"):
        await consent.in_browser(
            flow(provider, "authorize"), provider.client, USER, http, browser_here
        )
    with pytest.raises(ToolError, match="access_denied"):
        await consent.by_device_code(flow(provider, "device"), provider.client, http, print)


async def test_mail_goes_by_token_and_each_revocation_is_told_once(
    world, provider, tokens, http, model, admin, member, mails
):
    class Session(SMTP):
        async def auth_XOAUTH2(self, _server, arguments):
            said = base64.b64decode(arguments[1]).decode()
            valid = [f"user={USER}\1auth=Bearer {token}\1\1" for token in provider.access]
            return AuthResult(success=said in valid, handled=False)

    async def send(subject):
        model.script(mail(subject=subject))
        await member.taps(await member.says("Mail Kim"), "Approve")

    options = {"hostname": "test", "auth_require_tls": False}
    port = await world.listen(lambda: Session(world.mailbox, **options))
    await world.start(SAYSO_SMTP_URL=f"smtp://kim%40example.org@127.0.0.1:{port}")
    provider.access.clear()
    await send("After a refresh")
    provider.revoke()
    await send("Revoked")
    await world.start()
    await send("Still revoked")
    assert admin.reads.count(f"sayso connect {USER}") == 1

    await logged_in(provider, world.home, http)
    await send("After a new login")
    provider.revoke()
    await send("Revoked again")
    assert admin.reads.count(f"sayso connect {USER}") == 2
    assert [sent["Subject"] for sent in mails] == ["After a refresh", "After a new login"]
