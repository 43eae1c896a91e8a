"""Connections to a real IMAP server."""

import asyncio
import dataclasses
import threading

import pytest

from tests.servers.dovecot import letter
from tools import ToolError
from tools.builtin.mail import searching
from tools.builtin.mail.folders import Folders
from tools.builtin.mail.imap import LoginRefused, Mailbox
from tools.connections.login import Login


class Tokens:
    def __init__(self, *tokens):
        self.tokens, self.refused = list(tokens), []

    async def get(self, refused=""):
        self.refused.append(refused)
        return self.tokens.pop(0)


def names(client):
    return Folders(client).names


async def test_tls_needs_a_trusted_certificate(dovecot, monkeypatch):
    monkeypatch.setattr(Login, "is_local", False)  # So imap:// must use STARTTLS.
    logins = [dovecot.login(tls=True), dovecot.login()]
    for login in logins:
        with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
            await Mailbox(login).run(names)
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.authority))
    for login in logins:
        assert (await Mailbox(login).run(lambda c: c.socket().version())).startswith("TLS")


async def test_a_refused_token_is_replaced_once(dovecot):
    dovecot.tokens.add("fresh")
    tokens = Tokens("stale", "fresh")
    assert "INBOX" in await Mailbox(dovecot.login(tokens=tokens)).run(names)
    assert tokens.refused == ["", "stale"]
    with pytest.raises(LoginRefused):
        await Mailbox(dovecot.login(tokens=Tokens("stale", "worse", "fresh"))).run(names)


async def test_a_wrong_password_names_the_setting(dovecot):
    login = dovecot.login()
    wrong = dataclasses.replace(login, url=login.url.with_password("wröng"))
    with pytest.raises(LoginRefused, match="SAYSO_IMAP_URL"):
        await Mailbox(wrong).run(names)


async def test_two_connections_serve_everybody_though_a_caller_gives_up(dovecot):
    mailbox, started, release = Mailbox(dovecot.login()), threading.Event(), threading.Event()
    used = []

    def hang(client):
        used.append(client)
        started.set()
        release.wait()

    abandoned = asyncio.create_task(mailbox.run(hang))
    await asyncio.to_thread(started.wait)
    abandoned.cancel()
    await asyncio.gather(*(mailbox.run(used.append) for _ in range(8)))
    release.set()
    assert len(set(used)) == 2


async def test_a_lost_connection_is_replaced(dovecot):
    mailbox = Mailbox(dovecot.login())
    await mailbox.run(names)
    dovecot.restart()
    assert "INBOX" in await mailbox.run(names)


def test_a_term_is_never_a_command(dovecot):
    terms = ["(urgent)", "{3}", 'a"b\\', "发票", "счёт", "*", "x\r\nA1 CREATE planted"]
    for term in terms:
        dovecot.deliver(letter("Note", f"See {term} here", f"Zoë {len(term)} <z@example.org>"))
    with dovecot.client() as client:
        client.select_folder("INBOX")
        for uid, term in enumerate(terms, 1):
            assert searching.search(client, searching.criteria(term, "Zoë")) == [uid], term
            assert not searching.search(client, searching.criteria(sender=term))
        assert "planted" not in names(client)
