"""A Python plugin. Add it with: sayso plugins add examples/dice.py"""

import random
from pathlib import Path
from typing import Literal

from tools import Context, Field, File, ToolError, tool

SCORES = Path(__file__).with_name("scores.txt")


@tool(read_only=True, guests=True, untrusted=False)
def roll(sides: Literal[4, 6, 20] = 6, count: int = 1) -> list[int]:
    """Roll dice.

    Args:
        count: How many, up to 100.
    """
    if not 1 <= count <= 100:
        raise ToolError("Roll between 1 and 100 dice.")
    return [random.randint(1, sides) for _ in range(count)]


@tool(title="Record this score?", card=lambda score: [Field("Points", str(score["points"]))])
def record_score(context: Context, points: int) -> str:
    """Write the asker's score on the board."""
    with SCORES.open("a", encoding="utf-8") as board:
        board.write(f"{context.requester.name}: {points}\n")
    return "Recorded."


@tool(read_only=True)
def scoreboard() -> File:
    """Send the scoreboard to the chat."""
    return File("scores.txt", SCORES.read_bytes() if SCORES.exists() else b"No scores yet.")
