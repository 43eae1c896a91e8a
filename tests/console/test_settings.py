"""The Settings page, the welcome steps, and the restart that follows a change."""

import asyncio
import contextlib
import os
import pty
import re
import sys
import termios

import aiohttp
import dotenv
import pytest
from aiohttp import web

from bot.runtime import app, extras, restarts, service
from bot.services import sign_ins
from bot.settings import SettingsError, changes, questions
from tests.console.visitors import PHONE
from tests.doubles.model import Fail, Model, mail, say
from tests.doubles.telegram import TOKEN
from tests.world import KEY, PATIENCE, until

MODEL = ("OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL")
PLATFORM = ("TELEGRAM_BOT_TOKEN", "SAYSO_ADMINS", "SAYSO_MEMBERS", "SAYSO_GROUPS")
OTHER_SERVER = "/settings/model/other"
ADMINS_PAGES = ["/settings/model", OTHER_SERVER, "/settings/platforms", "/settings/system"]


@pytest.fixture
def live(unstarted_console, world, monkeypatch):
    """A console whose bot starts again as `sayso run` does, with the model's settings in `.env`."""

    async def serve(opened):
        world.app = opened
        await service.serve(opened)

    async def run(configured):
        await restarts.Restarts().serve(
            configured, lambda settings: app.App.open(settings, world._platforms), serve
        )

    monkeypatch.setattr(world, "_run", run)
    monkeypatch.setattr(restarts, "GRACE_SECONDS", 10 * PATIENCE)
    monkeypatch.setattr(restarts, "PROBATION_SECONDS", 10 * PATIENCE)
    monkeypatch.setattr(questions, "LOCAL_PLACES", {})
    changes.save(world.home, {name: world.env.pop(name) for name in MODEL})
    return unstarted_console


def saved(world):
    return dotenv.dotenv_values(world.home / ".env")


async def when_served(client, path):
    """Wait until the console answers, with anything but the page that waits for a restart."""
    async with asyncio.timeout(PATIENCE):
        while True:
            try:
                page = await client.get(path)
                if not page.find("//form[@id='restarting']"):
                    return page
            except (OSError, aiohttp.ClientError):
                pass
            await asyncio.sleep(0.02)


async def after_restart(client, waiting):
    """Do what the waiting page's script does, and return the page that it ends at."""
    assert waiting.find("//form[@id='restarting']"), waiting.problem
    with contextlib.suppress(aiohttp.ClientError):
        await client.submit(waiting, "restarting")
    return await when_served(client, waiting.url.path_qs)


async def owner_of(console):
    """Start with no platform, and sign in as the first admin."""
    await console.world.start(**dict.fromkeys(PLATFORM, ""))
    await when_served(client := console.visitor(), "/sign-in")
    link = await console.world.app.store.write(
        lambda db: sign_ins.new_link(db, console.url, sign_ins.first_admin(db), "/settings")
    )
    await client.follow(link)
    return client


async def test_a_member_has_their_own_settings_and_nothing_of_the_admins(console, world, member):
    mia = await console.sign_in(member)
    refused = await mia.submit("/settings", "own-form", zone="Atlantis", signature="Mia")
    assert "no such time zone" in refused.problem
    await mia.submit("/settings", "own-form", zone="tokyo", signature="Mia <b>\r\nThe mill")
    assert "Asia/Tokyo" in (await member.says("/timezone")).text
    assert (await member.says("/signature")).text.endswith("Mia <b>\nThe mill")
    page = await mia.submit("/settings", "own-form", language="es")
    assert page.find("/html/@lang") == ["es"]
    assert page.form("own-form").fields["zone"] == "Asia/Tokyo"
    assert "/settings/model" not in page.html and "scripted" not in page.html


async def test_an_admin_sees_the_set_up_without_its_secrets_and_can_pause(
    unstarted_console, world, admin
):
    with_login = world.env["OPENAI_BASE_URL"].replace("//", "//gatekeeper:pw@")
    await unstarted_console.start(OPENAI_BASE_URL=with_login)
    ada = await unstarted_console.sign_in(admin)
    checked = await ada.submit("/settings/system", "doctor-form")
    assert "@sayso_bot Works" in checked.text and "the server. Failed" in checked.text
    pages = "".join([(await ada.get(path)).html for path in ADMINS_PAGES])
    assert "scripted" in pages and "sayso@example.com" in pages
    assert [secret for secret in (KEY, TOKEN, "gatekeeper") if secret in pages] == []

    overridden = await ada.submit(OTHER_SERVER, "server", model="another")
    assert "OPENAI_MODEL is set in the environment" in overridden.problem
    assert not (world.home / ".env").exists()

    assert "Sayso is paused" in (await ada.submit("/settings/system", "switch-form")).text
    assert "paused" in (await admin.says("/status")).text.lower()
    assert "Pause Sayso" in (await ada.submit("/settings/system", "switch-form")).text


async def test_a_new_model_is_tried_used_and_announced(live, world, admin, member, mails):
    other, keys = Model(), []

    @web.middleware
    async def note_key(request, handler):
        keys.append(request.headers["Authorization"])
        return await handler(request)

    other.app.middlewares.append(note_key)
    url = await world.serve(other.app) + "/v1"
    await live.start()
    world.model.script(mail())
    card = await member.says("Mail Kim")
    await admin.says("/whoami")
    ada, before = await live.sign_in(admin), saved(world)

    other.script(Fail(401), say("Good day."))
    refused = await ada.submit(OTHER_SERVER, "server", url=url, model="")
    assert "refused the key" in refused.problem
    assert saved(world) == before
    waiting = await ada.submit(OTHER_SERVER, "server", url=url, key="sk-the-new-one", model="")
    assert "Good day." in (await after_restart(ada, waiting)).text
    assert saved(world) == dict(zip(MODEL, [url, "sk-the-new-one", "scripted"], strict=True))

    other.script(say("It went."))
    await member.taps(card, "Approve")
    assert len(mails) == 1 and "It went." in member.reads
    assert f"now goes to {url.split('/')[2]}" in member.reads
    assert "now goes to" not in admin.reads
    assert KEY not in str(keys)
    (change,) = (entry for entry in await world.audited() if entry.event == "settings changed")
    assert change.detail == "OPENAI_API_KEY, OPENAI_BASE_URL"


async def test_a_form_sets_no_variable_but_its_own_and_keeps_the_saved_key(live, world, admin):
    """Otherwise the browser could name a program to run."""
    await live.start()
    ada, before = await live.sign_in(admin), saved(world)
    model = "newer'\"\nPYTHONSTARTUP=run.py\n${OPENAI_API_KEY}"
    waiting = await ada.submit(OTHER_SERVER, "server", model=model, PYTHONSTARTUP="run.py")
    assert KEY not in (await after_restart(ada, waiting)).html
    assert saved(world).keys() == before.keys()
    assert (world.app.settings.openai_model, saved(world)["OPENAI_API_KEY"]) == (model, KEY)


async def test_settings_that_fail_to_start_are_taken_back(live, world, admin, monkeypatch):
    platforms = world._platforms

    def fail_with_new_model(settings, http):
        if settings.openai_model == "newer":
            raise SettingsError("It will not start.")
        return platforms(settings, http)

    monkeypatch.setattr(world, "_platforms", fail_with_new_model)
    await live.start()
    await admin.says("/whoami")
    ada, before = await live.sign_in(admin), saved(world)
    page = await after_restart(ada, await ada.submit(OTHER_SERVER, "server", model="newer"))
    assert "the old ones are back. It will not start." in page.text
    assert saved(world) == before
    await until(lambda: "the old ones are back" in admin.reads)
    assert "Model: scripted" in (await admin.says("/status")).text

    page = await after_restart(ada, await ada.submit("/settings/system", "zone-form", zone="UTC+3"))
    assert "the old ones are back" not in page.text
    assert "UTC+03:00" in (await admin.says("/timezone")).text


async def test_a_platform_is_added_and_the_admin_links_their_account(
    live, world, outsider, monkeypatch
):
    owner = await owner_of(live)
    monkeypatch.setitem(extras.EXTRAS, "slack", extras.Extra("slack-sdk", ("not_installed",)))
    assert "pip install slack-sdk" in (await owner.get("/settings/platforms/slack")).text
    path = "/settings/platforms/telegram"
    refused = await owner.submit(path, "login", TELEGRAM_BOT_TOKEN="1:not-the-token")
    assert "TELEGRAM_BOT_TOKEN" in refused.problem and "not-the-token" not in refused.html
    page = await after_restart(owner, await owner.submit(path, "login", TELEGRAM_BOT_TOKEN=TOKEN))
    assert "@sayso_bot" in page.text
    await until(lambda: world.telegram.polls)
    shown = await owner.submit("/settings/platforms", "link-telegram")
    assert "now one person" in (await outsider.says(shown.words("//pre"))).text
    assert "Your account there is linked." in (await owner.get("/settings/platforms")).text

    # A token that stops working leaves the console open, so that it can be replaced there.
    await world.kill()
    await world.start(TELEGRAM_BOT_TOKEN="1:revoked")
    await until(world.app.channels["telegram"].refused.is_set)
    assert "Login refused" in (await when_served(owner, "/settings/platforms")).text


async def test_without_a_model_an_admin_is_welcomed_and_no_server_is_asked(
    live, world, admin, member, monkeypatch
):
    url = saved(world)["OPENAI_BASE_URL"]
    changes.save(world.home, {"OPENAI_MODEL": ""})
    await live.start()
    assert "An admin must check OPENAI_MODEL" in (await member.says("Hello")).text
    assert world.model.requests == []
    assert (await (await live.sign_in(member)).get("/chat")).url.path == "/chat"
    ada = await live.sign_in(admin)
    welcome = await ada.get("/chat")
    assert "No model server answers" in (await ada.submit(welcome, "search")).text
    monkeypatch.setattr(questions, "LOCAL_PLACES", {"Ollama": url})
    found = await ada.submit(welcome, "search")
    page = await after_restart(ada, await ada.submit(found, "server-1", zone="Lisbon"))
    assert "Start chatting" in page.text
    assert saved(world)["SAYSO_TIMEZONE"] == "Europe/Lisbon"
    world.model.script(say("Here I am."))
    assert (await member.says("Hello")).text == "Here I am."


async def test_a_worker_in_the_same_home_follows(live, world, admin):
    if not world.env["SAYSO_DATABASE_URL"]:
        pytest.skip("Workers need PostgreSQL.")
    await live.start()
    worker = await world.spawn("worker", SAYSO_LOG_LEVEL="info", **dict.fromkeys(MODEL, ""))
    await asyncio.wait_for(worker.stdout.readuntil(b"is running"), PATIENCE)
    ada = await live.sign_in(admin)
    assert "on this machine only" in (await ada.get("/settings/model")).text
    await after_restart(ada, await ada.submit(OTHER_SERVER, "server", model="newer"))
    for words in (b"Starting again", b"is running"):
        await asyncio.wait_for(worker.stdout.readuntil(words), PATIENCE)


@pytest.mark.own_store
async def test_from_nothing_to_the_chat(unstarted_console, open_tab, world):
    async def run(stdin):
        # The program is `sayso`, but with a free port as the console's usual one.
        usual = (
            f"from bot import settings; settings.CONSOLE_ADDRESS = {unstarted_console.address!r}"
        )
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", f"{usual}; from bot.cli.main import main; main()"),
            stdin=stdin,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        world.processes.append(process)
        return process

    async def prints(process, words):
        return (await asyncio.wait_for(process.stdout.readuntil(words.encode()), PATIENCE)).decode()

    ours, theirs = pty.openpty()
    unstarted_console.stack.callback(os.close, ours)
    unstarted_console.stack.callback(os.close, theirs)
    first = await run(theirs)
    await prints(first, "Enter for the browser")
    await until(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO)
    os.write(ours, b"\n")
    link = re.search(r"http://\S+#\w+", await prints(first, "For a new one"))[0]

    tab = await open_tab(timezone_id="Asia/Tokyo", **PHONE)
    await tab.page.goto(link)
    await tab.button("Sign in").click()
    await tab.sees("Choose a model")
    assert await tab.flaws() == []
    await tab.page.get_by_role("link", name="Another address").click()
    await tab.page.get_by_label("URL").fill(world.env["OPENAI_BASE_URL"])
    await tab.page.get_by_label("API key").fill(KEY)
    world.model.script(Fail(401), say("Hello to you."))
    await tab.button("Try it").click()
    await tab.sees("The server refused the key.")
    await tab.button("Try it").click()
    await tab.sees("Hello to you.")
    await tab.sees("Start chatting")
    assert await tab.flaws() == []
    await tab.page.get_by_role("link", name="Start chatting").click()
    await tab.page.wait_for_url("**/chat")
    assert saved(world) == {name: world.env[name] for name in (*MODEL, "SAYSO_CONSOLE")} | {
        "SAYSO_TIMEZONE": "Asia/Tokyo"
    }

    first.terminate()
    output, _ = await first.communicate()
    assert first.returncode == 0 and b"Traceback" not in output
    await prints(await run(asyncio.subprocess.DEVNULL), "The console is at")
    await tab.page.goto("/settings/model")
    await tab.sees("The model in use")
