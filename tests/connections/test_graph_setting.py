"""SAYSO_GRAPH_URL, for `main` and in a person's connection."""

import pydantic
import pytest

from bot.settings import Settings
from bot.settings.missing import CONNECT, not_set_up
from storage.values import Capability
from tests.doubles.graph.logins import connect_person, log_in_main
from tests.doubles.graph.server import USER, GraphServer

ROOT = "https://kim%40firm.example@graph.microsoft.com/v1.0"


@pytest.fixture
def settings_with(monkeypatch, tmp_path):
    def make(**values):
        monkeypatch.setenv("SAYSO_HOME", str(tmp_path))
        for name, value in values.items():
            monkeypatch.setenv(f"SAYSO_{name.upper()}", value)
        return Settings()

    return make


@pytest.mark.parametrize(
    ("path", "sender"),
    [("me/", "kim@firm.example"), ("users/info@firm.example", "info@firm.example")],
)
def test_the_one_setting_is_enough(settings_with, path, sender):
    settings = settings_with(graph_url=f"{ROOT}/{path}")
    assert settings.mail_from == sender
    assert CONNECT not in {part.how for part in not_set_up(settings)}


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"{ROOT}/me".replace("https", "http"), "must begin with https"),
        ("https://graph.microsoft.com/v1.0/me", "must look like"),
        (f"{ROOT}/users/info", "must look like"),
        (ROOT, "must look like"),
        (f"{ROOT}/me".replace("@", ":secret@"), "takes no password"),
    ],
)
def test_a_wrong_url_is_refused(settings_with, url, words):
    with pytest.raises(pydantic.ValidationError, match=words):
        settings_with(graph_url=url)


def test_it_is_not_mixed_with_other_servers(settings_with):
    with pytest.raises(pydantic.ValidationError, match="together with SAYSO_IMAP_URL"):
        settings_with(graph_url=f"{ROOT}/me", imap_url="imaps://kim:pw@firm.example")


async def test_main_and_a_person_get_all_of_graph(world, bot, member):
    server = GraphServer()
    server.url = await world.serve(server.app)
    row = await connect_person(member, "work", server, mailbox="info@example.com")
    assert set(row.capabilities) == set(Capability)
    await log_in_main(world, server)
    await world.start()
    assert world.app.pool.main.address == USER
    assert (await world.app.pool.open(world.app.store, row.id)).address == "info@example.com"
