"""`find_tools`, which searches the tools that a prompt does not list.

Those are the plugins' tools, if there are more than `MOST_LISTED`, and the rarer built-in tools, if
the model's context is small. `bot/agent/tool_list.py` chooses what is listed.
"""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from tools import Context, Tool, tool

FINDER = "find_tools"
MOST_LISTED = 30
FOUND = 8  # One search returns up to this many tools.


def finder(plugins: Sequence[str], every: Callable[[], Mapping[str, Tool]]) -> Tool:
    """Make `find_tools`. `every` returns all the tools that exist at the moment."""

    @tool(read_only=True, guests=True, untrusted=False, inside=True)
    async def find_tools(context: Context, query: str) -> str:
        """Find more tools than those that are listed.

        Args:
            query: Say what you need to do, in a few English words.
        """
        theirs = (one for one in every().values() if one.name in context.tools)
        found = search(query, [one for one in theirs if _may_be_unlisted(one)])
        lines = [f"{match.name}: {' '.join(match.description.split())[:200]}" for match in found]
        return "\n".join([*lines, "You can call these now."] if lines else ["Try other words."])

    if not plugins:
        return find_tools
    description = f"{find_tools.description} The plugins are: {', '.join(plugins)[:400]}."
    return dataclasses.replace(find_tools, description=description)


def naming(find_tools: Tool, rare: Sequence[Tool]) -> Tool:
    """`find_tools` with the names of these tools, so that the model knows what it can look for."""
    description = f"{find_tools.description} They include {', '.join(one.name for one in rare)}."
    return dataclasses.replace(find_tools, description=description) if rare else find_tools


def names_in(result: str) -> list[str]:
    """The names of the tools that a search found."""
    return re.findall(r"(?m)^([\w-]+):", result)


def _may_be_unlisted(one: Tool) -> bool:
    return bool(one.plugin) or one.internal.rare or one.internal.with_files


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


def _stems(text: str) -> set[str]:
    """Split text into words without common English endings. Each CJK character is a word."""
    words = re.findall(
        r"[^\W_\u2e80-\u9fff]+|[\u2e80-\u9fff]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    )
    return {re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word) for word in words}
