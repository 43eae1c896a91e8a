"""With many plugin tools, the prompt lists only a search, and the tools that it has found."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from storage.turns import Turn
from tools import Context, Tool, tool

FINDER = "find_tools"
MOST_LISTED = 30
FOUND, REMEMBERED = 8, 24
RECENT_TURNS = 3


def finder(plugins: Sequence[str], every: Callable[[], Mapping[str, Tool]]) -> Tool:
    about = f"Find more tools, from these plugins: {', '.join(plugins)[:400]}."

    @tool(name=FINDER, description=about, read_only=True, guests=True, untrusted=False, inside=True)
    async def find_tools(context: Context, query: str) -> str:
        """
        Args:
            query: What you need to do, in a few English words.
        """
        found = search(query, [t for t in every().values() if t.plugin and t.name in context.tools])
        lines = [f"{match.name}: {match.description[:200]}" for match in found]
        return "\n".join([*lines, "You can call these now."] if lines else ["Try other words."])

    return find_tools


def search(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """A rare word counts for more than a common one, and a word in the name for most."""
    named = [_stems(t.name) for t in tools]
    described = [
        _stems(f"{t.name} {t.description} {' '.join(t.parameters.get('properties', ()))}")
        for t in tools
    ]
    spread, wanted = Counter(stem for stems in described for stem in stems), _stems(query)
    scores = {
        place: sum(math.log(1 + len(tools) / spread[s]) * (1 + (s in name)) for s in wanted & stems)
        / (1 + len(name) / 50)
        for place, (name, stems) in enumerate(zip(named, described, strict=True))
    }
    return [
        tools[place] for place in sorted(scores, key=lambda p: -scores[p])[:FOUND] if scores[place]
    ]


def listed(tools: Sequence[Tool], history: Sequence[Turn]) -> list[Tool]:
    """The model may call any of `tools`; these are the ones whose schemas it is shown."""
    if any(t.plugin and t.name == FINDER for t in tools):  # A plugin has taken the search's name.
        return list(tools)
    if sum(bool(t.plugin) for t in tools) <= MOST_LISTED:
        return [t for t in tools if t.name != FINDER]
    turn, names = history[-1], [history[-1].must_call]
    recent = [past for past in history[:-RECENT_TURNS] if past.id == turn.about] + list(
        history[-RECENT_TURNS:]
    )
    for call in reversed([c for past in recent for step in past.steps for c in step.calls]):
        names += re.findall(r"(?m)^([\w-]+):", call.result) if call.tool == FINDER else [call.tool]
    chosen = list(dict.fromkeys(names))[: REMEMBERED + 1]
    return [t for t in tools if not t.plugin or t.name in chosen]


def _stems(text: str) -> set[str]:
    words = re.findall(
        r"[^\W_\u2e80-\u9fff]+|[\u2e80-\u9fff]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    )
    return {re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word) for word in words}
