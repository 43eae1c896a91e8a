"""`sayso connect --for`, the key and the doctor, beside a running bot and against real servers."""

# ruff: noqa: F811

import asyncio
import os
import stat
import zipfile

import pytest
from yarl import URL

from bot import settings
from bot.cli import backups
from bot.cli.connect_for import connect_for
from bot.runtime import doctor
from bot.settings import SettingsError, connection_file
from storage import audit, connections, people
from storage.ids import External
from storage.values import Capability
from tests import connected, databases
from tests.doubles.oauth import Provider
from tests.operations.test_connect import ADDRESS, converse, records  # noqa: F401
from tests.servers.dovecot import PASSWORD, USER
from tests.servers.ports import free_port
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tests.world import until
from tools.connections import providers
from tools.connections.providers import Service
from tools.connections.vault import KeyFault


@pytest.fixture
def connect(bot, member, dovecot, tmp_path_factory):
    """Connect from a file, and return the rows. A setting that is "" is left out."""

    async def run(who=str(member.id), name="", new_key=False, **instead):
        values = {"SAYSO_IMAP_URL": dovecot.url(), "SAYSO_MAIL_FROM": ADDRESS} | instead
        file = tmp_path_factory.mktemp("logins") / "kim.env"
        file.write_text("".join(f"{key}={value}\n" for key, value in values.items()))
        await asyncio.to_thread(connect_for, settings.load(), who, "", name, file, new_key)
        return await rows(bot)

    return run


async def rows(bot):
    return await bot.app.store.read(connections.everyones)


async def folders(bot, row):
    backends = await bot.app.pool.open(bot.app.store, row.id)
    return (await backends.mailbox.folders()).names


async def findings():
    return {finding[0]: finding for finding in await doctor.findings(settings.load())}


async def test_a_running_bot_takes_up_a_connection(bot, member, dovecot, radicale, tmp_path):
    await member.says("/whoami")
    lines = [
        "# Mia's",
        f'export SAYSO_IMAP_URL="{dovecot.url()}"',
        f"sayso_smtp_url = {bot.env['SAYSO_SMTP_URL']}",
        f"SAYSO_CALDAV_URL='{radicale.url}'",
        f"SAYSO_MAIL_FROM=Mia Mühle <{ADDRESS}>",
        "SAYSO_ADMINS=ignored",
    ]
    (file := tmp_path / "mia.env").write_bytes("\r\n".join(lines).encode("utf-16"))
    code, output = await bot.command("connect", "--for", str(member.id), "--env-file", str(file))
    assert code == 0, output
    (row,) = await rows(bot)
    assert (row.owner, row.name, row.address) == (member.id, "office", ADDRESS)
    assert row.capabilities == [Capability.MAILBOX, Capability.SENDER, Capability.CALENDAR]
    assert PASSWORD.encode() not in row.secret + output.encode()
    assert "INBOX" in await folders(bot, row)
    await until(lambda: "/busy off" in member.reads)
    assert (await bot.app.store.read(audit.counts))["connected"] == 1
    assert not (bot.home / ".env").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "sets none of"),
        ("IMAP_URL=imaps://a:hunter2@h", "Did you mean SAYSO_IMAP_URL"),
        ("SAYSO_IMAP_URL=https://a:hunter2@h", "SAYSO_IMAP_URL: must look like imaps"),
        ("SAYSO_IMAP_URL=imaps://a:hunter2#1@h", "%23"),
        ('\nSAYSO_IMAP_URL="imaps://a:hunter2@h', "line 2"),
        ("SAYSO_IMAP_URL=imaps://a@h", "no password"),
        ("SAYSO_SMTP_URL=smtps://a:hunter2@h", "SAYSO_MAIL_FROM must be set"),
        ("SAYSO_CALDAV_URL=http://a:hunter2@h", "https://"),
        (None, "does not exist"),
    ],
)
def test_a_mistake_in_the_file_names_its_cause(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "kim.env").write_text(text)
    with pytest.raises(SettingsError, match=cause) as error:
        connection_file.read(tmp_path / "kim.env")
    assert "hunter2" not in str(error.value)


async def test_a_refusal_names_its_cause_and_stores_nothing(bot, connect, outsider):
    dead = f"http://kim:password@127.0.0.1:{free_port()}/"
    for arguments, cause in [
        ({"SAYSO_CALDAV_URL": dead}, r"failed: Calendar \(SAYSO_CALDAV_URL, at 127.0.0.1:\d+\)\."),
        ({"who": str(outsider.id)}, "no member or admin"),
        ({"who": "Mia"}, "takes a person's id"),
        ({"who": "@nobody"}, "names nobody"),
        ({"name": "Main"}, "reserved"),
        ({"name": "two words"}, "one word"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            await connect(**arguments)
    assert await rows(bot) == []
    assert not (bot.home / "secret.key").exists()


async def test_only_the_same_account_keeps_its_row_and_shares(bot, connect, member2, dovecot):
    store = bot.app.store
    (first,) = await connect(name="mill")
    await connected.share(bot, first, member2.id)
    await store.write(connections.change, first.id, is_refused=True, shows_busy=False)
    (again,) = await connect(name="Mill")
    assert (again.id, again.version, again.is_refused) == (first.id, 2, False)
    assert len(await store.read(connections.in_private, member2.id)) == 1
    with pytest.raises(SettingsError, match="is shared with"):
        await connect(str(member2.id), "MILL")
    (other,) = await connect(name="mill", SAYSO_MAIL_FROM="lee@example.com")
    assert other.id != first.id
    assert not other.shows_busy
    assert await store.read(connections.in_private, member2.id) == []


async def test_a_default_name_never_replaces_another_address(bot, connect, member):
    await bot.app.store.write(people.note_username, External("telegram", str(member.id)), "mia")
    for address in ("kim@mill.example", "kim@yard.example", "main@x.example", "kim@yard.example"):
        found = await connect("@Mia", SAYSO_MAIL_FROM=address)
    assert [row.name for row in found] == ["kim", "kim-yard", "main-x"]


async def test_oauth_tokens_go_into_the_row(bot, member, converse, dovecot, monkeypatch):
    provider = Provider()
    provider.url, provider.access = await bot.serve(provider.app), dovecot.tokens
    provider.waiting = []
    urls = f"{provider.url}/device", f"{provider.url}/token"
    oauth = providers.OAuth(*urls, "mail", True, "Register.", only_way_to=[Service.IMAP])
    servers = {Service.IMAP: f"imap://{USER}@127.0.0.1:{dovecot.port}"}
    known = providers.Provider("Test", ["example.com"], servers, oauth=oauth)
    monkeypatch.setattr(providers, "PROVIDERS", [known])
    monkeypatch.setattr("tests.servers.dovecot.USER", ADDRESS)
    monkeypatch.setattr("bot.cli.connect.connect", lambda given: connect_for(given, str(member.id)))
    await converse(("Mail address", ADDRESS), ("127.0.0.1", "y"), ("Client id", "ours"))
    (row,) = await rows(bot)
    dovecot.tokens.clear()
    assert "INBOX" in await folders(bot, row)
    assert provider.grants[-1] == "refresh_token"
    assert not (bot.home / "tokens").exists()
    assert not (bot.home / ".env").exists()


async def test_the_doctor_names_owner_connection_and_service(bot, connect, member, radicale):
    await member.says("/whoami")
    await connect(name="mill")
    wrong = str(URL(radicale.url).with_password("not-the-password"))
    await connected.connect(member, "diary", SAYSO_CALDAV_URL=wrong)
    found = await findings()
    assert found["Connection mill of Mia: Mailbox"].verdict == "ok"
    assert found["Connection diary of Mia: Calendar"].verdict == "FAILED"
    assert found["Connections' key"].verdict == "ok"
    assert not any(row.is_refused for row in await rows(bot)), "its owner would never be told"


@pytest.mark.own_store
@pytest.mark.parametrize("instead", [None, "", "another key, just as long"])
async def test_a_lost_key_is_named_and_destroys_nothing(bot, connect, admin, instead):
    (row,) = await connect()
    file = bot.home / "secret.key"
    key = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    file.unlink() if instead is None else file.write_text(instead)
    await bot.start()
    await until(lambda: "their key is missing or wrong" in admin.reads)
    with pytest.raises(KeyFault, match=r"secret\.key"):
        await folders(bot, row)
    with pytest.raises(SettingsError, match=r"secret\.key"):
        await connect()
    assert (await findings())["Connections' key"].verdict == "FAILED"
    assert file.exists() == (instead is not None)
    assert await rows(bot) == [row]
    file.write_text(key)
    assert "INBOX" in await folders(bot, row)


@pytest.mark.own_store
async def test_a_new_key_is_made_when_asked_for(bot, connect):
    await connect()
    (bot.home / "secret.key").unlink()
    (row,) = await connect(new_key=True)
    assert "INBOX" in await folders(bot, row)


def test_a_short_key_is_refused():
    os.environ["SAYSO_SECRET_KEY"] = "hunter2"
    with pytest.raises(SettingsError, match="SAYSO_SECRET_KEY: must be one line of 32"):
        settings.load()


@pytest.mark.own_store
@pytest.mark.parametrize("key", ["", "a key that is only in the environment"])
async def test_a_full_backup_carries_the_key(bot, connect, tmp_path, key):
    await bot.start(SAYSO_SECRET_KEY=key)
    (row,) = await connect()
    await asyncio.to_thread(backups.back_up_all, settings.load(), tmp_path / "all.zip")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        assert archive.namelist().count("secret.key") == 1
    await bot.kill()
    elsewhere = {"SAYSO_HOME": str(tmp_path / "new"), "SAYSO_SECRET_KEY": ""}
    os.environ.update(elsewhere)
    await asyncio.to_thread(backups.restore, tmp_path / "all.zip")
    await bot.start(**elsewhere)
    assert "INBOX" in await folders(bot, row)


@pytest.mark.own_store
async def test_a_connection_moves_to_postgresql(bot, connect):
    with databases.fresh("postgresql") as url:
        (row,) = await connect()
        await bot.kill()
        code, output = await bot.command("move", url)
        assert code == 0, output
        assert "set SAYSO_SECRET_KEY" in output
        await bot.start(SAYSO_DATABASE_URL=url)
        assert "INBOX" in await folders(bot, row)
        await bot.kill()
