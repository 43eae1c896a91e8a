"""`sayso plugins call`: runs one of a plugin's tools, with no model and no running bot."""

import asyncio
import contextlib
import json
import sys
import traceback
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import typer

from bot.approval.card_content import lay_out, literal
from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.settings import Settings, SettingsError, environment
from storage import people
from storage.values import CardContent, Decide, Role
from tools import Context, File, InvalidArguments, OutcomeUnknown, Plan, Result, Tool, ToolError
from tools.declare import in_thread
from tools.i18n import calendar_words
from tools.interface import Arguments
from tools.plugins.toolbox import Toolbox, discover
from tools.support.redaction import redact
from tools.testing import make_context

Schema = dict[str, Any]

START_SECONDS = 130  # A first start may download the server.
PLAN_SECONDS = 45
MOST_REFERENCES = 8  # How far a schema's alternatives and references are followed.


async def call(settings: Settings, name: str, pairs: Sequence[str], files: Sequence[Path]) -> None:
    """Show a call's card, ask if it needs a yes, run it, and show its result.

    Raises `SettingsError` with the cause if the call is not made or does not succeed.
    """
    # Python plugins always load. A server's tools begin with its name, so no other need start.
    plugins = [
        plugin
        for plugin in discover(settings.home)
        if plugin.holds_up_start or name.startswith(f"{plugin.name}__")
    ]
    toolbox = Toolbox([], plugins)
    context = make_context(
        "Operator",
        id=people.OPERATOR,
        role=Role.ADMIN,
        zone=settings.timezone or "",
        files=[File(path.name, path.read_bytes()) for path in files],
    )
    async with toolbox.running():
        await toolbox.tried(plugins, START_SECONDS)
        tool = _find(toolbox, name)
        context.tools = list(toolbox.tools)
        arguments, plan = await _prepare(tool, context, pairs)
        operator = Seat(people.OPERATOR, Role.ADMIN)
        decide = Policy(toolbox, settings.rules).judge(tool, operator, arguments).decide
        if decide == Decide.NEVER:
            raise SettingsError(f"A rule in sayso.toml never allows this call of {name}.")
        _show_card(lay_out(tool, arguments, plan), plan)
        context.approved = tool.acts or decide != Decide.NONE
        if context.approved:
            await _ask(name)
        _show_result(await _run(tool, context, arguments))


def _find(toolbox: Toolbox, name: str) -> Tool:
    if tool := toolbox.tools.get(name):
        return tool
    lines = [f"No plugin has a tool named {name}.{environment.suggestion(name, [*toolbox.tools])}"]
    for plugin in toolbox.plugins.values():
        if plugin.state != "ready":
            lines.append(f"The plugin {plugin.name} is {plugin.state}. {plugin.detail}")
    raise SettingsError("\n".join([*lines, "`sayso plugins test` lists the tools."]))


async def _prepare(tool: Tool, context: Context, pairs: Sequence[str]) -> tuple[Arguments, Plan]:
    """Validate the arguments and run the tool's plan, as is done before a card in a chat."""
    try:
        arguments = tool.validate(parse_arguments(tool.parameters, pairs))
        plan = Plan()
        if tool.plan:
            plan = await asyncio.wait_for(tool.plan(context, arguments), PLAN_SECONDS)
    except InvalidArguments as error:
        takes = ", ".join(tool.parameters.get("properties", {})) or "no arguments"
        raise SettingsError(f"{str(error).rstrip('.')}.\n{tool.name} takes: {takes}.") from None
    except Exception as error:
        raise SettingsError(f"Nothing was done. {_explained(error)}") from None
    context.planned, context.planned_files = plan.state, plan.files
    return arguments if plan.arguments is None else plan.arguments, plan


def parse_arguments(schema: Schema, pairs: Sequence[str]) -> Arguments:
    """Turn each name=value into an argument of the type that the schema gives it."""
    properties = schema.get("properties", {})
    texts: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InvalidArguments(f"Write each argument as name=value, not as {pair!r}")
        if name not in properties and not schema.get("additionalProperties"):
            raise InvalidArguments(f"There is no argument {name}")
        texts.setdefault(name, []).append(text)
    return {name: _argument(name, texts[name], properties.get(name), schema) for name in texts}


def _argument(name: str, texts: list[str], schema: Any, root: Schema) -> Any:
    """A list is given as JSON, or by naming it once for each item."""
    choices = list(_choices(schema, root))
    array = next((choice for choice in choices if "array" in _types(choice)), None)
    if len(texts) == 1:
        value = _value(texts[0], choices)
        if array is None or isinstance(value, list) or _allows_text(texts[0], choices):
            return value
    if array is None:
        raise InvalidArguments(f"{name} is given more than once, but is no list")
    return [_value(text, list(_choices(array.get("items"), root))) for text in texts]


def _value(text: str, choices: Sequence[Schema]) -> Any:
    """Text stays text wherever the schema allows that, so that 007 keeps its zeros."""
    if not _allows_text(text, choices):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=str)
    return text


def _allows_text(text: str, choices: Sequence[Schema]) -> bool:
    return any(
        text in choice["enum"] if "enum" in choice else "string" in _types(choice)
        for choice in choices
    )


def _types(schema: Schema) -> list[str]:
    types = schema.get("type", [])
    return types if isinstance(types, list) else [types]


def _choices(schema: Any, root: Schema, depth: int = 0) -> Iterator[Schema]:
    """Yield a schema, its alternatives, and the definitions that they refer to."""
    if not isinstance(schema, dict) or depth > MOST_REFERENCES:
        return
    yield schema
    inner = [one for key in ("anyOf", "oneOf", "allOf") for one in schema.get(key, ())]
    if "$ref" in schema:
        definitions = root.get("definitions", {}) | root.get("$defs", {})
        inner.append(definitions.get(schema["$ref"].rpartition("/")[2]))
    for one in inner:
        yield from _choices(one, root, depth + 1)


async def _ask(name: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise SettingsError(
            f"{name} needs a yes, and there is no terminal to ask in. It was not run."
        )
    # The question waits in a thread, so that a plugin's server stays connected meanwhile.
    if not await in_thread(partial(_confirm, "Run it?")):
        raise SettingsError("It was not run.")


def _confirm(question: str) -> bool:
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        return False


async def _run(tool: Tool, context: Context, arguments: Arguments) -> Result:
    """Run the tool, and tell a failure from an unknown outcome as a running Sayso does."""
    may_have_acted = tool.acts and not tool.marks_point_of_no_return
    recorded: list[Result] = []
    limit = asyncio.timeout(tool.timeout)

    async def point_of_no_return(_trace: str) -> None:
        nonlocal may_have_acted
        may_have_acted = tool.acts
        limit.reschedule(asyncio.get_running_loop().time() + tool.timeout)

    async def done(result: Result) -> None:
        recorded.append(result)

    context.on_point_of_no_return, context.on_done = point_of_no_return, done
    try:
        async with limit:
            recorded.append(await tool.run(context, arguments))
    except (Exception, SystemExit) as error:
        if not recorded:
            is_unknown = may_have_acted and not isinstance(error, ToolError)
            outcome = "It may or may not have happened." if is_unknown else "It failed."
            raise SettingsError(f"{outcome} {_explained(error)}") from None
    return recorded[0]


def _explained(error: BaseException) -> str:
    """A tool's own errors are one line. Any other is a bug, whose author needs the traceback."""
    if isinstance(error, ToolError | OutcomeUnknown):
        return literal(str(error), block=True)
    if isinstance(error, TimeoutError):
        return "It did not finish in time."
    return "\n" + "".join(traceback.format_exception(error)).rstrip()


def _show_card(card: CardContent, plan: Plan) -> None:
    _print(card.title, bold=True)
    for label, value, block, format in card.fields:
        text = literal(calendar_words.worded(value, format), block)
        if block:
            text = "".join(f"\n  │ {line}" for line in text.split("\n"))
        _print(f"{literal(label)}:{'' if block else ' '}{text}" if label else text)
    if names := [*card.files, *(file.name for file in plan.files)]:
        _print(f"Attached: {literal(', '.join(names))}")
    if plan.not_before is not None:
        _print("In a chat this call would wait for its time. Here it runs at once.")
    _print("")


def _show_result(result: Result) -> None:
    for text in filter(None, (result.text, result.receipt, result.display)):
        _print(text)
    for file in result.files:
        _print(f"File: {file.name} ({len(file.content)} bytes)")
    for picture in result.pictures:
        _print(f"Picture: {len(picture)} bytes")
    for title, url in result.sources:
        _print(f"Source: {title} {url}")


def _print(text: str, bold: bool = False) -> None:
    """Print without secrets, and without the control characters that a terminal would obey."""
    typer.secho(literal(redact(text), block=True), bold=bold or None)
