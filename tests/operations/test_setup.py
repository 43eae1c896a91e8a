"""The questions of the first run, their trials, and saving the answers."""

import asyncio
import os
import socket
import stat

import dotenv
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from bot import settings
from bot.cli import first_run
from bot.runtime import extras
from bot.runtime.setup import trials
from bot.settings import SettingsError, changes, environment, questions
from tests.doubles.model import Fail, say

PROVIDERS = {provider.name: provider for provider in questions.PROVIDERS}


def test_saving_changes_only_the_lines_that_it_must(tmp_path):
    file = tmp_path / ".env"
    before = (
        "# The model\n\nexport openai_model = old  # The cheap one\n"
        'SAYSO_SYSTEM_PROMPT="Two\nlines # of it"\n'
        "SAYSO_MODELS='a # b' # For /model\nOPENAI_API_KEY=same\nPLUGIN=$HOME"
    )
    file.write_text(before, encoding="utf-16")
    new = {"OPENAI_MODEL": "new", "SAYSO_MODELS": "", "OPENAI_API_KEY": "same", "ADDED": "1"}
    undo = changes.save(tmp_path, new)
    assert file.read_text() == (
        "# The model\n\nexport OPENAI_MODEL='new'  # The cheap one\n"
        'SAYSO_SYSTEM_PROMPT="Two\nlines # of it"\n'
        "# For /model\nOPENAI_API_KEY=same\nPLUGIN=$HOME\nADDED='1'\n"
    )
    assert undo == {"OPENAI_MODEL": "old", "SAYSO_MODELS": "a # b", "ADDED": ""}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert [path.name for path in tmp_path.iterdir()] == [".env"]


PIECES = [*"'\"\\\n\r$#= né你\x85", "${HOME}", "\nSAYSO_ADMINS=9"]


@examples(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), min_size=1, max_size=2))
def test_a_saved_value_stays_text(tmp_path_factory, values):
    file = tmp_path_factory.mktemp("home") / ".env"
    file.write_text("FIRST=1\nVALUE=0 # Mine\nLAST='2'\n")
    for value in values:
        environment.write(file, {"VALUE": value})
        assert environment.read(file) == {"FIRST": "1", "VALUE": value, "LAST": "2"}
        assert file.read_text().endswith(" # Mine\nLAST='2'\n")


def test_a_preview_changes_nothing_and_a_fresh_load_sees_what_was_saved(tmp_path):
    (tmp_path / ".env").write_text("OPENAI_MODEL=old\nSAYSO_MODELS=other\n")
    settings.load()
    before, new = dict(os.environ), {"OPENAI_MODEL": "new", "SAYSO_MODELS": ""}
    assert changes.preview(tmp_path, new).model_names == ["new"]
    assert os.environ == before
    assert changes.obstacles(tmp_path, new) == []
    changes.save(tmp_path, new)
    assert changes.load_afresh(tmp_path).model_names == ["new"]
    with pytest.raises(SettingsError, match="OPENAI_MODEL has a character"):
        changes.preview(tmp_path, {"OPENAI_MODEL": "a\0b"})


def test_what_would_not_hold_is_said(tmp_path, monkeypatch):
    os.environ["OPENAI_MODEL"] = "fixed"
    (tmp_path / "sayso.toml").write_text('openai_api_key = "sk-in-the-toml"')
    settings.load()
    assert changes.obstacles(tmp_path, {"OPENAI_MODEL": "fixed", "OPENAI_API_KEY": "new"}) == []
    overridden, kept = changes.obstacles(tmp_path, {"OPENAI_MODEL": "new", "OPENAI_API_KEY": ""})
    assert "OPENAI_MODEL is set in the environment" in overridden
    assert "OPENAI_API_KEY is set in sayso.toml" in kept
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write anywhere.
    with pytest.raises(SettingsError, match="is read-only"):
        changes.save(tmp_path, {"SAYSO_TIMEZONE": "UTC"})


def test_no_saved_key_follows_the_model_to_another_server(tmp_path):
    old, other = "https://old.example/v1", "https://new.example/v1"
    saved = {"OPENAI_BASE_URL": old, "OPENAI_MODEL": "m", "SAYSO_MODEL_API": "functions"}
    keys = dict.fromkeys(["OPENAI_API_KEY", "SAYSO_FALLBACK_KEY", "SAYSO_TRANSCRIBE_KEY"], "sk-old")
    changes.save(tmp_path, saved | keys)
    present = settings.load()
    same = changes.preview(tmp_path, questions.server_changes(present, old + "/", ""))
    assert (same.openai_api_key.get_secret_value(), same.model_api) == ("sk-old", "functions")
    moved = changes.preview(tmp_path, questions.server_changes(present, other, ""))
    assert (moved.openai_api_key.get_secret_value(), moved.model_api) == ("", "chat")
    assert (moved.fallback_url, moved.transcribe_url) == (old, old)


@pytest.mark.parametrize(
    ("provider", "listed", "chosen"),
    [
        ("openai", [], settings.OPENAI_MODEL),
        ("openai", ["babbage", settings.OPENAI_MODEL], settings.OPENAI_MODEL),
        ("anthropic", ["claude-opus-9", "claude-sonnet-9"], "claude-sonnet-9"),
        ("gemini", ["gemini-3.9-flash", "gemini-3.10-flash", "gemini-4-tts"], "gemini-3.10-flash"),
        ("local", ["nomic-embed-text", "qwen"], "qwen"),
        ("other", [], ""),
    ],
)
def test_a_sensible_model_is_offered(provider, listed, chosen):
    assert PROVIDERS[provider].suggestion(listed) == chosen


def test_the_secrets_among_the_platforms_questions_are_known():
    asked = [one for platform in questions.platforms().values() for one in platform.questions]
    assert [one.variable for one in asked if not one.is_secret] == [
        "MATRIX_HOMESERVER",
        "MATRIX_USER",
    ]


async def test_only_a_server_with_models_is_found_and_it_gets_no_key(world):
    logins = []

    async def a_page(request):
        logins.append(request.headers.get("Authorization"))
        return web.Response(text="<h1>My holidays</h1>", content_type="text/html")

    site = web.Application()
    site.router.add_get("/{path:.*}", a_page)
    os.environ["OPENAI_API_KEY"] = "sk-meant-for-openai"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        places = {
            "Closed": f"http://127.0.0.1:{closed.getsockname()[1]}/v1",
            "Website": await world.serve(site) + "/v1",
            "Models": world.env["OPENAI_BASE_URL"],
        }
        found = await trials.local_servers(world.home, places)
    assert found == [questions.LocalServer("Models", places["Models"], ["scripted"])]
    assert len(logins) == 1 and "sk-meant" not in str(logins)


async def test_a_trial_gives_the_answer_or_the_cause(world, model, monkeypatch):
    os.environ.update(world.env)
    model.script(say("Hello there."), Fail(401, "Wrong key sk-0123456789abcdef"))
    assert await trials.greet_model(world.home, {}) == "Hello there."
    with pytest.raises(SettingsError, match="refused the key") as raised:
        await trials.greet_model(world.home, {"OPENAI_API_KEY": "sk-0123456789abcdef"})
    assert "sk-0123" not in str(raised.value)
    monkeypatch.setitem(extras.EXTRAS, "slack", extras.Extra("slack-sdk", ("not_installed",)))
    with pytest.raises(SettingsError, match="pip install slack-sdk"):
        await trials.log_in(world.home, "slack", {})


async def test_the_terminal_finds_a_local_server(world, monkeypatch, capsys):
    url, typed = world.env["OPENAI_BASE_URL"], iter(["2", ""])
    monkeypatch.setattr(questions, "LOCAL_PLACES", {"LM Studio": url})
    monkeypatch.setattr(first_run.Ask, "ask", lambda *_, default, **__: next(typed) or default)
    answers = await asyncio.to_thread(first_run._ask_model, settings.load())
    assert answers == {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "", "OPENAI_MODEL": "scripted"}
    assert f"Found LM Studio, at {url}" in capsys.readouterr().out


def test_the_browser_gets_another_port_if_the_usual_one_is_taken(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(first_run.Ask, "ask", lambda *_, **__: "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(settings, "CONSOLE_ADDRESS", f"127.0.0.1:{port}")
        chosen = first_run.interview(empty := settings.load(), empty.missing(True)).console
    assert dotenv.dotenv_values(tmp_path / ".env") == {"SAYSO_CONSOLE": chosen}
    assert chosen != f"127.0.0.1:{port}"
    assert f"Port {port} is taken" in capsys.readouterr().out
