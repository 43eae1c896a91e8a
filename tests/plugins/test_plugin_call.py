"""A plugin's author calls a tool as a function, and with `sayso plugins call`."""

import asyncio
import inspect
import json
import os
import pty
import re
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot import settings
from bot.cli import plugin_call
from bot.settings import SettingsError
from examples.shop.server import make_app
from tests.operations.test_docs import DOCS
from tests.plugins.test_mcp import SERVER
from tools import Context, File, InvalidArguments, ToolError, tool
from tools.testing import make_context

PLUGIN = """
import asyncio
from tools import Context, Field, File, Plan, Result, ToolError, tool

async def look_up(context, arguments):
    return Plan(fields=[Field("Price", "4.20")], state="v7")

@tool(plan=look_up)
def buy(context: Context, note: str = "") -> Result:
    return Result(f"Bought {context.planned}.", files=[File("bill.txt", b"4.20")])

@tool(read_only=True)
async def size(context: Context, name: str) -> int:
    return len((await context.file(name)).content)

@tool(timeout=0.01)
async def hang() -> None:
    await asyncio.Event().wait()

@tool(marks_point_of_no_return=True)
async def crash() -> None:
    raise KeyError("shelf")
"""


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Runs the command in this process, at a terminal at which `answer` is typed."""

    async def run(name, *pairs, answer=None, files=()):
        monkeypatch.setattr(sys.stdin, "isatty", lambda: answer is not None)
        monkeypatch.setattr(plugin_call.typer, "confirm", lambda *_, **__: answer)
        capsys.readouterr()
        await plugin_call.call(settings.load(), name, pairs, files)
        return capsys.readouterr().out

    return run


async def test_a_tool_is_still_its_function():
    @tool
    def double(self: int, times: int = 2) -> int:
        return self * times

    @tool(read_only=True)
    async def greet(context: Context, name: str) -> str:
        return f"{context.requester.name}: {(await context.file(name)).content.decode()}"

    assert double(4) == 8 and double(self=4, times=3) == 12
    assert list(inspect.signature(double).parameters) == ["self", "times"]
    assert tool(name="twice")(double).parameters == double.parameters
    context = make_context("Mia", files=[File("a.txt", b"Hi")])
    assert await greet(context, "a.txt") == "Mia: Hi"
    with pytest.raises(ToolError, match=r"files are: a\.txt"):
        await greet(context, "b.txt")


SCHEMA = {
    "$defs": {"Size": {"enum": [4, 6], "type": "integer"}, "Code": {"type": "string"}},
    "properties": {
        "code": {"anyOf": [{"$ref": "#/$defs/Code"}, {"type": "null"}]},
        "size": {"$ref": "#/$defs/Size"},
        "gift": {"type": "boolean"},
        "tags": {"type": ["array", "null"], "items": {"type": "string"}},
        "sizes": {"type": "array", "items": {"$ref": "#/$defs/Size"}},
        "to": {"type": "object"},
    },
}


@given(st.text(), st.integers(), st.booleans(), st.lists(st.text(), min_size=2))
def test_values_get_the_types_of_the_schema(code, size, gift, tags):
    pairs = [f"code={code}", f"size={size}", f"gift={json.dumps(gift)}", f"sizes={size}"]
    pairs += [*(f"tags={tag}" for tag in tags), f"to={json.dumps({code: size})}"]
    assert plugin_call.parse_arguments(SCHEMA, pairs) == {
        **{"code": code, "size": size, "gift": gift},
        **{"sizes": [size], "tags": tags, "to": {code: size}},
    }


def test_text_stays_text_and_bad_pairs_are_explained():
    parsed = plugin_call.parse_arguments(SCHEMA, ["code=12", "tags=12", "sizes=[4, 6]"])
    assert parsed == {"code": "12", "tags": ["12"], "sizes": [4, 6]}
    for pairs, cause in (
        (["tea"], "name=value"),
        (["colour=red"], "no argument colour"),
        (["size=4", "size=6"], "more than once"),
    ):
        with pytest.raises(InvalidArguments, match=cause):
            plugin_call.parse_arguments(SCHEMA, pairs)


async def test_a_python_tool_shows_its_card_asks_and_explains_failures(tmp_path, run):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "shop.py").write_text(PLUGIN)
    (tmp_path / "plugins" / "typo.py").write_text("import no_such_module")
    shown = await run("buy", "note=a\x1b[2Jb", answer=True)
    assert shown.splitlines()[1:] == [
        *("Price: 4.20", "note: a⟨U+001B⟩[2Jb", "", "Bought v7.", "File: bill.txt (4 bytes)")
    ]
    file = tmp_path / "plugins" / "typo.py"
    assert (await run("size", "name=typo.py", files=[file])).endswith("\n21\n")
    for words, answer, cause in (
        (["buy"], None, "no terminal to ask in"),
        (["buy"], False, "It was not run"),
        (["size"], None, "name: Field required.\nsize takes: name"),
        (["size", "name=x"], None, "It failed. There is no file 'x'"),
        (["hang"], True, "may or may not have happened. It did not finish in time"),
        (["crash"], True, "(?s)It failed.*KeyError: 'shelf'"),
        (["bye"], None, "(?s)Did you mean buy.*typo is broken.*no_such_module"),
    ):
        with pytest.raises(SettingsError, match=cause):
            await run(*words, answer=answer)
    (tmp_path / "sayso.toml").write_text('[[rules]]\ntool = "buy"\ndecide = "never"')
    with pytest.raises(SettingsError, match="never allows"):
        await run("buy", answer=True)


async def test_mcp_and_openapi_tools_are_called(world, run):
    stock, posts = {"tea": 40}, world.home / "posts"
    url = await world.serve(make_app("shop-0123456789", stock))
    shop = {"spec": f"{url}/openapi.yaml", "operations": ["*"], "token": "shop-0123456789"}
    (world.home / "apis.json").write_text(json.dumps({"apis": {"shop": shop}}))
    blog = {"command": sys.executable, "args": [SERVER, str(posts)], "includeTools": ["posts.*"]}
    (world.home / "mcp.json").write_text(json.dumps({"mcpServers": {"blog": blog}}))
    assert "40" in await run("shop__getStock", "item=tea")
    await run("shop__placeOrder", "item=tea", "count=3", answer=True)
    assert stock == {"tea": 37}
    await run("blog__posts_publish", "text=007", answer=True)
    assert posts.read_text().strip() == "007"


async def test_the_tutorial_does_what_it_says(world, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("author"))
    page = (DOCS / "plugins.md").read_text()
    first, acting, test = re.findall("```python\n(.*?)```", page, re.DOTALL)
    sessions = re.findall("```console\n(.*?)```", page, re.DOTALL)
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(b"y\n")
        for source, session in zip((first, f"{first}\n\n{acting}"), sessions, strict=True):
            (folder / "pantry.py").write_text(source)
            for step in session.split("$ sayso ")[1:]:
                command, _newline, promised = step.partition("\n")
                process = await world.spawn(*shlex.split(command), stdin=stdin)
                printed = (await process.communicate())[0].decode()
                assert process.returncode == 0, printed
                assert not promised or printed == promised.replace(": y\n", ": ")
    assert (world.home / "plugins" / "orders.txt").read_text() == "6 coffee for Operator\n"
    assert (world.home / "plugins" / "pantry.py.old").read_text() == first
    (folder / "test_pantry.py").write_text(test)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytest_run = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "pytest", "-q", stdout=asyncio.subprocess.PIPE
    )
    assert b"3 passed" in (await pytest_run.communicate())[0]
