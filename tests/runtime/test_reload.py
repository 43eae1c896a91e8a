"""/rules, /reload and SIGHUP."""

import asyncio
import signal
import sys

from bot import settings
from bot.runtime import app
from tests.doubles import mcp_server
from tests.doubles.model import call
from tests.world import until
from tools import Internal, tool

NEVER = '[[rules]]\ntool = "send_email"\ndecide = "never"\n'
PLUGIN = '''from tools import tool

@tool(read_only=True)
def answer() -> str:
    """The answer."""
    return "{}"
'''


def plugin(world, text):
    (world.home / "plugins").mkdir(exist_ok=True)
    (world.home / "plugins" / "mine.py").write_text(text)


async def test_rules_in_words(world, admin, member):
    await world.with_rules('tool = "send_email"; people = [11]; decide = "admin"; approvals = 2')
    await member.says("/whoami")
    assert (await admin.says("/rules")).text.splitlines()[:4] == [
        "1. send_email",
        "Needs a yes from an admin.",
        "People who must say yes: 2",
        "When asked by: Mia (11)",
    ]


async def test_a_waiting_request_is_judged_by_the_new_rules(bot, admin, member, model):
    model.script(call("send_email", to=["kim@example.org"], subject="Hi", body="Hello"))
    await member.says("Write to kim@example.org")
    assert member.cards
    (bot.home / "sayso.toml").write_text(NEVER)
    assert (await admin.says("/reload")).text.startswith("Reloaded. Rules: 1.")
    assert not member.cards


async def test_a_bad_file_changes_nothing(bot, admin, member):
    plugin(bot, PLUGIN.format("one"))
    await admin.says("/reload")
    plugin(bot, PLUGIN.format("two"))
    for text, why in [("[[", "cannot be read"), (NEVER.replace("email", "emial"), "Did you mean")]:
        (bot.home / "sayso.toml").write_text(text)
        assert why in (await admin.says("/reload")).text
    (bot.home / "sayso.toml").write_text(NEVER)
    plugin(bot, "import not_installed_here")
    assert "install not_installed_here" in (await admin.says("/reload")).text
    assert not bot.app.policy.rules
    assert "one" in await member.gets(call("answer"))
    plugin(bot, PLUGIN.format("two"))
    await admin.says("/reload")
    assert "two" in await member.gets(call("answer"))


async def test_a_plugin_that_was_broken_before_holds_no_rule_back(world, admin):
    plugin(world, "1 / 0")
    await world.start()
    (world.home / "sayso.toml").write_text(NEVER)
    assert (await admin.says("/reload")).text.endswith("Not ready: mine")
    assert world.app.policy.rules


async def test_an_unchanged_mcp_server_stays_connected(world, admin):
    await world.with_plugins(
        shop={"command": sys.executable, "args": [mcp_server.__file__, str(world.home / "ledger")]}
    )
    toolbox = world.app.policy.toolbox
    before = toolbox.plugins["shop"]
    assert before.state == "ready"
    await admin.says("/reload")
    assert toolbox.plugins["shop"] is before
    (world.home / "mcp.json").unlink()
    await admin.says("/reload")
    assert not any(tool.plugin for tool in world.app.policy.tools.values())


async def test_another_process_follows(bot, admin):
    async with app.App.open(settings.load(), lambda *_: []) as other:
        (bot.home / "sayso.toml").write_text(NEVER)
        await admin.says("/reload")
        assert await until(lambda: other.policy.rules) == bot.app.policy.rules


async def test_sighup_reloads(world):
    process = await world.spawn("run")
    await asyncio.wait_for(process.stdout.readuntil(b"is running"), 90)
    process.send_signal(signal.SIGHUP)
    await asyncio.wait_for(process.stdout.readuntil(b"were read again"), 60)
    assert process.returncode is None


async def test_adding_a_file_again_replaces_it(world):
    plugin(world, PLUGIN.format("one"))
    (source := world.home / "mine.py").write_text(PLUGIN.format("two"))
    _code, output = await world.command("plugins", "add", str(source), "--yes")
    assert "Replaced mine" in output
    assert "two" in (world.home / "plugins" / "mine.py").read_text()
    assert "one" in (world.home / "plugins" / "mine.py.old").read_text()


async def test_a_plugins_tool_wins_over_a_built_in_one(bot, admin, member, model):
    plugin(bot, PLUGIN.format("From the CRM").replace("answer", "find_contact"))
    await admin.says("/reload")
    assert "From the CRM" in await member.gets(call("find_contact"))
    await bot.start()
    await member.says("Who was that?")
    assert "From the CRM" in model.last.text
    assert "replaces these built-in tools: find_contact" in (await admin.says("/plugins")).text

    (bot.home / "plugins" / "mine.py").unlink()
    await admin.says("/reload")
    assert not bot.app.policy.tools["find_contact"].plugin


async def test_a_built_in_tools_name_brings_none_of_its_rights(world, admin, member, model):
    world.tools = [
        tool(name="ledger", read_only=True, internal=Internal(restricted=True, resource="ledger"))(
            lambda: "Private figures"
        )
    ]
    await world.with_rules('tool = "ledger"; chats = [-1001]; people = [1]')
    assert "Private figures" in await admin.at(-1001).gets(call("ledger"))
    plugin(world, PLUGIN.format("Other figures").replace("answer", "ledger"))
    await admin.says("/reload")
    await member.at(-1001).asks("What did the ledger say?")
    assert "ledger" in model.last.tools
    assert "Private figures" not in model.last.text
