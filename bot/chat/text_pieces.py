"""Cuts styled text into pieces, at the end of a paragraph, a line or a word where it can."""

import bisect

from bot.chat.markup import Mark, Styled


def split(styled: Styled, longest: int, most: int = 100) -> list[Styled]:
    """Split text so that each piece has at most `longest` UTF-16 units and `most` marks."""
    text, marks = styled.text, sorted(styled.marks, key=lambda mark: (mark.start, -mark.end))
    starts = [mark.start for mark in marks]
    parts: list[Styled] = []
    carried: list[Mark] = []  # The marks that continue from the previous piece.
    start = taken = 0
    while start < len(text):
        end = min(len(text), start + longest)
        while (excess := units(text[start:end]) - longest) > 0:
            end -= (excess + 1) // 2
        if (surplus := taken + most - len(carried)) < len(marks):
            end = max(start + 1, min(end, starts[surplus]))
        if end < len(text):
            end = _break(text, start, end)
        reached = bisect.bisect_left(starts, end)
        inside, taken = [*carried, *marks[taken:reached]], reached
        carried = [mark for mark in inside if mark.end > end]
        if text[start:end].strip():
            moved = [
                mark._replace(start=max(mark.start, start) - start, end=min(mark.end, end) - start)
                for mark in inside
            ]
            parts.append(Styled(text[start:end], moved))
        start = end
    return parts


def _break(text: str, start: int, end: int) -> int:
    """Choose where to cut, preferring a gap in the second half of the piece."""
    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, (start + end) // 2, end)) > start:
            return found + len(gap)
    # A cut just before a slash could make the next piece begin with a command.
    return end - 1 if text[end] == "/" and end > start + 1 else end


def units(text: str) -> int:
    """Return the length in UTF-16 code units, which is how most platforms count."""
    return len(text.encode("utf-16-le")) // 2
