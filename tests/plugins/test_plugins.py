import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli import plugins
from examples.shop.server import make_app
from tests.doubles.model import call, say
from tests.operations.test_docs import examples

DICE = Path(__file__).parents[2] / "examples" / "dice.py"
MANY = """
from tools import tool

for number in range({count}):
    about = f"Look up record type {{number}} in the archive by its number."
    globals()[f"t{{number}}"] = tool(name=f"record_{{number}}", description=about, read_only=True)(lambda id: id)

@tool(read_only=True)
def bookMeetingRoom(room: str) -> str:
    "Reserve a room for a meeting."
    return "Booked."
"""


@pytest.fixture
def folder(world):
    (world.home / "plugins").mkdir()
    return world.home / "plugins"


async def test_the_example_plugin(world, folder, model, member):
    shutil.copy(DICE, folder)
    await world.start()
    assert len(json.loads(await member.gets(call("roll", count=3)))) == 3
    model.script(call("record_score", points=7), call("scoreboard"))
    card = await member.says("Record it")
    assert card.text.startswith("Record this score?\n\nPoints: 7\n\n")
    await member.taps(card, "Approve")
    assert member.sees[-2].file == ("scores.txt", b"Mia: 7\n")


async def test_the_tutorials_first_tool_answers_in_a_chat(world, folder, member):
    (folder / "pantry.py").write_text(next(code for code in examples("python") if "SHELF" in code))
    await world.start()
    assert await member.gets(call("stock", item="tea")) == "40"


async def test_a_package_with_an_entry_point(world, tmp_path, monkeypatch, member):
    (info := tmp_path / "site" / "greeter-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: greeter\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sayso.tools]\ngreeter = greeter_module\n")
    code = "from tools import tool\n@tool(read_only=True)\ndef greet(): return 'Hi'"
    (info.parent / "greeter_module.py").write_text(code)
    monkeypatch.syspath_prepend(info.parent)
    await world.start()
    assert await member.gets(call("greet")) == "Hi"


async def test_a_broken_plugin_disables_only_itself(world, folder, admin, member, model, mails):
    shutil.copy(DICE, folder)
    (folder / "raises.py").write_text("\nraise RuntimeError('No database')")
    (folder / "exits.py").write_text("import sys; sys.exit(1)")
    (folder / "typo.py").write_text("def f(:")
    (folder / "email.py").write_text(
        "from tools import tool\n@tool(read_only=True)\ndef greet(): ..."
    )
    shutil.copy(folder / "email.py", folder / "twin.py")
    await world.start()
    health = (await admin.says("/plugins")).text
    for said in (
        "No database (raises.py, line 2)",
        "SystemExit",
        "SyntaxError",
        "taken: greet",
        "dice (Python, ready, tools: 3)",
    ):
        assert said in health
    assert world.app.policy.tools["greet"].plugin == "email"


async def test_many_tools_are_found_by_search_and_keep_the_prompt_small(
    world, folder, model, member
):
    await world.start()
    await member.says("Hello")
    plain = len(json.dumps(model.last.body))
    (folder / "archive.py").write_text(MANY.format(count=29))
    await world.start()
    await member.says("Hello")
    assert "bookMeetingRoom" in model.last.tools and "find_tools" not in model.last.tools

    (folder / "archive.py").write_text(MANY.format(count=299))
    await world.start()
    model.script(
        call("find_tools", query="booking rooms"), call("bookMeetingRoom", room="A"), say("Done.")
    )
    await member.says("Hello")
    first, second, third = model.requests[-3:]
    assert len(json.dumps(first.body)) < 2 * plain and "bookMeetingRoom" not in first.tools
    assert "bookMeetingRoom" in second.tools and third.results[-1] == "Booked."
    assert (await member.gets(call("find_tools", query="record 217"))).startswith("record_217:")


@pytest.mark.own_store
async def test_managing_plugins(world):
    os.environ["SHOP_TOKEN"] = "shop-0123456789"
    shop = await world.serve(make_app("", {})) + "/openapi.yaml"
    code, shown = await world.command("plugins", "add", str(DICE), typed="n\n")
    assert (
        code != 0
        and "record_score" in shown
        and "needs your yes" in shown
        and "runs at once" in shown
    )
    assert not (world.home / "plugins").exists()

    for source in (
        [str(DICE)],
        [shop, "--token-env", "SHOP_TOKEN"],
        ["--", sys.executable, "-m", "mcp_server_time"],
    ):
        code, shown = await world.command("plugins", "add", *source, typed="y\n")
        assert code == 0, shown
    assert "${SHOP_TOKEN}" in (world.home / "apis.json").read_text()
    code, shown = await world.command("plugins", "add", "--yes", "no-such-program")
    assert code != 0
    assert "no-such-program" in shown
    assert "Traceback" not in shown
    assert (await world.command("plugins", "list"))[1].count("ready") == 3
    assert (await world.command("plugins", "remove", "time"))[0] == 0
    assert "no plugin named time" in (await world.command("plugins", "test", "time"))[1]


def test_the_catalogue_is_searched_in_any_case():
    result = CliRunner().invoke(plugins.cli, ["search", "GIT"])
    assert result.exit_code == 0
    assert "repository" in result.output
