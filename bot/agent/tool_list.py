"""Chooses the tools whose schemas go into a prompt. The model may still call any other.

Tools come first in what a server caches, so any change to the list loses the whole cache. The list
therefore depends on the reader's rights alone, except that found tools are added at its end.
"""

from collections.abc import Iterator, Sequence

from bot.agent.turn_view import TurnView
from storage.turns import Turn
from storage.values import CallState
from tools import Tool
from tools.plugins import finder

# So many found tools stay listed. Servers take at most 128 tools in all.
MOST_FOUND = 56
MOST_FOUND_IF_SMALL = finder.FOUND


def listed(view: TurnView, offered: Sequence[Tool], small_context: bool) -> list[Tool]:
    """Many plugins' tools go behind `find_tools`, and so do the rare ones in a small context."""
    if view.turn.no_tools:
        return []
    tools = [
        tool
        for tool in offered
        if view.has_library or not tool.internal.with_library or tool.name == view.turn.must_call
    ]
    search = next((t for t in tools if t.name == finder.FINDER and not t.plugin), None)
    if search is None:
        return tools

    has_many = sum(bool(tool.plugin) for tool in tools) > finder.MOST_LISTED
    hidden = {tool.name: tool for tool in tools if has_many and tool.plugin}
    if small_context:
        rare = [tool for tool in tools if _is_rare(tool, view)]
        hidden |= {tool.name: tool for tool in rare}
        tools[tools.index(search)] = finder.naming(search, rare)
    if not hidden:
        return [tool for tool in tools if tool.name != finder.FINDER]

    wanted = [name for name in _wanted(view.turns) if name in hidden]
    most = MOST_FOUND_IF_SMALL if small_context else MOST_FOUND
    latest = list(dict.fromkeys(reversed(wanted)))[:most]
    found = [hidden[name] for name in dict.fromkeys(wanted) if name in latest]
    return [*(tool for tool in tools if tool.name not in hidden), *found]


def _is_rare(tool: Tool, view: TurnView) -> bool:
    return tool.internal.rare or (tool.internal.with_files and not view.conversation.has_files)


def _wanted(history: Sequence[Turn]) -> Iterator[str]:
    """The names of the tools that were found, named with /use, or called without their schema."""
    for turn in history:
        if turn.must_call:
            yield turn.must_call
        for call in turn.calls:
            if call.state == CallState.INVALID:
                yield call.tool
            elif call.tool == finder.FINDER:
                yield from finder.names_in(call.result)
