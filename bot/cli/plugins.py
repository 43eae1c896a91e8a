"""`sayso plugins`: finds, adds, tests, calls and removes plugins, and logs in to MCP servers."""

import asyncio
import filecmp
import re
import shlex
import shutil
import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer
from rich.console import Console
from rich.table import Table

from bot import logs
from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.cli import plugin_call
from bot.cli.questions import visit
from bot.services.rule_words import needs_of
from bot.settings import Settings, SettingsError, load
from storage import people
from storage.values import Role
from tools import ToolError
from tools.plugins import entries, python, toolbox
from tools.plugins.openapi.document import Document
from tools.plugins.plugin import Plugin

TAKES_EFFECT = "It takes effect at /reload, or when Sayso next starts."

cli = typer.Typer(
    help="List, find, add, remove and test plugins.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
console = Console(markup=False, highlight=False)


@cli.command("list")
def list_() -> None:
    """Start each plugin, and show how it is."""
    box = _started(toolbox.discover(_settings().home))
    table = Table("Plugin", "Kind", "State", "Tools", "Detail", box=None)
    for plugin in box.plugins.values():
        table.add_row(
            plugin.name, plugin.kind, plugin.state, str(len(plugin.tools)), box.health(plugin)
        )
    console.print(table if box.plugins else "There are no plugins. Try: sayso plugins search")


@cli.command()
def search(words: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Look through the catalogue."""
    table = Table("Name", "What it does", "Runs with", box=None)
    for name, item in _catalogue().items():
        if all(word.lower() in f"{name} {item['about']}".lower() for word in words or ()):
            table.add_row(name, item["about"], item["entry"]["command"])
    console.print(table if table.rows else "Nothing matches. `add` takes any MCP server, too.")


@cli.command()
def test(name: Annotated[str | None, typer.Argument()] = None) -> None:
    """Start one plugin, or all, and show the tools and what each will need. No tool is run."""
    settings = _settings()
    plugins = [
        p
        for p in toolbox.discover(settings.home)
        if not name or p.name in (name, toolbox.prefix_for(name))
    ]
    if name and not plugins:
        raise SettingsError(f"There is no plugin named {name}.")
    _show(settings, plugins)


@cli.command()
def call(
    tool: Annotated[str, typer.Argument(help="Its name, as `sayso plugins test` shows it.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Each as name=value.")] = None,
    file: Annotated[
        list[Path] | None,
        typer.Option(help="A file that the tool finds in its chat.", exists=True, dir_okay=False),
    ] = None,
) -> None:
    """Run one tool, and show its card and its result. A tool that acts asks first."""
    asyncio.run(plugin_call.call(_settings(), tool, arguments or [], file or []))


@cli.command(context_settings={"ignore_unknown_options": True})
def add(
    source: Annotated[
        list[str],
        typer.Argument(
            help="A catalogue name, an MCP command or URL, an OpenAPI address, or a .py file."
        ),
    ],
    name: Annotated[str, typer.Option(help="What to call it.")] = "",
    env: Annotated[list[str] | None, typer.Option(help="NAME=value, for an MCP command.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="'Name: value'; ${VAR} is filled in.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="A tool or operation to take; a glob.")
    ] = None,
    token_env: Annotated[
        str, typer.Option(help="The variable with an OpenAPI service's key.")
    ] = "",
    base_url: Annotated[str, typer.Option(help="Where an OpenAPI service is.")] = "",
    trust_read_only: Annotated[bool, typer.Option(help="Believe an MCP server's hints.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Start a plugin, show its tools, and save it. Put -- before a command that has options."""
    settings = _settings()
    path = Path(source[0]).expanduser()
    replaces = False
    if len(source) == 1 and path.suffix == ".py" and path.is_file():
        name = toolbox.prefix_for(name or path.stem)
        plugin = python.from_file(path)
        target = settings.home / "plugins" / f"{name}.py"
        replaces = target.exists()
        _confirm(settings, name, plugin, yes, replaces)
        target.parent.mkdir(exist_ok=True)
        if replaces and not filecmp.cmp(path, target, shallow=False):
            earlier = target.replace(f"{target}.old")
            console.print(f"The earlier file is kept as {earlier}.")
        if not target.exists():
            shutil.copyfile(path, target)
    else:
        kind, usual_name, entry = _entry(
            shlex.split(source[0]) if len(source) == 1 and not path.exists() else source
        )
        given = {
            "env": _pairs(env, "="),
            "headers": _pairs(header, ":"),
            "operations" if kind == entries.OPENAPI else "includeTools": only,
            "token": token_env and f"${{{token_env}}}",
            "baseUrl": base_url,
            "trustReadOnly": trust_read_only,
        }
        entry |= {key: value for key, value in given.items() if value}
        name = toolbox.prefix_for(name or usual_name)
        _confirm_entry(settings, kind, name, entry, yes)
        _save(settings.home, kind, name, entry)
    console.print(f"{'Replaced' if replaces else 'Added'} {name}. {TAKES_EFFECT}")


@cli.command()
def login(name: str) -> None:
    """Log in to a remote MCP server, with a browser."""
    settings = _settings()
    listed = entries.enabled(settings.home, entries.MCP)
    entry = next((e for n, e in listed if name in (n, toolbox.prefix_for(n))), None)
    if entry is None:
        raise SettingsError(f"There is no MCP server named {name}.")
    _log_in(settings, entry)
    plugin = toolbox.from_entry(entries.MCP, toolbox.prefix_for(name), entry, settings.home)
    _show(settings, [plugin])
    console.print("Logged in. A running Sayso uses it within a minute.")


@cli.command()
def remove(
    name: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False
) -> None:
    """Remove a plugin's entry, or its file in plugins/."""
    home = _settings().home
    file = home / "plugins" / f"{Path(name).name}.py"
    listed = [
        (kind, written)
        for kind, (_file, key) in entries.FILES.items()
        for written in entries.read(home, kind)[key]
        if name in (written, toolbox.prefix_for(written))
    ]
    if listed:
        _save(home, *listed[0], None)
    elif not file.exists():
        raise SettingsError(
            f"{name} is no entry and no file in plugins/. A package goes with pip uninstall."
        )
    elif yes or typer.confirm(f"Delete {file}?", abort=True):
        file.unlink()
    console.print(f"Removed {name}. {TAKES_EFFECT}")


def _save(home: Path, kind: str, name: str, entry: entries.Json | None) -> None:
    if copy := entries.save(home, kind, name, entry):
        console.print(f"The new file has no comments. The old one is kept as {copy.name}.")


def _settings() -> Settings:
    logs.configure("error")
    return load()


def _catalogue() -> dict[str, Any]:
    return tomllib.loads((resources.files("tools.plugins") / "catalogue.toml").read_text("utf-8"))


def _pairs(texts: list[str] | None, between: str) -> dict[str, str]:
    if not all(between in text for text in texts or ()):
        raise SettingsError(f"Write it as NAME{between}value.")
    return {
        name.strip(): value.strip()
        for name, _, value in (t.partition(between) for t in texts or ())
    }


def _entry(words: list[str]) -> tuple[str, str, dict[str, Any]]:
    """Work out the kind, default name and entry for what was typed after `add`.

    Paths are made absolute, because a server starts in a different folder.
    """
    first, *rest = (
        str(Path(w).absolute())
        if re.search("[./]", w) and "://" not in w and Path(w).exists()
        else w
        for w in words
    )
    if (item := _catalogue().get(first)) is not None:
        if "needs" in item and not rest:
            raise SettingsError(f"After {first}, give {item['needs']}.")
        rest = [str(Path(folder).expanduser().absolute()) for folder in rest]
        return entries.MCP, first, item["entry"] | {"args": [*item["entry"]["args"], *rest]}
    is_url = "://" in first
    is_document = first.lower().endswith((".json", ".yaml", ".yml"))
    if not is_url and not is_document:
        named = [word for word in [first, *rest] if re.search(r"mcp|server|\.(py|js)$", word)] or [
            first
        ]
        name = re.sub(r"^(mcp[-_])?(server[-_])?|@.*", "", Path(named[0]).stem)
        return entries.MCP, name, {"command": first, "args": rest}
    try:
        document = asyncio.run(Document.load(first if is_url else Path(first).absolute().as_uri()))
    except Exception as error:
        if is_document:
            raise SettingsError(f"{words[0]}: {error}") from None
        return entries.MCP, str(urlsplit(first).hostname), {"url": first}
    title = str(document.root.get("info", {}).get("title", "api")).lower()
    return entries.OPENAPI, title, {"spec": first, "operations": ["*"]}


def _log_in(settings: Settings, entry: Any) -> None:
    from tools.plugins.mcp import login as mcp_login

    try:
        asyncio.run(mcp_login.log_in(entries.parse(entries.McpEntry, entry), settings.home, visit))
    except ToolError as error:
        raise SettingsError(str(error)) from None


def _confirm_entry(settings: Settings, kind: str, name: str, entry: Any, yes: bool) -> None:
    """Confirm an entry. If its server shows no tools without a login, offer to log in first."""
    plugin = toolbox.from_entry(kind, name, entry, settings.home)
    try:
        return _confirm(settings, name, plugin, yes)
    except SettingsError as error:
        if not (isinstance(plugin, toolbox.McpPlugin) and plugin.needs_login):
            raise
        if yes or not typer.confirm("Log in now?", default=True):
            raise SettingsError(f"{error} To log in, add it without --yes.") from None
    _log_in(settings, entry)
    return _confirm(settings, name, toolbox.from_entry(kind, name, entry, settings.home), yes)


def _confirm(
    settings: Settings, name: str, plugin: Plugin, yes: bool, replaces: bool = False
) -> None:
    """Start a new plugin, show its tools, and ask the operator whether to keep it."""
    if not replaces and any(other.name == name for other in toolbox.discover(settings.home)):
        raise SettingsError(f"There is already a plugin named {name}. Choose another with --name.")
    plugin.name = name
    _show(settings, [plugin])
    if not yes:
        typer.confirm(f"{'Replace' if replaces else 'Add'} {name}?", abort=True)


def _show(settings: Settings, plugins: list[Plugin]) -> None:
    """Start the plugins and print their tools. Raises `SettingsError` if any does not work."""
    box = _started(plugins)
    policy = Policy(box, settings.rules)
    failed = []
    for plugin in plugins:
        console.print(
            f"\n{plugin.name} ({plugin.kind}) is {plugin.state}. {box.health(plugin)}",
            style="bold",
            soft_wrap=True,
        )
        table = Table("Tool", "For a member", "What it does", box=None)
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        for tool in plugin.tools:
            about = "".join(filter(str.isprintable, tool.description[:100]))
            table.add_row(
                tool.name, needs_of(policy, tool, Seat(people.OPERATOR, Role.MEMBER)), about
            )
        console.print(table if plugin.tools else "")
        if plugin.state != "ready":
            failed.append(plugin.name)
    if failed:
        raise SettingsError(f"Not working: {', '.join(failed)}.")


def _started(plugins: list[Plugin]) -> toolbox.Toolbox:
    """Run the plugins until each has tried to connect, and return the stopped toolbox."""
    box = toolbox.Toolbox([], plugins)

    async def start() -> None:
        async with box.running():
            await box.tried(plugins, plugin_call.START_SECONDS)

    asyncio.run(start())
    return box
