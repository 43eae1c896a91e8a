"""IMAP servers that search badly, limit connections, or cannot read a mail."""

import asyncio
import logging
import socket

import pytest
from imapclient import IMAPClient
from yarl import URL

from tests.servers import dovecot as dovecot_server
from tests.servers.dovecot import letter
from tests.servers.imap_habits import adopt, netease, qq, refusing, yahoo
from tools.builtin.mail import bodies
from tools.connections import smtp
from tools.connections.imap import pool, threads
from tools.connections.imap.client import Client
from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.login import Login
from tools.connections.mailbox import (
    MailboxUnavailable,
    Query,
    SearchUnsupported,
    ThreadIncomplete,
)


@pytest.fixture
def mailbox(dovecot):
    mailbox = ImapMailbox(dovecot.login())
    yield mailbox
    mailbox.close()


def subjects(mails):
    return [mail.headers.subject for mail in mails]


async def found(mailbox, **conditions):
    return (await mailbox.search(Query(**conditions), 50)).mails


def deliver_thread(dovecot):
    dovecot.deliver(letter("Lunch", Message_ID="<1@x>"))
    dovecot.deliver(letter("Sale", "A coupon."))
    dovecot.deliver(letter("Re: Lunch", In_Reply_To="<1@x>"))


@pytest.mark.parametrize("habit", [qq, netease, refusing])
async def test_a_wrong_answer_to_a_search_is_noticed(dovecot, mailbox, monkeypatch, habit):
    deliver_thread(dovecot)
    adopt(monkeypatch, habit)
    for conditions in ({"text": "coupon"}, {"sender": "kim"}, {"text": "счёт"}):
        with pytest.raises(SearchUnsupported):
            await found(mailbox, **conditions)
    mails = await found(mailbox)
    with pytest.raises(SearchUnsupported):
        await mailbox.containing(mails, "coupon")


@pytest.mark.parametrize("habit", [qq, netease, yahoo])
async def test_threads_and_copies_need_no_search(dovecot, mailbox, monkeypatch, habit):
    deliver_thread(dovecot)
    adopt(monkeypatch, habit)
    reply = (await found(mailbox))[0]
    assert subjects(await mailbox.thread(reply)) == ["Lunch", "Re: Lunch"]
    first = letter("First")
    for content in (first, first, letter("Second")):
        await mailbox.file_sent(content)
    assert dovecot.subjects("Sent") == ["First", "Second"]
    monkeypatch.setattr(threads, "MOST_SCANNED", 2)
    with pytest.raises(ThreadIncomplete) as incomplete:
        await mailbox.thread(reply)
    assert subjects(incomplete.value.mails) == ["Re: Lunch"]


async def test_a_hit_without_the_words_is_not_confirmed(dovecot, mailbox):
    deliver_thread(dovecot)
    assert subjects(await bodies.confirmed(mailbox, await found(mailbox), "coupon")) == ["Sale"]


async def test_no_term_waits_for_a_server_with_literal_minus(dovecot, mailbox, caplog):
    dovecot.capabilities = "IMAP4rev1 LITERAL-"
    dovecot.restart()
    dovecot.deliver(letter("Счёт (urgent)"))
    with caplog.at_level(logging.DEBUG, "imapclient"):
        assert len(await found(mailbox, text="счёт (urgent)")) == 1
    assert "+}" in caplog.text
    assert "< b'+ " not in caplog.text


async def test_gmail_is_asked_in_its_own_terms(dovecot, mailbox, monkeypatch):
    deliver_thread(dovecot)
    asked, fetch = [], IMAPClient.fetch

    def gmail(keys):
        if "X-GM-RAW" in keys or "X-GM-THRID" in keys:
            asked.append(keys[-2:])
            return [*keys[:-2], "SUBJECT", "Lunch"]
        return keys

    def with_threads(client, uids, items):
        if items == ["X-GM-THRID"]:
            return {uid: {b"X-GM-THRID": 77} for uid in uids}
        return fetch(client, uids, items)

    dovecot.capabilities = "IMAP4rev1 LITERAL- X-GM-EXT-1"
    dovecot.restart()
    adopt(monkeypatch, gmail)
    monkeypatch.setattr(Client, "fetch", with_threads)
    reply, _first = await found(mailbox, text="lunch in:trash")
    assert subjects(await mailbox.thread(reply)) == ["Lunch", "Re: Lunch"]
    assert asked == [["X-GM-RAW", b'"lunch" "in:trash"'], ["X-GM-THRID", 77]]


async def test_a_mail_is_not_formatted_for_the_log(dovecot, mailbox, caplog):
    dovecot.deliver(letter("Large", "Marker 4471"))
    with caplog.at_level(logging.DEBUG, "imapclient"):
        assert await mailbox.contents(await found(mailbox))
    assert "Marker 4471" not in caplog.text


def damage(dovecot, subject):
    for file in (dovecot.root / "mail").glob("*/*"):
        if file.is_file() and f"Subject: {subject}".encode() in file.read_bytes():
            file.chmod(0)


async def test_one_unreadable_mail_hides_no_other(dovecot, mailbox):
    cursor = await mailbox.cursor()
    for subject in ("Before", "Damaged", "After"):
        dovecot.deliver(letter(subject, "The boiler."))
    damage(dovecot, "Damaged")
    for query in (Query(), Query(text="boiler")):
        page = await mailbox.search(query, 50)
        assert (subjects(page.mails), page.unreadable) == (["After", "Before"], 1)
    new = [mail async for page in mailbox.changes(cursor) for mail in page.mails]
    assert subjects(new) == ["Before", "After"]


async def test_no_mail_is_passed_over_while_the_server_can_read_none(dovecot, mailbox):
    cursor = await mailbox.cursor()
    deliver_thread(dovecot)
    damage(dovecot, "")
    with pytest.raises(MailboxUnavailable, match="cannot read any"):
        await anext(mailbox.changes(cursor))


async def test_a_connection_that_died_silently_is_replaced(dovecot, monkeypatch):
    monkeypatch.setattr(pool, "NOOP_SECONDS", 0.05)
    connections = pool.Pool(dovecot.login())
    dead = await connections.run(lambda session: session.client)
    monkeypatch.setattr(dead._imap, "send", lambda data: None)  # Nothing reaches the server.
    timeouts, shutdown = {}, socket.socket.shutdown

    def noting(sock, how):
        timeouts.setdefault(sock, sock.gettimeout())
        shutdown(sock, how)

    monkeypatch.setattr(socket.socket, "shutdown", noting)
    assert await connections.run(lambda session: session.client) is not dead
    assert timeouts[dead.socket()] == 0.05


@pytest.fixture
def one_connection(dovecot, monkeypatch):
    settings = dovecot_server.SETTINGS + "mail_max_userip_connections = 1\n"
    monkeypatch.setattr(dovecot_server, "SETTINGS", settings)
    dovecot.restart()


async def test_a_limit_is_no_refused_login(dovecot, one_connection, monkeypatch):
    class Tokens:
        async def get(self, refused=""):
            assert not refused
            return "good"

    monkeypatch.setattr(pool, "LIMIT_PAUSES", ())
    dovecot.tokens.add("good")
    with dovecot.client():
        for login in (dovecot.login(), dovecot.login(tokens=Tokens())):
            with pytest.raises(pool.TooManyConnections):
                await ImapMailbox(login).folders()


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("command", ["search", "idle"])
async def test_a_mail_that_comes_just_as_a_wait_begins_ends_it(dovecot, monkeypatch, command, tls):
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.authority))
    dovecot.deliver(letter("Old"))
    mailbox = ImapMailbox(dovecot.login(tls))
    state = await mailbox.inbox_state()
    late, send = [letter("New")], getattr(Client, command)

    def after_a_mail(client, *arguments, **options):
        if late:
            dovecot.deliver(late.pop())
        return send(client, *arguments, **options)

    monkeypatch.setattr(Client, command, after_a_mail)
    async with asyncio.timeout(60):
        assert await mailbox.wait_for_mail(state, 3600, asyncio.Event()) != state
    mailbox.close()


def test_a_quiet_inbox_is_no_news_and_its_connection_still_waits_for_answers(dovecot):
    with pool._connect(dovecot.login(), "") as client:
        client.select_folder("INBOX")
        client.idle()
        assert not client.has_heard_of_mail()
        assert client.socket().gettimeout() == pool.REPLY_SECONDS
        client.idle_done()


async def test_a_watch_and_the_tools_share_the_only_connection(one_connection, mailbox):
    state = await mailbox.inbox_state()
    waiting = asyncio.create_task(mailbox.wait_for_mail(state, 600, asyncio.Event()))
    await asyncio.sleep(0)
    assert await asyncio.gather(*(found(mailbox) for _ in range(4))) == [[]] * 4
    assert await waiting == state


async def test_the_copy_in_sent_outlasts_an_outage(dovecot, mailbox, world, monkeypatch):
    async def go_on():
        pass

    monkeypatch.setattr(smtp, "COPY_SECONDS", 0.1)
    sender = smtp.SmtpSender(Login("SAYSO_SMTP_URL", URL(world.env["SAYSO_SMTP_URL"])), mailbox)
    dovecot.stop()
    await sender.send("a@example.com", ["kim@example.org"], letter("Late"), go_on, keep_copy=True)
    dovecot.start()
    await asyncio.gather(*sender._copying)
    assert dovecot.subjects("Sent") == ["Late"]
