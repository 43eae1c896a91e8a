"""The welcome, /help, /tools, and what the model is told of what is not set up."""

import re

import pytest

from bot.commands.context import Heading
from bot.model.schemas import portable
from tools.builtin.catalogue import calculate

NOWHERE = "user:password@127.0.0.1:1"  # No connection is opened before a tool needs it.
INBOX = "What is new in my inbox?"
CONNECTIONS = {"imap_url": f"imap://{NOWHERE}", "caldav_url": f"http://{NOWHERE}"}


@pytest.fixture
def everything(tmp_path):
    (tmp_path / "shop.db").touch()
    return CONNECTIONS | {"sql_url": f"sqlite:///{tmp_path / 'shop.db'}"}


def variables(settings):
    return {f"SAYSO_{name.upper()}": value for name, value in settings.items()}


def bullets(text):
    return re.findall(r"^• (.*)", text, re.MULTILINE)


async def test_tools_shows_each_tool_s_summary(bot, member):
    text = (await member.says("/tools")).text
    assert f"calculate (runs at once)\n{calculate.summary}\n" in text


async def test_the_first_admin_is_welcomed(world, model, member, capsys):
    await world.start(SAYSO_ADMINS="", SAYSO_MEMBERS="", SAYSO_SMTP_URL="")
    await world.settled()
    code = re.search(r"\?start=([\w-]+)", capsys.readouterr().out)[1]
    welcome = await member.says(f"/start {code}")
    assert member.sees[0].text == "You are now my admin."
    tries, missing = map(bullets, welcome.text.split("Not set up yet"))
    assert "Will it rain in London tomorrow?" in tries
    assert INBOX not in tries
    assert missing[0].startswith("Sending mail, reading mail, calendar, contacts: write /connect")
    assert missing[1].startswith("Business database: set SAYSO_SQL_URL")
    assert not model.requests


async def test_with_all_set_up_nothing_is_called_missing(world, model, admin, everything):
    await world.start(**variables(everything))
    assert "Not set up" not in (await admin.says("/start")).text
    await admin.says("Hello")
    assert "Not set up" not in model.last.system


async def test_examples_are_of_the_readers_own_tools(world, admin, member):
    await world.start(**variables(CONNECTIONS))
    assert INBOX in bullets((await admin.says("/help")).text)
    assert INBOX not in bullets((await member.says("/help")).text)


async def test_help_leads_with_examples_and_groups_the_commands(bot, member, admin):
    examples, *groups = (await admin.says("/help")).text.split("\n\n")
    under = dict(group.split("\n", 1) for group in groups)
    assert len(bullets(examples)) == 3
    assert list(under) == list(Heading)
    assert "/approve " in under["Requests and approvals"]
    assert "/allow " in under["Administration"]
    assert "/allow " not in (await member.says("/help")).text


async def test_the_model_is_told_of_just_what_is_missing(bot, model, member):
    await member.says("What is on my calendar?")
    assert "For reading mail, calendar: write /connect" in model.last.system
    assert "sending mail" not in model.last.system


def test_a_brief_schema_loses_only_sizes_and_defaults():
    words = {"type": "array", "maxItems": 3, "items": {"type": "string", "maxLength": 9}}
    days = {"type": "integer", "maximum": 16, "default": 3}
    properties = {"maxItems": words, "days": days, "default": {"type": "string", "default": ""}}
    assert portable({"properties": properties}).brief["properties"] == {
        "maxItems": {"type": "array", "items": {"type": "string"}},
        "days": {"type": "integer", "maximum": 16},
        "default": {"type": "string"},
    }
