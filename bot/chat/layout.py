"""Helpers that the platforms share for splitting and formatting a message."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bot.chat import urls
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message
from bot.chat.platform import Part
from bot.chat.text_pieces import split, units

# A card's last part leaves room for so many characters and marks, so that any later footer fits.
FOOTER_ROOM, FOOTER_MARKS = 900, 20
SHORTEST_CUT = 20  # No piece is cut shorter than this many UTF-16 units.
WEB_ADDRESS = re.compile(r"https?://[^\s<>\"，。]+")


def as_parts(message: Message, bodies: Sequence[Styled], footers: Sequence[Styled]) -> list[Part]:
    """Make a part of each piece of the body. The last gets the buttons and the first footer."""
    if not (bodies or footers):
        return []
    parts = [Part(body) for body in bodies or [Styled()]]
    parts[0] = replace(parts[0], reply_to=message.reply_to)
    footer = footers[0] if footers else Styled()
    last = replace(parts[-1], footer=footer, buttons=message.buttons, asks_reply=message.asks_reply)
    return [*parts[:-1], last]


def fitted(styled: Styled, size: Callable[[Styled], int], most: int) -> list[Styled]:
    """Split text into pieces whose `size` is at most `most`.

    This is for platforms whose limit counts the text as it is sent, with its markup and escapes.
    """
    length = units(styled.text)
    if not styled.text.strip():
        return []
    needed = size(styled) if length <= most else length
    if needed <= most:
        return [styled]
    if length <= SHORTEST_CUT:  # The text is short, so its links' URLs must be too long. Drop them.
        return [Styled(styled.text)]
    # Aim an eighth below the estimate, since markup is not spread evenly.
    pieces = split(styled, max(length * most // needed * 7 // 8, SHORTEST_CUT))
    return [part for piece in pieces for part in fitted(piece, size, most)]


def free_text(styled: Styled) -> str:
    """Return the text with its code and links blanked out. Apps find no URL or mention in those."""
    free = list(styled.text)
    for mark in styled.marks:
        if mark.style in ("code", "pre", "link"):
            free[mark.start : mark.end] = " " * (mark.end - mark.start)
    return "".join(free)


def with_links(styled: Styled) -> Styled:
    """Make a link of each bare URL. Those that the model may not link to are code by now."""
    added = []
    for found in WEB_ADDRESS.finditer(free_text(styled)):
        url = urls.trimmed(found[0])
        added.append(Mark(found.start(), found.start() + len(url), "link", url))
    return Styled(styled.text, [*styled.marks, *added])


def stretches(styled: Styled) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each run of text whose styles do not change, with each style's `Mark.detail`."""
    waiting = sorted(styled.marks, reverse=True)
    edges = {0, len(styled.text), *(edge for mark in waiting for edge in (mark.start, mark.end))}
    active: list[Mark] = []
    for start, end in itertools.pairwise(sorted(edges)):
        while waiting and waiting[-1].start <= start:
            active.append(waiting.pop())
        active = [mark for mark in active if mark.end > start]
        yield styled.text[start:end], {mark.style: mark.detail for mark in active}
