"""Connections to a real IMAP server."""

import asyncio
import dataclasses
import threading

import pytest

from tests.servers.dovecot import letter
from tools import ToolError
from tools.connections.imap.mailbox import ImapMailbox, check
from tools.connections.imap.moves import NewIds
from tools.connections.imap.pool import Pool
from tools.connections.imap.session import OpenFolder
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable, Query


class Tokens:
    def __init__(self, *tokens):
        self.tokens, self.refused = list(tokens), []

    async def get(self, refused=""):
        self.refused.append(refused)
        return self.tokens.pop(0)


def names(session):
    return session.folders.names


async def test_tls_needs_a_trusted_certificate(dovecot, monkeypatch):
    monkeypatch.setattr(Login, "is_local", False)  # So imap:// must use STARTTLS.
    logins = [dovecot.login(tls=True), dovecot.login()]
    for login in logins:
        with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
            await Pool(login).run(names)
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.authority))
    for login in logins:
        assert (await Pool(login).run(lambda s: s.client.socket().version())).startswith("TLS")


async def test_a_refused_token_is_replaced_once(dovecot):
    dovecot.tokens.add("fresh")
    tokens = Tokens("stale", "fresh")
    assert "INBOX" in await Pool(dovecot.login(tokens=tokens)).run(names)
    assert tokens.refused == ["", "stale"]
    with pytest.raises(LoginRefused):
        await Pool(dovecot.login(tokens=Tokens("stale", "worse", "fresh"))).run(names)


async def test_a_wrong_password_names_the_setting(dovecot):
    login = dovecot.login()
    wrong = dataclasses.replace(login, url=login.url.with_password("wröng"))
    with pytest.raises(LoginRefused, match="SAYSO_IMAP_URL"):
        await Pool(wrong).run(names)


async def test_two_connections_serve_everybody_though_a_caller_gives_up(dovecot):
    pool, started, release = Pool(dovecot.login()), threading.Event(), threading.Event()
    used = []

    def hang(session):
        used.append(session.client)
        started.set()
        release.wait()

    abandoned = asyncio.create_task(pool.run(hang))
    await asyncio.to_thread(started.wait)
    abandoned.cancel()
    await asyncio.gather(*(pool.run(lambda s: used.append(s.client)) for _ in range(8)))
    release.set()
    assert len(set(used)) == 2


async def test_a_lost_connection_is_replaced(dovecot):
    pool = Pool(dovecot.login())
    await pool.run(names)
    dovecot.restart()
    assert "INBOX" in await pool.run(names)


async def test_closing_does_not_wait_for_a_silent_server(dovecot):
    pool, reading = Pool(dovecot.login()), threading.Event()

    def hang(session):
        reading.set()
        session.client._imap._get_line()  # Nothing was asked, so nothing comes.

    job = asyncio.create_task(pool.run(hang))
    await asyncio.to_thread(reading.wait)
    pool.close()
    with pytest.raises((MailboxUnavailable, ValueError)) as ended:
        await job
    assert not isinstance(ended.value.__cause__, TimeoutError)


async def test_a_copy_that_the_server_filed_is_not_doubled(dovecot):
    mailbox, filed = ImapMailbox(dovecot.login()), letter("Filed")
    dovecot.deliver(filed, "Sent")
    await mailbox.file_sent(filed)
    await mailbox.file_sent(letter("New"))
    assert dovecot.subjects("Sent") == ["Filed", "New"]


async def test_a_missing_special_folder_is_created(dovecot):
    del dovecot.special["Sent"]
    dovecot.restart()
    await ImapMailbox(dovecot.login()).file_sent(letter("New"))
    assert dovecot.subjects("Sent") == ["New"]


async def test_a_folders_name_is_never_a_command(dovecot):
    with pytest.raises(ToolError, match="is gone"):
        await ImapMailbox(dovecot.login()).search(Query('x"\r\nA1 DELETE Trash'), 1)


async def test_the_doctor_counts_the_inbox(dovecot):
    dovecot.deliver(letter("One"))
    assert await check(dovecot.login()) == "1 in the inbox at 127.0.0.1"


def test_an_id_is_made_as_release_0_2_made_it():
    assert OpenFolder("INBOX", 1798895519, 1).id_of(1) == "bczhjyhtyun-1"


def test_a_mail_that_gets_an_earlier_id_back_is_not_chased_for_ever():
    new_ids = NewIds()
    new_ids.note("a", "b")
    new_ids.note("b", "a")
    assert [new_ids.current(id) for id in "ab"] == ["a", "a"]
