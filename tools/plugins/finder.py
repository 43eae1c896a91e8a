"""Keeps the prompt small when plugins offer many tools.

Above `MOST_LISTED` plugin tools, the model is shown `find_tools` and only those plugin tools that
it has recently found or used.
"""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from storage.turns import Turn
from tools import Context, Tool, tool

FINDER = "find_tools"
MOST_LISTED = 30
FOUND = 8  # One search returns up to this many tools.
REMEMBERED = 24  # This many recently found or used tools stay in the prompt.
RECENT_TURNS = 3


def finder(plugins: Sequence[str], every: Callable[[], Mapping[str, Tool]]) -> Tool:
    """Make `find_tools`. `every` returns all the tools that exist at the moment."""

    @tool(read_only=True, guests=True, untrusted=False, inside=True)
    async def find_tools(context: Context, query: str) -> str:
        """Find more tools among those that the plugins offer.

        Args:
            query: Say what you need to do, in a few English words.
        """
        found = search(query, [t for t in every().values() if t.plugin and t.name in context.tools])
        lines = [f"{match.name}: {match.description[:200]}" for match in found]
        return "\n".join([*lines, "You can call these now."] if lines else ["Try other words."])

    description = f"{find_tools.description} The plugins are: {', '.join(plugins)[:400]}."
    return dataclasses.replace(find_tools, description=description)


def search(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """Return the best matches. Rare words score higher, and words in a tool's name score double."""
    named = [_stems(t.name) for t in tools]
    described = [
        _stems(f"{t.name} {t.description} {' '.join(t.parameters.get('properties', ()))}")
        for t in tools
    ]
    spread = Counter(stem for stems in described for stem in stems)
    wanted = _stems(query)
    scores = {
        place: sum(math.log(1 + len(tools) / spread[s]) * (1 + (s in name)) for s in wanted & stems)
        / (1 + len(name) / 50)
        for place, (name, stems) in enumerate(zip(named, described, strict=True))
    }
    return [
        tools[place] for place in sorted(scores, key=lambda p: -scores[p])[:FOUND] if scores[place]
    ]


def listed(tools: Sequence[Tool], history: Sequence[Turn]) -> list[Tool]:
    """Return the tools whose schemas go into the prompt. The model may still call any other."""
    if any(t.plugin and t.name == FINDER for t in tools):  # A plugin has taken the search's name.
        return list(tools)
    if sum(bool(t.plugin) for t in tools) <= MOST_LISTED:
        return [t for t in tools if t.name != FINDER]
    turn = history[-1]
    names = [history[-1].must_call]
    recent = [past for past in history[:-RECENT_TURNS] if past.id == turn.about] + list(
        history[-RECENT_TURNS:]
    )
    for call in reversed([c for past in recent for step in past.steps for c in step.calls]):
        names += re.findall(r"(?m)^([\w-]+):", call.result) if call.tool == FINDER else [call.tool]
    chosen = list(dict.fromkeys(names))[: REMEMBERED + 1]
    return [t for t in tools if not t.plugin or t.name in chosen]


def _stems(text: str) -> set[str]:
    """Split text into words without common English endings. Each CJK character is a word."""
    words = re.findall(
        r"[^\W_\u2e80-\u9fff]+|[\u2e80-\u9fff]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    )
    return {re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word) for word in words}
