"""Shortens the passages in which a thread's mails repeat earlier ones.

Mail programs mark quotations in many ways, or not at all, so the marks are not relied on. A passage
is shortened only if an earlier mail has the same characters in the same order. Answers between
quoted lines, altered quotations and quotations of mail outside the thread therefore all stay.
"""

from collections.abc import Mapping, Sequence

from tools.workers import time_budget

SHORTEST_PASSAGE = 200  # Characters. A shorter one takes little more room than the note about it.
KEPT_START, KEPT_END = 40, 100  # The end of a passage is what an answer below it refers to.
MOST_PLACES = 20  # How many occurrences of a line are tried in each earlier mail.
SECONDS = 1.0  # The processor time for one mail.


def shorten(ids: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Shorten the mails' texts, which come oldest first. Call this only in a worker."""
    bare = [_bare(text) for text in texts]

    def shortened(place: int) -> str:
        return _shortened(texts[place], dict(zip(ids[:place], bare, strict=False)))

    results = time_budget.each(shortened, range(len(texts)), SECONDS)
    return [result or text for result, text in zip(results, texts, strict=True)]


def _bare(text: str) -> str:
    """Remove what quoting changes: the marks, and the places where lines are wrapped."""
    return "".join(text.replace(">", "").split())


def _shortened(text: str, earlier: Mapping[str, str]) -> str:
    lines = text.split("\n")
    bare = [_bare(line) for line in lines]
    kept = []
    start = 0
    while start < len(lines):
        end, source = _longest_repeat(lines, bare, start, earlier)
        if not source or sum(map(len, bare[start:end])) < SHORTEST_PASSAGE:
            kept += lines[start:end]
        else:
            words = " ".join(line.lstrip("> ") for line in lines[start:end]).split()
            passage = " ".join(words)
            mark = "> " if _is_quoted(lines[start]) else ""
            gap = f"[… as in mail {source} …]"
            kept.append(f"{mark}{passage[:KEPT_START]} {gap} {passage[-KEPT_END:]}")
        start = end
    return "\n".join(kept)


def _longest_repeat(
    lines: list[str], bare: list[str], start: int, earlier: Mapping[str, str]
) -> tuple[int, str]:
    """Return where the longest repeated run of lines from `start` ends, and whose text it is."""
    best = start + 1, ""
    if not bare[start]:
        return best
    for id, source in earlier.items():
        place = -1
        for _try in range(MOST_PLACES):
            if (place := source.find(bare[start], place + 1)) < 0:
                break
            end, position = start, place
            for number in range(start, len(lines)):
                if not bare[number]:
                    continue
                is_answer = _is_quoted(lines[start]) and not _is_quoted(lines[number])
                if is_answer or not source.startswith(bare[number], position):
                    break
                end, position = number + 1, position + len(bare[number])
            if end > best[0] or not best[1]:
                best = end, id
    return best


def _is_quoted(line: str) -> bool:
    return line.lstrip().startswith(">")
