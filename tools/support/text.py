"""Helpers for text: splitting it into parts, aligning tables, and folding it for comparison."""

import unicodedata
from collections.abc import Sequence

from rich.cells import cell_len

from tools.interface import ToolError

PART = 12_000  # Characters.
WIDEST_COLUMN = 40
# Unicode does not count these letters as accented, though people type them without their marks.
STROKES = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})


def part_of(text: str, number: int) -> str:
    """Return one part of a long text, counted from 1. Parts end at a line break if possible."""
    cuts = [0]
    while len(text) - cuts[-1] > PART:
        start = cuts[-1]
        gaps = (text.rfind(gap, start + PART // 2, start + PART) + 1 for gap in "\n ")
        cuts.append(next(filter(None, gaps), start + PART))
    count = len(cuts)
    if not 1 <= number <= count:
        raise ToolError(f"There are only parts 1 to {count}.")
    piece = text[cuts[number - 1] : cuts[number] if number < count else None]
    return piece if count == 1 else f"{piece}\n(Part {number} of {count}.)"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Format rows as a table for a fixed-width font. The first row is the header."""
    widths = [min(max(map(cell_len, column)), WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    lines = (
        " | ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        for row in [rows[0], ["-" * width for width in widths], *rows[1:]]
    )
    return "\n".join(line.rstrip() for line in lines)


def fold(text: str) -> str:
    """Reduce text to its letters and digits, in lower case and without accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold()))).translate(
        STROKES
    )
