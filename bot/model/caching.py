"""Decides where a request's cache breakpoints go.

Claude caches a prefix only if a breakpoint marks its end, and looks for a cached prefix only within
20 blocks before a breakpoint. A request may have four. The first always ends the system text.
"""

from collections.abc import Sequence

from bot.model import Prompt
from bot.model.quirks import Quirk
from bot.model.wire import Json, Options

OPENAI_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def wants_breakpoints(prompt: Prompt, options: Options) -> bool:
    """Whether to mark the prompt. Writing to the cache costs extra, so a one-off is not marked."""
    return bool(prompt.cache_key or prompt.tools) and Quirk.NO_BREAKPOINTS not in options.quirks


def key(prompt: Prompt, options: Options) -> str:
    """Return the prompt's cache key, or nothing if the server has refused one."""
    return "" if Quirk.NO_CACHE_KEY in options.quirks else prompt.cache_key


def breakpoints(roles: Sequence[str]) -> list[int]:
    """Choose up to three messages to mark, given the role of each message.

    The end of this request is marked for the next one to read. The end of the previous request is
    marked so that it is found however many calls came since. The person's latest words before those
    are marked so that they are found when a later result has changed.
    """
    following = [*roles[1:], "assistant"]
    ends = [
        place
        for place, role in enumerate(roles)
        if role in ("user", "tool") and following[place] == "assistant"
    ]
    return [place for place in ends[:-2] if roles[place] == "user"][-1:] + ends[-2:]


def mark_last(blocks: list[Json]) -> None:
    """Put Anthropic's breakpoint on the last of these blocks, if there is one."""
    if blocks:
        blocks[-1] = blocks[-1] | {"cache_control": {"type": "ephemeral"}}
