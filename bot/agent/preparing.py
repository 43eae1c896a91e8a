"""Validates the model's calls and lays them out: once, and before the transaction that stores them.

What comes of it is what is stored, shown and run.
"""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bot.agent.turn_view import TurnView
from bot.approval import fingerprints
from bot.approval.card_content import lay_out
from bot.model import NewCall
from storage.calls import UNDER_WAY
from storage.files import Ready
from storage.values import CallState, CardContent, TurnKind
from tools import InvalidArguments, Tool
from tools.declare import in_thread
from tools.interface import Arguments
from tools.support.redaction import redact, scrub

MOST_CALLS = 32  # In one answer.
PLUGIN_SECONDS = 10  # For a plugin's validators and its card.


@dataclass(frozen=True)
class Prepared:
    wire_id: str
    name: str
    tool: Tool | None
    arguments: Arguments
    fault: str = ""  # Why it must not run, in words for the model.
    content: CardContent | None = None
    fingerprint: str = ""
    untrusted: bool = True  # The arguments were made of untrusted words.
    planned: Any = None
    planned_files: Sequence[Ready] = ()
    looked_up: Sequence[tuple[str, str]] = ()  # For the audit: what its ids stand for.
    always_asks: bool = False  # No standing yes may cover it.
    not_before: float | None = None
    answers: tuple[str, str] | None = None
    needs_a_yes: bool = False  # Though its tool would otherwise run at once.


async def prepare(
    view: TurnView, offered: Sequence[Tool], made: Sequence[NewCall]
) -> list[Prepared]:
    tools = {} if view.turn.no_tools else {tool.name: tool for tool in offered}
    prepared = []
    for place, new in enumerate(made):
        try:
            tool = _usable_tool(view, tools, new, place)
            check = partial(_checked, tool, new)
            prepared.append(await _apart(check) if tool.plugin else check())
        except InvalidArguments as error:
            fault = scrub(redact(str(error)))
            prepared.append(Prepared(new.id, new.name, tools.get(new.name), new.arguments, fault))
    return prepared


async def _apart(check: partial[Prepared]) -> Prepared:
    """A plugin's code may take any time, and other chats must not wait for it."""
    try:
        prepared: Prepared = await asyncio.wait_for(in_thread(check), PLUGIN_SECONDS)
    except TimeoutError:
        raise InvalidArguments("The tool took too long to check its arguments.") from None
    return prepared


def _usable_tool(view: TurnView, tools: dict[str, Tool], new: NewCall, place: int) -> Tool:
    if place >= MOST_CALLS:
        raise InvalidArguments(f"Make at most {MOST_CALLS} calls at once.")
    if not (tool := tools.get(new.name)):
        others = f"The tools are: {', '.join(tools)}." if tools else "Use no tools."
        raise InvalidArguments(
            f"There is no tool named {new.name} here. {others[:1000]} "
            "If none fits, answer the user yourself."
        )
    if new.fault:
        raise InvalidArguments(new.fault)
    if tool.internal.schedules and view.turn.unattended:
        raise InvalidArguments("A scheduled task cannot schedule anything.")
    if view.turn.kind == TurnKind.RETRY and not tool.read_only and used_before(view, tool):
        raise InvalidArguments("This message has had that done already. It is not done twice.")
    return tool


def used_before(view: TurnView, tool: Tool) -> bool:
    *earlier, turn = view.history
    since = (past for past in earlier if past.id >= (turn.about or 0))
    made = (call for past in since for step in past.steps for call in step.calls)
    return any(
        c.tool == tool.name and c.state in (*UNDER_WAY, CallState.DONE, CallState.UNKNOWN)
        for c in made
    )


def _checked(tool: Tool, new: NewCall) -> Prepared:
    try:
        # Through JSON, as the row will have it.
        arguments = json.loads(json.dumps(tool.validate(new.arguments), allow_nan=False))
    except (Exception, SystemExit) as error:  # A plugin's validator may raise anything.
        names = ", ".join(tool.parameters.get("properties", ()))
        raise InvalidArguments(
            f"Wrong arguments ({error}). Call {tool.name} again, with values, not a schema, for "
            f"these keys: {names}. If only the user knows a value, ask for it in everyday words."
        ) from error
    content, fingerprint = lay_out(tool, arguments), fingerprints.of(tool, arguments)
    return Prepared(new.id, new.name, tool, arguments, "", content, fingerprint)
