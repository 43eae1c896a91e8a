"""The HTTP endpoints: Telegram's webhook, the health check and the metrics."""

import asyncio
import contextlib
import sqlite3

import aiohttp
import pytest

from bot.platforms.telegram import webhook
from bot.runtime import intake, server
from tests.clock import at_noon
from tests.doubles.model import mail, never, say
from tests.servers.ports import free_port
from tests.world import until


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


@pytest.mark.own_store
async def test_a_stuck_store_confirms_nothing_and_fails_the_health_check(
    world, member, listen, monkeypatch
):
    await world.start(SAYSO_WEBHOOK_URL="https://bot.example.com/hook/", SAYSO_LISTEN=listen)
    await until(lambda: world.telegram.webhook)
    assert await fetch(listen, "/healthz") == (200, "ok")
    update = member.sends("Hello")
    other = sqlite3.connect(world.home / "sayso.db", timeout=30, check_same_thread=False)
    with contextlib.closing(other), monkeypatch.context() as while_stuck:
        while_stuck.setattr(webhook, "COMMIT_SECONDS", 0.2)
        while_stuck.setattr(server, "STORE_SECONDS", 0.2)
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
