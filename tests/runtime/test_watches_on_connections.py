"""Watches on people's own mailboxes, on a real IMAP server."""

import asyncio
import contextlib
import itertools
import re
import threading
import types
from dataclasses import replace

import pytest
from yarl import URL

from bot.runtime import backoff, watcher
from storage import connections, people, reminders, watches
from storage.values import Role
from tests.connected import connect, share
from tests.doubles.model import call
from tests.runtime.test_watches import still_open, told, watch
from tests.servers.dovecot import letter
from tests.servers.mail_host import SilentServer, hosting
from tests.world import until
from tools.connections.imap import mailbox as imap
from tools.connections.imap import pool, server
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.connections.vault import Secret


@pytest.fixture
async def host(world, dovecot, monkeypatch):
    for name in ("TICK", "QUIET", "HELD", "LONGEST_BACKOFF"):
        monkeypatch.setattr(watcher, name, 0.05)
    monkeypatch.setattr(imap, "CROWDED_POLL_SECONDS", 0.05)
    # A wait doubles with each poll, so these quick ones would take it past a test's patience.
    monkeypatch.setattr(watcher, "LONGEST_WAIT", 16)
    monkeypatch.setattr(backoff, "FIRST", 0.05)
    with hosting(["ada", "mia", "new"]) as host:
        await world.start()
        yield host


async def watching(person, host, user, **arguments):
    await person.says("/help")
    row = await connect(person, user, SAYSO_IMAP_URL=host.url_of(user))
    await watch(person, **arguments)
    return row


async def hears(person, host, user, subject, **headers):
    host.deliver_to(user, letter(subject, **headers))
    await until(lambda: subject in told(person))
    await person.world.settled()


async def point_at(world, row, url):
    secret = Secret({"SAYSO_IMAP_URL": url, "SAYSO_MAIL_FROM": row.address})
    sealed = world.app.pool.vault.seal(secret, row.brought_by)

    def change(db):
        version = connections.get(db, row.id).version + 1
        connections.change(db, row.id, secret=sealed, version=version)

    await world.app.store.write(change)


@pytest.mark.parametrize("places", [50, 1], ids=["waiting", "crowded"])
async def test_each_hears_of_their_own_mail_once(world, host, admin, member, monkeypatch, places):
    monkeypatch.setattr(server, "MOST_WAITING", places)
    await watching(admin, host, "ada")
    await watching(member, host, "mia")
    await hears(admin, host, "ada", "Ada 1")
    await hears(member, host, "mia", "Mia 1")
    await world.kill()
    host.deliver_to("mia", letter("Mia 2"))
    await world.start()
    await hears(admin, host, "ada", "Ada 2", sender="ada@example.com")
    await hears(member, host, "mia", "Mia 3")
    assert told(admin) == ["Ada 1", "Ada 2"]
    assert told(member) == ["Mia 1", "Mia 2", "Mia 3"]


async def test_new_settings_and_a_removal_need_no_restart(
    world, host, member, clients, monkeypatch
):
    monkeypatch.setattr(server, "SPARE_SECONDS", 0.05)
    row = await watching(member, host, "mia")
    await hears(member, host, "mia", "Before")
    await point_at(world, row, host.url_of("new"))
    await hears(member, host, "new", "After")
    await world.app.store.write(connections.remove, row.id)
    await until(lambda: not still_open(clients))
    assert told(member) == ["Before", "After"]


async def test_a_blocked_owners_mailbox_is_not_read(
    world, host, admin, member, clients, monkeypatch
):
    monkeypatch.setattr(server, "SPARE_SECONDS", 0.05)
    await member.says("/help")
    row = await connect(member, "mia", SAYSO_IMAP_URL=host.url_of("mia"))
    await admin.says("/help")
    await share(world, row, person=admin.id)
    await watch(admin)
    await hears(admin, host, "mia", "Shared")
    await world.app.store.write(people.change, member.id, role=Role.BLOCKED)
    assert not await world.app.store.read(watches.to_serve)
    await until(lambda: not still_open(clients))


async def test_a_watch_and_what_it_told_end_with_the_share(world, host, admin, member, model):
    row = await watching(admin, host, "ada")
    await member.says("/help")
    await share(world, row, person=member.id)
    await watch(member)
    await hears(member, host, "ada", "Salary 4471")
    await member.asks("What came?")
    assert "4471" in model.last.text
    await world.app.store.write(connections.unshare, row.id, member.id, None)
    host.deliver_to("ada", letter("Later"))
    await until(lambda: "Watch 2 is cancelled" in member.reads)
    assert told(member) == ["Salary 4471"]
    await member.asks("What came?")
    assert "4471" not in model.last.text


async def test_a_turn_gets_an_id_that_names_the_connection(world, host, member, model):
    row = await watching(member, host, "mia", instruction="Read it")
    model.script(lambda asked: call("read_mail", id=re.findall(r"> id: (\S+)", asked.text)[-1]))
    host.deliver_to("mia", letter("Invoice", "Pay 4471"))
    await until(lambda: len(model.requests) == 2)
    assert f"> id: c{row.id}:" in model.last.text
    assert model.last.text.count("Pay 4471") == 2


async def test_no_turn_answers_what_sayso_sent_for_a_colleague(world, host, admin, member, model):
    await watching(admin, host, "ada")
    await watching(member, host, "mia", instruction="Reply")
    by_sayso = {"sender": "Ada@example.com", "Message_ID": "<1.sayso@example.com>"}
    await hears(member, host, "mia", "From her watch", **by_sayso)
    assert not model.requests
    host.deliver_to("mia", letter("From herself", sender="ada@example.com"))
    await until(lambda: model.requests)
    assert "From herself" in model.last.text


async def test_a_refused_login_waits_for_new_settings(world, host, admin, member, monkeypatch):
    row = await watching(member, host, "mia")
    await watching(admin, host, "ada")
    await hears(member, host, "mia", "Before")
    tries, log_in = [], pool._connect
    monkeypatch.setattr(pool, "_connect", lambda *given: tries.append(given[0]) or log_in(*given))
    await point_at(world, row, host.url_of("mia", password="wrong"))
    await until(lambda: "auth failed" in (host.root / "log").read_text())
    for number in range(3):  # Meanwhile an ordinary failure would have been retried.
        await hears(admin, host, "ada", f"Other {number}")
    assert [login.url.password for login in tries].count("wrong") == 1
    assert "refuses my login" not in admin.reads
    await point_at(world, row, host.url_of("mia"))
    await hears(member, host, "mia", "Mended")


async def test_dozens_of_silent_servers_hold_up_nobody(world, host, admin, member, monkeypatch):
    monkeypatch.setattr(pool, "REPLY_SECONDS", 3600)  # No call to them ever ends by itself.
    await member.says("/help")
    await watching(admin, host, "ada")
    async with contextlib.AsyncExitStack() as stack:
        silent = [await stack.enter_async_context(SilentServer()) for _ in range(40)]
        first = await watching(member, host, "mia")
        (original,) = await world.app.store.read(watches.on, first.id)
        for number, one in enumerate(silent):
            url = f"imap://mia:secret@127.0.0.1:{one.port}"
            row = await connect(member, f"dead{number}", SAYSO_IMAP_URL=url)
            await world.app.store.write(_copy_watch, original, row.id)
            backends = await world.app.pool.open(world.app.store, row.id)
            stack.callback(asyncio.create_task(backends.mailbox.folders()).cancel)
        await until(lambda: all(len(one.callers) == 2 for one in silent))
        await hears(admin, host, "ada", "Alive")
        assert "Alive" in await admin.gets(call("search_mail"))
        async with asyncio.timeout(60):
            await world.kill()


def _copy_watch(db, reminder, connection_id):
    reminders.add(
        db,
        reminder.conversation_id,
        reminder.author,
        text="",
        is_task=False,
        trusted=True,
        cron="",
        zone="",
        due_at=None,
        watch=replace(reminder.watch, connection_id=connection_id),
    )


def mailbox_at(url):
    return imap.ImapMailbox(Login("SAYSO_IMAP_URL", URL(url)))


async def test_stuck_logins_do_not_keep_others_from_their_server(monkeypatch):
    monkeypatch.setattr(server, "SLOW_SECONDS", 0.01)
    monkeypatch.setattr(pool, "REPLY_SECONDS", 3600)
    async with SilentServer() as silent:
        urls = [f"imap://user{number}:secret@127.0.0.1:{silent.port}" for number in range(30)]
        calls = [asyncio.create_task(mailbox_at(url).folders()) for url in urls]
        await until(lambda: len(silent.callers) == len(urls))
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(outcome, MailboxUnavailable)


async def test_a_login_that_ends_after_its_watch_is_closed(dovecot, clients, monkeypatch):
    begun, released, log_in = threading.Event(), threading.Event(), pool._connect

    def held(*given):
        begun.set()
        released.wait(60)
        return log_in(*given)

    monkeypatch.setattr(pool, "_connect", held)
    looking = asyncio.create_task(mailbox_at(dovecot.url()).inbox_state())
    await until(begun.is_set)
    looking.cancel()
    await asyncio.wait([looking])
    released.set()
    await until(lambda: clients and not still_open(clients))


@types.coroutine
def cancelled_after(waits, work):
    """Run a coroutine for so many of its waits, and cancel it in the next one, if there is one."""
    steps = work.__await__()
    for _ in range(waits):
        try:
            yield next(steps)
        except StopIteration:
            return
    asyncio.current_task().cancel()
    yield from steps


async def test_a_watch_leaves_no_connection_open_wherever_it_is_cancelled(
    world, host, member, clients, monkeypatch
):
    monkeypatch.setattr(server, "SPARE_SECONDS", 0.01)
    await member.says("/help")
    row = await connect(member, "mia", SAYSO_IMAP_URL=host.url_of("mia"))
    mailbox = (await world.app.pool.open(world.app.store, row.id)).mailbox

    async def look_and_wait():
        await mailbox.wait_for_mail(await mailbox.inbox_state(), 0.01, asyncio.Event())

    async def cancelled(waits):
        await cancelled_after(waits, look_and_wait())

    for waits in itertools.count():
        task = asyncio.create_task(cancelled(waits))
        await asyncio.wait([task])
        await until(lambda: not still_open(clients))
        if not task.cancelled():
            break
    task.result()
    assert waits > 5


async def test_many_logins_stay_under_the_servers_limit(dovecot, clients, monkeypatch):
    for name in ("MOST_WAITING", "MOST_WORKING", "MOST_SPARE"):
        monkeypatch.setattr(server, name, 2)
    monkeypatch.setattr(server, "SLOW_SECONDS", 600)
    counts, log_in = [], pool._connect
    monkeypatch.setattr(
        pool, "_connect", lambda *given: counts.append(len(still_open(clients))) or log_in(*given)
    )
    mailboxes = [mailbox_at(dovecot.url()) for _ in range(20)]

    async def wait(mailbox):
        await mailbox.wait_for_mail(await mailbox.inbox_state(), 0.2, asyncio.Event())

    await asyncio.gather(*map(wait, mailboxes))
    assert max(counts) < 6
    assert len(still_open(clients)) == 2


@pytest.mark.parametrize(
    ("code", "kind"), [("UNAVAILABLE", MailboxUnavailable), ("AUTHENTICATIONFAILED", LoginRefused)]
)
async def test_a_busy_server_has_not_refused_the_password(code, kind):
    async def answer(reader, writer):
        writer.write(b"* OK Ready\r\n")
        while line := await reader.readline():
            tag, command = line.split()[:2]
            if command == b"CAPABILITY":
                writer.write(b"* CAPABILITY IMAP4rev1\r\n" + tag + b" OK Done\r\n")
            else:
                writer.write(tag + f" NO [{code}] Not now\r\n".encode())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listening:
        port = listening.sockets[0].getsockname()[1]
        with pytest.raises(MailboxUnavailable) as raised:
            await mailbox_at(f"imap://ada:secret@127.0.0.1:{port}").folders()
    assert raised.type is kind
