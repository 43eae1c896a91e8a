"""A person's logins while they are in use: tokens in the row, refusals, and the pool."""

# ruff: noqa: F811

import asyncio

import pytest
from aiosmtpd.smtp import SMTP, AuthResult
from yarl import URL

from storage import Store, connections, refresh_leases
from tests import connected
from tests.connections.test_oauth import USER, http, provider  # noqa: F401
from tests.servers.dovecot import PASSWORD
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tests.world import until
from tools import ToolError
from tools.connections import oauth, pool
from tools.connections.mailbox import LoginRefused
from tools.connections.oauth import Grant, Issued
from tools.connections.stored_logins import RowTokens, StoredLogins
from tools.connections.vault import Secret
from tools.support import redaction

pytestmark = pytest.mark.both_stores

TOLD = "The login of your connection mill was refused"


async def log_in(bot, row, provider):
    """Put new tokens in a row, as connecting does."""
    issued, vault = Issued(**provider.issue()), bot.app.pool.vault
    grant = Grant(user=USER, hosts=["127.0.0.1"], client=provider.client, issued=issued)
    secret = Secret(vault.open(row.secret, row.brought_by).settings, {"Test": grant.model_dump()})
    sealed = vault.seal(secret, row.brought_by)
    await bot.app.store.write(connections.change, row.id, secret=sealed)
    return issued.access_token


@pytest.fixture
async def row(bot, member, provider, dovecot):
    url = f"imap://kim%40example.org@127.0.0.1:{dovecot.port}"
    made = await connected.connect(member, "mill", SAYSO_IMAP_URL=url)
    await log_in(bot, made, provider)
    return await bot.app.store.read(connections.get, made.id)


@pytest.fixture
def tokens(bot, row, http):
    return RowTokens(bot.app.store, bot.app.pool.vault, http, row, "Test")


async def opened(bot, row):
    return await bot.app.pool.open(bot.app.store, row.id)


async def is_refused(bot, row):
    return (await bot.app.store.read(connections.get, row.id)).is_refused


async def test_two_stores_make_one_refresh(bot, row, tokens, provider, http):
    stale = await tokens.get()
    async with Store.open(bot.app.settings.store_url) as store:
        other = RowTokens(store, bot.app.pool.vault, http, row, "Test")
        got = await asyncio.gather(*(one.get(stale) for one in (tokens, other) * 3))
    assert set(got) == provider.access - {stale}
    assert provider.grants == ["refresh_token"]
    assert await tokens.get(got[0]) not in (stale, got[0])


async def test_the_lease_of_a_crashed_process_runs_out(bot, row, tokens, provider):
    store, stale = bot.app.store, await tokens.get()
    assert await store.write(refresh_leases.take, row.id, oauth.LOCK_SECONDS)
    assert not await store.write(refresh_leases.take, row.id, oauth.LOCK_SECONDS)
    waiting = asyncio.create_task(tokens.get(stale))
    bot.later += oauth.LOCK_SECONDS
    assert await waiting in provider.access - {stale}


@pytest.mark.parametrize("logs_in_again", [False, True])
async def test_a_late_refresh_is_kept_unless_a_newer_login_came(
    bot, row, tokens, provider, logs_in_again
):
    stale = await tokens.get()
    provider.answering.clear()
    asking = asyncio.create_task(tokens.get(stale))
    await until(lambda: provider.grants)
    asking.cancel()
    bot.later += 2 * oauth.LOCK_SECONDS
    newer = await log_in(bot, row, provider) if logs_in_again else None
    provider.answering.set()
    await oauth.finish_refreshes()
    current = await tokens.get()
    assert current != stale
    assert (current == newer) == logs_in_again
    assert await tokens.get(current) in provider.access


async def test_tokens_go_only_to_their_user_and_hosts(bot, row, http):
    logins = StoredLogins(bot.app.store, bot.app.pool.vault, http, row, bot.app.pool.guard)
    assert logins.login_for("SAYSO_IMAP_URL", "imap://kim%40example.org@127.0.0.1").tokens
    assert not logins.login_for("SAYSO_IMAP_URL", "imap://kim%40example.org@other.example").tokens


async def test_secrets_stay_hidden_among_many_logins(bot, member, tokens, provider, dovecot):
    await opened(bot, await connected.connect(member, "yard", SAYSO_IMAP_URL=dovecot.url()))
    await tokens.get(await tokens.get())
    for number in range(200):
        redaction.guard_tokens(f"the token of {number}.", holder=f"other {number}")
    secrets = {PASSWORD, *provider.access, *provider.refresh}
    assert set(map(redaction.redact, secrets)) == {"[hidden]"}


async def test_a_revocation_is_told_to_the_owner_alone(bot, row, provider, member, admin):
    provider.revoke()
    with pytest.raises(LoginRefused):
        await (await opened(bot, row)).mailbox.folders()
    await bot.settled()
    assert f"sayso connect --for {member.id} --name mill" in member.reads
    assert "sayso connect" not in admin.reads


async def test_a_refusal_is_told_once_though_another_service_works(bot, member, dovecot, radicale):
    wrong = str(URL(radicale.url).with_password("not-the-password"))
    row = await connected.connect(
        member, "mill", SAYSO_IMAP_URL=dovecot.url(), SAYSO_CARDDAV_URL=wrong
    )
    for _run in range(2):
        backends = await opened(bot, row)
        with pytest.raises(LoginRefused):
            await backends.address_book.search([])
        await backends.mailbox.folders()
        await bot.settled()
        await bot.start()
    assert member.reads.count(TOLD) == 1


async def test_a_login_that_works_again_is_told_at_its_next_failure(bot, member):
    is_accepted = False

    def check(*_arguments):
        return AuthResult(success=is_accepted, handled=False, message=None)

    async def go_on():
        pass

    options = {"hostname": "test", "auth_require_tls": False, "authenticator": check}
    port = await bot.listen(lambda: SMTP(bot.mailbox, **options))
    url = f"smtp://kim:smtp-password@127.0.0.1:{port}"
    row = await connected.connect(member, "mill", SAYSO_SMTP_URL=url)
    sender, errors = (await opened(bot, row)).sender, set()
    for is_accepted in (False, False, True, False):
        try:
            await sender.send(USER, [USER], b"Subject: Hello\r\n\r\n", go_on)
        except LoginRefused as error:
            errors.add(str(error))
        assert await is_refused(bot, row) != is_accepted
    await bot.settled()
    assert member.reads.count(TOLD) == 2
    assert errors == {
        "The login of the connection mill was refused. Its owner has been told, and must connect it "
        "again, with /connect."
    }


async def test_a_dead_server_is_no_refusal(bot, member, dovecot):
    row = await connected.connect(member, "mill", SAYSO_IMAP_URL=dovecot.url())
    dovecot.stop()
    with pytest.raises(ToolError, match="cannot be used"):
        await (await opened(bot, row)).mailbox.folders()
    assert not await is_refused(bot, row)


async def test_idle_back_ends_are_closed_and_others_are_not(bot, member, dovecot, monkeypatch):
    row = await connected.connect(member, "mill", SAYSO_IMAP_URL=dovecot.url())
    backends, closed = await opened(bot, row), []
    monkeypatch.setattr(backends.mailbox, "close", lambda: closed.append(row.id))
    await bot.app.pool.close_idle(bot.app.store)
    assert closed == []
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
    await bot.app.pool.close_idle(bot.app.store)
    assert closed == [row.id]
    assert await opened(bot, row) is not backends
