"""A platform that is refused, silent, broken or not installed."""

import os
import tomllib
from pathlib import Path
from unittest import mock

import aiohttp
import pytest

from bot import settings
from bot.chat.platform import Refused, Unavailable
from bot.runtime import backoff, extras, intake, platforms
from bot.runtime import outages as watching
from storage import outages
from tests.doubles.plain import Plain
from tests.servers.ports import free_port
from tests.world import until
from tools.plugins import entries
from tools.plugins.plugin import Broken
from tools.support.redaction import redact

pytestmark = pytest.mark.both_stores


@pytest.fixture
def plain(world, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST", 0.01)
    world.platforms = [platform := Plain()]
    world.env["SAYSO_MEMBERS"] += ",plain:u-bob"
    return platform


def failing(platform, method, *errors):
    """The method raises these errors, and after that it works."""
    left, real = list(errors), getattr(platform, method)

    async def attempt(*arguments):
        if left:
            raise left.pop(0)
        return await real(*arguments)

    setattr(platform, method, attempt)


@pytest.mark.parametrize("method", ["connect", "listen"])
async def test_one_refusal_leaves_the_others_running(world, plain, admin, method):
    listen = f"127.0.0.1:{free_port()}"
    failing(plain, method, Refused("The token is wrong."))
    await world.start(SAYSO_LISTEN=listen)
    await until(lambda: "Plain refuses my login" in admin.reads)
    assert "out of service: Plain." in (await admin.says("/status")).text
    async with aiohttp.request("GET", f"http://{listen}/healthz") as health:
        assert (health.status, await health.text()) == (200, "ok, but out of service: Plain")
    await world.start()
    assert "out of service" not in (await admin.says("/status")).text


async def test_when_all_refuse_the_start_fails(world, plain):
    failing(plain, "connect", Refused("The token is wrong."))
    with pytest.RaisesGroup(
        pytest.RaisesExc(settings.SettingsError, match="TELEGRAM.*\nThe token")
    ):
        await world.start(TELEGRAM_BOT_TOKEN="1:wrong")
        task, world.task = world.task, None
        await task


@pytest.mark.parametrize("method", ["connect", "listen"])
async def test_an_unexpected_error_is_outlived(world, plain, method):
    failing(plain, method, KeyError("odd"), KeyError("odd"))
    await world.start()
    assert (await plain.answer("bob", "Hello")).text == "OK."


async def test_silence_is_reported(world, plain, admin, monkeypatch):
    monkeypatch.setattr(watching, "EVERY", 0.01)
    monkeypatch.setattr(intake.Intake, "is_stuck", lambda self: self.channel.platform is plain)
    plain.connect = mock.AsyncMock(side_effect=Unavailable("No route"))
    await world.start()
    await until(lambda: "Plain is not answering" in admin.reads)
    assert (await admin.says("Hello")).text == "OK."


async def test_a_notice_goes_to_the_linked_account_that_works(world, plain, admin):
    await world.start()
    await plain.answer("ann", "/link " + (await admin.says("/link")).text.split()[-1])
    for out, stranger in [("telegram", "eve"), ("plain", "zed")]:
        await world.app.store.write(outages.note, out, True)
        await plain.answer(stranger, "Hello")
        await world.settled()
        await world.app.store.write(outages.note, out, False)
    assert "u-eve" in plain.read("ann")[-1].text
    assert "u-zed" in admin.sees[-1].text


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(extras.EXTRAS, "discord", extras.Extra("absent>=1", ("no_such_module",)))
    os.environ["DISCORD_BOT_TOKEN"] = "a-token-for-discord"
    with pytest.raises(settings.SettingsError, match=r"`discord` extra: .* install 'absent>=1'$"):
        platforms.configured(settings.load(), None)


def test_what_is_installed_is_what_the_extras_declare():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for name, extra in extras.EXTRAS.items():
        assert project["optional-dependencies"][name] == [extra.requirement]


def test_the_platforms_secrets_reach_no_log_and_no_plugin():
    secrets = ["MATRIX_PASSWORD", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "DISCORD_BOT_TOKEN"]
    os.environ.update({name: f"value-of-{name}" for name in secrets})
    os.environ.update(MATRIX_HOMESERVER="https://matrix.test", MATRIX_USER="@sayso:matrix.test")
    settings.load()
    for name in secrets:
        assert redact(os.environ[name]) == "[hidden]"
        with pytest.raises(Broken, match="own secret"):
            entries._expanded(f"${{{name}}}")
