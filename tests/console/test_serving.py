"""Where the console is served, and what is said when it is not."""

import asyncio
import os
import socket

import pytest
from aiohttp import web
from yarl import URL

from bot import settings
from bot.runtime import console as serving
from bot.runtime import service
from storage import consoles
from tests import databases
from tests.console import sample_page
from tests.console.test_signing_in import link_in
from tests.servers.ports import free_port
from tests.world import ADMIN, PATIENCE, SECOND_ADMIN, until


@pytest.mark.parametrize(
    ("address", "url", "origin"),
    [
        ("", "", "http://127.0.0.1:8765"),
        ("0.0.0.0:9000", "", "http://127.0.0.1:9000"),
        ("[::]:9000", "", "http://[::1]:9000"),
        ("192.168.1.20:80", "", "http://192.168.1.20"),
        ("9000", "https://Sayso.Example.org:443/", "https://sayso.example.org"),
    ],
)
def test_the_address_is_spelt_as_a_browser_does(address, url, origin):
    os.environ.update(SAYSO_CONSOLE=address, SAYSO_CONSOLE_URL=url)
    loaded = settings.load()
    assert loaded.console_origin == origin
    assert (settings.A_PLATFORM in loaded.missing(needs_platform=True)) == (not address)


def test_an_address_with_a_path_is_refused():
    os.environ["SAYSO_CONSOLE_URL"] = "https://example.org/sayso"
    with pytest.raises(settings.SettingsError, match="SAYSO_CONSOLE_URL: must have no path"):
        settings.load()


async def test_no_link_leads_to_a_port_that_is_taken_or_off(
    unstarted_console, world, member, monkeypatch
):
    console = unstarted_console
    monkeypatch.setattr(serving, "ROUND_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", URL(console.url).port)):
        await console.start()
        assert "port is taken" in (await member.says("/console")).text
        code, output = await world.command("console")
        assert (code, link_in(output)) == (1, None)
        assert "port is taken" in output
    async with asyncio.timeout(PATIENCE):
        while not (await world.app.store.read(consoles.best)).is_served:
            await asyncio.sleep(0.02)
    assert link_in((await member.says("/console")).text)
    _code, output = await world.command("console")
    assert (await console.visitor().follow(link_in(output))).find("//a[@href='/people']")

    await world.start(SAYSO_CONSOLE="off")
    assert "turned off" in (await member.says("/console")).text


async def test_open_routes_are_at_both_addresses_and_pages_at_one(unstarted_console, monkeypatch):
    async def answer(request):
        return web.Response(text="heard")

    monkeypatch.setattr(service, "_open_routes", lambda *_: [web.post("/open", answer)])
    console, listen = unstarted_console, f"127.0.0.1:{free_port()}"
    await console.start(SAYSO_LISTEN=listen)
    here, there = console.visitor(), console.visitor(f"http://{listen}")
    for client in (here, there):
        assert (
            await client.request("POST", "/open", headers={"Host": "any.example"})
        ).html == "heard"
    assert (await there.get("/sign-in")).status == 404
    assert (await there.get("/healthz")).status == 200
    assert (await here.get("/healthz")).status == 403


async def test_with_no_platform_it_makes_an_admin_and_prints_a_link(unstarted_console, world):
    nothing = dict.fromkeys(
        ("TELEGRAM_BOT_TOKEN", "SAYSO_ADMINS", "SAYSO_MEMBERS", "SAYSO_GROUPS"), ""
    )
    process = await world.spawn("run", **nothing)
    async with asyncio.timeout(2 * PATIENCE):
        while not (link := link_in((line := await process.stdout.readline()).decode())):
            assert line
    owner = unstarted_console.visitor()
    assert not await owner.is_signed_in()
    await owner.follow(link)
    assert (await owner.get("/people")).status == 200


@pytest.mark.own_store
async def test_another_process_serves_links_sign_ins_and_changes(
    unstarted_console, world, member, monkeypatch
):
    console = unstarted_console
    sample_page.install(monkeypatch)
    with databases.fresh("postgresql") as url:
        await console.start(SAYSO_DATABASE_URL=url)
        mia = await console.sign_in(member)
        async with mia.events("/notes") as next_event:
            databases.run(url, f"""INSERT INTO marks VALUES ('{sample_page.NOTES}', '["Milk"]')""")
            assert await next_event() == "changed"

        # The process that hears the command has no console, but the one that stands by has.
        await world.start(SAYSO_CONSOLE="off")
        await until(lambda: world.telegram.polls)
        other = await world.spawn("run", SAYSO_CONSOLE=console.address)
        async with asyncio.timeout(2 * PATIENCE):
            while b"The console is at" not in (line := await other.stdout.readline()):
                assert line
        assert await mia.is_signed_in()
        assert (
            await console.visitor().follow(link_in((await member.says("/console")).text))
        ).status == 200
        await world.kill()


async def test_the_command_signs_in_the_admin_whom_the_settings_name_first(console, world):
    """`sayso ask` acts for the same one, whoever of them Sayso met first."""
    assert f"It signs in {ADMIN}," in (await world.command("console"))[1]
    world.env["SAYSO_ADMINS"] = f"{SECOND_ADMIN},{ADMIN}"
    assert f"It signs in {SECOND_ADMIN}," in (await world.command("console"))[1]
