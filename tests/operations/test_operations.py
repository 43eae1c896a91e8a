import asyncio
import contextlib
import json
import resource
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from bot.platforms.telegram import webhook
from bot.runtime import intake, server
from storage import Store, flags, retention, seen_events, tables
from storage.engine import schema
from tests import databases
from tests.clock import at_noon
from tests.doubles.model import Fail, call, mail, never, say
from tests.doubles.telegram import TOKEN
from tests.servers.ports import free_port
from tests.world import KEY, until

own_store = pytest.mark.own_store


@pytest.fixture
def listen():
    return f"127.0.0.1:{free_port()}"


async def fetch(listen, path, method="GET", **options):
    async with aiohttp.request(method, f"http://{listen}{path}", **options) as response:
        return response.status, await response.text()


async def post(world, listen, update, secret=None):
    await until(lambda: world.telegram.webhook)
    headers = {webhook.HEADER: secret or world.telegram.webhook["secret_token"]}
    return (await fetch(listen, "/hook/", "POST", json=update, headers=headers))[0]


async def test_a_webhook_checks_its_caller_and_changing_over_loses_nothing(
    bot, model, member, listen
):
    polled = member.sends("One")
    await bot.settled()
    await bot.start(SAYSO_WEBHOOK_URL="https://bot.example.com/hook/", SAYSO_LISTEN=listen)
    hooked = member.sends("Two")
    assert await post(bot, listen, hooked, secret="wröng") == 403
    assert await post(bot, listen, {"update_id": 5, "x": "x" * (2 << 20)}) == 413
    assert await post(bot, listen, ["nonsense"]) == 400
    assert [await post(bot, listen, update) for update in (polled, hooked, hooked)] == [200] * 3
    await until(lambda: len(member.sees) == 2)

    member.sends("Three")
    await bot.start(SAYSO_WEBHOOK_URL="")
    await bot.settled()
    assert [text.split()[0] for text in model.last.words] == ["One", "Two", "Three"]
    assert not bot.telegram.webhook


@own_store
async def test_a_stuck_store_confirms_nothing_and_fails_the_health_check(
    world, member, listen, monkeypatch
):
    monkeypatch.setattr(webhook, "COMMIT_SECONDS", 0.2)
    await world.start(SAYSO_WEBHOOK_URL="https://bot.example.com/hook/", SAYSO_LISTEN=listen)
    await until(lambda: world.telegram.webhook)
    assert await fetch(listen, "/healthz") == (200, "ok")
    monkeypatch.setattr(server, "STORE_SECONDS", 0.2)
    update = member.sends("Hello")
    other = sqlite3.connect(world.home / "sayso.db", timeout=30, check_same_thread=False)
    with contextlib.closing(other):
        # In a thread, since the bot needs the event loop to end a transaction of its own.
        await asyncio.to_thread(other.execute, "begin immediate")
        assert await post(world, listen, update) == 503
        assert await fetch(listen, "/healthz") == (503, "The store is stuck.")
    await until(lambda: member.sees)
    assert await post(world, listen, update) == 200 and len(member.sees) == 1


async def test_stuck_polling_fails_the_health_check(world, listen, monkeypatch):
    monkeypatch.setattr(intake, "STUCK_AFTER", 0)
    world.telegram.fail("getUpdates", never)
    await world.start(SAYSO_LISTEN=listen)
    await until(lambda: world.telegram.called("getUpdates"))
    assert await fetch(listen, "/healthz") == (503, "Intake is stuck.")
    assert (await fetch(listen, "/metrics"))[0] == 404


async def test_metrics_need_their_token_and_hold_no_content(world, model, member, admin, listen):
    at_noon(world)
    await world.start(SAYSO_LISTEN=listen, SAYSO_METRICS_TOKEN="m3trics")
    model.script(mail(), say("Sent."), mail(subject="Two"))
    await member.taps(await member.says("Mail Kim"), "Approve")
    await member.says("Again")
    assert (await fetch(listen, "/metrics", headers={"Authorization": "Bearer no"}))[0] == 401
    _, text = await fetch(listen, "/metrics", headers={"Authorization": "Bearer m3trics"})
    for line in (
        "sayso_turns_total 3",
        "sayso_model_seconds_count 3",
        'sayso_queue_depth{queue="requests"} 1',
        'sayso_decisions_total{event="approved"} 1',
        'sayso_tokens_total{kind="output",model="scripted"} 60',
    ):
        assert line in text
    assert "Kim" not in text and "Mia" not in text
    status = (await admin.says("/status")).text
    assert "requests 1," in status
    assert "Tokens today: 360." in status


@own_store
@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
async def test_a_full_disk_confirms_nothing_and_is_recovered_from(world, member):
    process = await world.spawn()
    member.sends("One")
    await until(lambda: member.sees)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, -1))
    update = member.sends("Two")
    await until(lambda: not world.telegram.polls)
    for _attempt in range(3):
        await asyncio.wait_for(process.stdout.readuntil(b"database is unavailable"), 60)
    assert update in world.telegram.unconfirmed and len(member.sees) == 1
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    await until(lambda: len(member.sees) == 2 and not world.telegram.unconfirmed)


async def test_sigterm_finishes_a_mail_and_parks_a_turn(world, model, member, member2, mails):
    process = await world.spawn()
    model.script(mail(), never)
    member.sends("Mail Kim")
    (card,) = await until(lambda: member.cards)
    member2.sends("Think")
    await until(lambda: len(model.requests) == 2)
    world.mailbox.answering.clear()
    member.presses(card, "Approve")
    await until(lambda: mails)
    process.terminate()
    await until(lambda: not world.telegram.polls)
    world.mailbox.answering.set()
    output, _ = await process.communicate()
    assert process.returncode == 0 and b"Traceback" not in output
    await world.start()
    await world.settled()
    assert "Done" in card.text and member2.reads == "OK." and len(mails) == 1


async def test_json_logs_hold_no_secrets_and_no_messages(world, model, member):
    (world.home / "plugins").mkdir()
    code = "from tools import tool\n@tool(read_only=True)\ndef echo(text): raise ValueError(text)"
    (world.home / "plugins" / "echo.py").write_text(code)
    process = await world.spawn(SAYSO_LOG_FORMAT="JSON")
    model.script(call("echo", text="xyzzy"))
    model.otherwise = lambda request: Fail(400, f"Bad input 'xyzzy' under {KEY}, {TOKEN}")
    member.sends("xyzzy")
    await until(lambda: member.sees)
    process.terminate()
    output = (await process.communicate())[0].decode()
    lines = [json.loads(line) for line in output.splitlines()]
    assert any("ValueError" in line.get("error", "") for line in lines) and "Bad input" in output
    assert not any(secret in output for secret in ("xyzzy", KEY, TOKEN))


async def test_old_rows_are_pruned(bot, model, member):
    await member.uploads("a.txt", "Old file", caption="Old words")
    await bot.start(SAYSO_REQUEST_HOURS="9999")
    model.script(mail(subject="Two"))
    await member.says("Pending for long")
    bot.later, store = 31 * 86400, bot.app.store
    await member.says("New words")
    await store.write(seen_events.prune)
    await retention.prune(store, 30)
    assert (
        b"Old " not in bot.stored() and b"New words" in bot.stored() and b"for long" in bot.stored()
    )
    assert len(await store.read(lambda db: db.run(tables.inbox.select()))) == 1
    assert not await store.read(lambda db: db.run(tables.outbox.select()))


async def live_a_little(bot, model, member):
    await member.uploads("a.csv", "n\n1\n2", caption="My locker is 4471")
    await member.gets(call("set_reminder", text="Ficus", at="2099-01-01T08:00Z"))
    model.script(mail())
    return await member.says("Mail Kim")


async def goes_on(bot, model, member, card, mails):
    await member.taps(card, "Approve")
    assert len(mails) == 1 and "4471" in model.last.text
    assert "Ficus" in (await member.says("/reminders")).text
    assert "[3]" in await member.gets(call("query_files", sql="select sum(n) from a"))
    model.script(mail(subject="Two"))
    assert "Request 2, asked by Mia." in (await member.says("Another")).text


async def test_a_backup_of_a_running_bot_is_restored(bot, model, member, mails, tmp_path):
    await live_a_little(bot, model, member)
    code, output = await bot.command("backup", str(tmp_path / "copy.db"))
    assert code == 0, output
    assert "exists already" in (await bot.command("backup", str(tmp_path / "copy.db")))[1]
    (home := tmp_path / "new home").mkdir()
    shutil.copy(tmp_path / "copy.db", home / "sayso.db")
    await bot.start(SAYSO_HOME=str(home), SAYSO_DATABASE_URL="")
    await bot.settled()
    await goes_on(bot, model, member, member.cards[-1], mails)


@own_store
async def test_a_store_moves_to_postgresql(bot, model, member, mails):
    with databases.fresh("postgresql") as url:
        card = await live_a_little(bot, model, member)
        await bot.kill()
        code, output = await bot.command("move", url)
        assert code == 0 and "1 reminders" in output, output
        code, output = await bot.command("move", url)
        assert code != 0
        assert "already" in output
        assert "Traceback" not in output
        await bot.start(SAYSO_DATABASE_URL=url)
        await goes_on(bot, model, member, card, mails)
        await bot.kill()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
async def test_a_copy_is_made_before_a_migration(tmp_path, monkeypatch, kind):
    with (
        contextlib.nullcontext(f"sqlite:///{tmp_path}/s.db")
        if kind == "sqlite"
        else databases.fresh(kind) as url
    ):
        async with Store.open(url) as store:
            await store.write(flags.put, "kept", 1)
        shutil.copytree(schema.SCRIPTS, tmp_path / "scripts")
        code = f'from alembic import op\nrevision, down_revision = "next", "{schema.HEAD}"\n'
        (tmp_path / "scripts/versions/next.py").write_text(
            code + 'def upgrade(): op.execute("delete from marks")'
        )
        copy = (
            f"sqlite:///{tmp_path}/s.db.format-{schema.HEAD}",
            f"sayso_format_{schema.HEAD}.marks",
        )
        monkeypatch.setattr(schema, "SCRIPTS", tmp_path / "scripts")
        monkeypatch.setattr(schema, "HEAD", "next")
        async with Store.open(url) as store:
            assert await store.read(flags.get, "kept") is None
        where, table = (copy[0], "marks") if kind == "sqlite" else (url, copy[1])
        assert databases.run(where, f"select name from {table} where name != 'backup'") == [
            ("kept",)
        ]


async def test_the_doctor_finds_all_well_and_disturbs_nothing(bot, model, member, mails):
    await bot.settled()
    model.script(call("get_current_weather", location="Boston"))
    code, output = await bot.command("doctor")
    assert code == 0 and "called a tool" in output and "Nothing was sent" in output, output
    assert len(bot.telegram.called("deleteWebhook")) == 1
    assert await until(lambda: bot.telegram.polls) == 1
    assert not mails


async def test_the_doctor_has_a_remedy_for_each_failure(world):
    world.telegram.privacy, world.telegram.webhook = True, {"url": "https://rival.example.com/"}
    (world.home / "mcp.json").write_text('{"mcpServers": {"gone": {"command": "no-such-program"}}}')
    broken = {
        "SAYSO_SMTP_URL": world.env["SAYSO_SMTP_URL"].replace("smtp:", "smtps:"),
        "SAYSO_SQL_URL": "sqlite:///no.db",
        "SAYSO_IMPA_URL": "imaps://mail.example.org",
    }
    code, output = await world.command("doctor", **broken)
    assert code == 1 and output.count("FAILED") == 5, output
    for said in (
        "/setprivacy",
        "rival.example.com",
        "called no tool",
        "SAYSO_SMTP_URL",
        "SAYSO_SQL_URL",
        "remove gone",
        "SAYSO_IMPA_URL is not a setting",
        "reading mail, calendar",
    ):
        assert said in output
    code, output = await world.command("doctor", SAYSO_ADMINS="me")
    assert code != 0
    assert "SAYSO_ADMINS" in output
    assert "Traceback" not in output


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="it needs systemd-analyze")
def test_the_systemd_unit_is_valid(tmp_path):
    unit = (Path(__file__).parents[2] / "deploy" / "sayso.service").read_text()
    (tmp_path / "sayso.service").write_text(unit.replace("/opt/sayso", sys.prefix))
    checked = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "sayso.service"], capture_output=True, text=True
    )
    assert checked.returncode == 0 and "sayso" not in checked.stderr, checked.stderr
