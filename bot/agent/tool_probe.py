"""Finds the tools whose schemas a model's server refuses, by asking with fewer and fewer."""

import dataclasses
from collections.abc import Awaitable, Callable, Sequence

from bot.model import Answer, Prompt
from tools import Tool, tool

Ask = Callable[[Prompt], Awaitable[Answer | None]]  # None for a refusal.


@tool(read_only=True)
def echo(text: str) -> None:
    """Repeat a text."""


async def refused_tools(refused: Prompt, ask: Ask) -> list[Tool]:
    """Empty if the server refuses even the plainest tool, or no one tool by itself."""

    async def takes(tools: Sequence[Tool]) -> bool:
        return await ask(dataclasses.replace(refused, tools=tools)) is not None

    async def among(tools: Sequence[Tool]) -> list[Tool]:
        if len(tools) <= 1:
            return list(tools)
        halves = tools[: len(tools) // 2], tools[len(tools) // 2 :]
        return [one for half in halves if not await takes(half) for one in await among(half)]

    return await among(refused.tools) if refused.tools and await takes([echo]) else []
