"""The command line: wrong settings, the first run and the terminal chat."""

import asyncio
import os
import pty
import stat
import subprocess
import sys
import termios

import dotenv
import pytest

from bot import settings
from bot.chat.platform import Finding
from bot.cli import first_run
from bot.platforms import slack
from tests.doubles.model import Fail, call, mail, say
from tests.doubles.telegram import TOKEN
from tests.world import KEY, until


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"TELEGRAM_BOT_TOKEN": ""}, "TELEGRAM_BOT_TOKEN"),
        ({"TELEGRAM_BOT_TOKEN": "1:refused-by-telegram"}, "TELEGRAM_BOT_TOKEN"),
        ({"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}, "OPENAI_API_KEY"),
        ({"SAYSO_ADMINS": "@ada"}, "SAYSO_ADMINS"),
    ],
)
async def test_a_wrong_setting_is_named_without_a_traceback(world, env, named):
    code, output = await world.command(**env)
    assert code != 0 and named in output and "refused-by" not in output
    assert len(output.splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TELEGRAM_BOT_TOKEN", "hunter2"),
        ("OPENAI_BASE_URL", "localhost:11434"),
        ("OPENAI_API_KEY", "sk-hunter2 ключ"),
        ("SAYSO_MODEL_API", "rest"),
        ("SAYSO_TEMPERATURE", "warm"),
        ("SAYSO_SMTP_URL", "smtp://me:hunter2#x@example.org"),
        ("SAYSO_SMTP_URL", "smtp://example.org"),
        ("SAYSO_MAIL_FROM", "me"),
        ("HTTPS_PROXY", "ftp://example.org"),
    ],
)
def test_a_bad_value_is_named_and_not_repeated(name, value):
    os.environ[name] = value
    with pytest.raises(settings.SettingsError, match=name) as raised:
        settings.load()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("typed", ["1,2", " 1 , 2, ", "1;2", "1 2", "[1, 2]", "1，2", '"1","2"'])
def test_lists_as_people_type_them(typed):
    os.environ["SAYSO_ADMINS"] = typed
    assert [admin.handle for admin in settings.load().admins] == ["1", "2"]


def test_the_environment_comes_before_dotenv_and_that_before_toml(tmp_path):
    toml = 'admins = [3]\nmembers = [3]\nhistory_tokens = 3\nOPENAI_MODEL = "m"\n'
    (tmp_path / "sayso.toml").write_text(toml)
    env = "\ufeffSAYSO_MEMBERS = 2\r\nexport SAYSO_ADMINS='2'\r\nOPENAI_API_KEY=a${b}\r\n"
    (tmp_path / ".env").write_text(env)
    os.environ["SAYSO_ADMINS"] = "1"
    loaded = settings.load()
    assert (loaded.admins[0].id, loaded.members[0].id, loaded.history_tokens) == ("1", "2", 3)
    assert (loaded.openai_api_key.get_secret_value(), loaded.openai_model, loaded.model_api) == (
        "a${b}",
        "m",
        "responses",
    )


@pytest.mark.parametrize(
    ("toml", "said"), [("admin = [1]", "mean admins"), ("admins = [", "sayso.toml")]
)
def test_a_bad_toml_file_is_explained(tmp_path, toml, said):
    (tmp_path / "sayso.toml").write_text(toml)
    with pytest.raises(settings.SettingsError, match=said):
        settings.load()


@pytest.mark.own_store
async def test_the_first_run_asks_tries_and_saves(world, model):
    ours, theirs = pty.openpty()
    unset = dict.fromkeys(
        ["TELEGRAM_BOT_TOKEN", "OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"], ""
    )
    process = await world.spawn(stdin=theirs, SAYSO_ADMINS="", SAYSO_SMTP_URL="", **unset)
    model.script(Fail(401))
    url = world.env["OPENAI_BASE_URL"]
    server = [("Choose", "3"), ("URL, usually", url), ("API key", KEY), ("Model (scripted)", "")]
    tokens = [("Bot token", "1:wrong"), ("Bot token", TOKEN)]
    zones = [("Time zone", "Atlantis"), ("Time zone", "tokyo")]
    for question, answer in [*tokens, *server, *server, *zones, ("Connect a mailbox", "")]:
        await asyncio.wait_for(process.stdout.readuntil(question.encode()), 60)
        if question in ("Bot token", "API key"):
            # A hidden prompt throws away what was typed before it turned the echo off.
            await until(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO)
        os.write(ours, f"{answer}\n".encode())
    await asyncio.wait_for(process.stdout.readuntil(b"t.me/sayso_bot?start="), 60)

    assert dotenv.dotenv_values(world.home / ".env") == {
        "TELEGRAM_BOT_TOKEN": TOKEN,
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": KEY,
        "OPENAI_MODEL": "scripted",
        "SAYSO_TIMEZONE": "Asia/Tokyo",
    }
    assert {stat.S_IMODE((world.home / n).stat().st_mode) for n in (".env", "sayso.db")} == {0o600}


async def test_the_terminal_is_the_same_assistant(world, model, mails):
    weather = call("get_current_weather", location="Boston")
    model.script(weather, say("Mild \x1b[2J List<String>"), mail())
    code, output = await world.command(
        "chat", typed="Weather?\nMail Kim\n", TELEGRAM_BOT_TOKEN="", OPENAI_API_KEY=""
    )
    assert code == 0 and not mails
    for part in ("List<String>", "To: kim@example.org"):
        assert part in output
    assert "\x1b" not in output


async def test_the_terminal_runs_beside_the_bot_and_minds_its_own_chat(bot, model, member, mails):
    model.script(mail(), say("Hello, operator."))
    await member.says("My secret")
    _, output = await bot.command("chat", typed="Hello\n")
    assert "Hello, operator." in output and not mails
    assert "secret" not in model.last.text and len(member.sees) == 1


@pytest.mark.own_store
async def test_a_second_bot_is_refused_and_the_first_stops_cleanly(world, member):
    first = await world.spawn()
    member.sends("Hello")
    await until(lambda: member.sees)
    code, output = await world.command("run")
    assert code != 0 and "already using" in output
    first.terminate()
    output, _ = await first.communicate()
    assert first.returncode == 0 and b"Traceback" not in output


def test_the_first_run_sets_up_the_platform_that_is_chosen(monkeypatch, capsys):
    async def check(self):
        return [Finding("Slack", "ok", "@sayso")]

    typed = iter(["3", "xoxb-1", "xapp-1"])
    monkeypatch.setattr(first_run.Ask, "ask", lambda *_, **__: next(typed))
    monkeypatch.setattr("bot.platforms.slack.platform.Slack.check", check)
    answers = first_run._ask_platform(settings.load())
    assert answers == {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
    assert slack.INSTRUCTIONS in capsys.readouterr().out


def test_with_only_telegram_no_other_platform_is_imported():
    script = """
import asyncio, sys
from bot import settings
from bot.runtime import platforms, process, service
from tools.support.http import Http
async def main():
    platforms.configured(settings.load(), http := Http())
    await http.aclose()
asyncio.run(main())
print(*sys.modules)
"""
    env = os.environ | {"TELEGRAM_BOT_TOKEN": TOKEN}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
    assert "bot.platforms.telegram" in loaded
    assert [
        n for n in loaded if {"matrix", "nio", "slack", "slack_sdk", "discord"} & {*n.split(".")}
    ] == []
