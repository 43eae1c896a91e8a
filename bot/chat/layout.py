"""The steps that platforms share in laying a message out."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bot.chat import urls as links
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message
from bot.chat.platform import Part
from bot.chat.text_pieces import split, units

# A card's last part leaves this much room, so that any later footer fits the same message.
FOOTER_ROOM, FOOTER_MARKS = 900, 20
SHORTEST_CUT = 20  # UTF-16 units.
WEB_ADDRESS = re.compile(r"https?://[^\s<>\"，。]+")


def as_parts(message: Message, bodies: Sequence[Styled], footers: Sequence[Styled]) -> list[Part]:
    """A part for each piece of the body. Of the footer, only the first piece is shown."""
    if not (bodies or footers):
        return []
    parts = [Part(body) for body in bodies or [Styled()]]
    parts[0] = replace(parts[0], reply_to=message.reply_to)
    footer = footers[0] if footers else Styled()
    last = replace(parts[-1], footer=footer, buttons=message.buttons, asks_reply=message.asks_reply)
    return [*parts[:-1], last]


def fitted(styled: Styled, size: Callable[[Styled], int], most: int) -> list[Styled]:
    """Pieces for a platform whose limit is on the text as it is sent, with markup and escapes."""
    length = units(styled.text)
    if not styled.text.strip():
        return []
    if (needed := size(styled) if length <= most else length) <= most:
        return [styled]
    if length <= SHORTEST_CUT:  # Its links' targets are what is too long.
        return [Styled(styled.text)]
    pieces = split(styled, max(length * most // needed * 7 // 8, SHORTEST_CUT))
    return [part for piece in pieces for part in fitted(piece, size, most)]


def free_text(styled: Styled) -> str:
    """The text with spaces in place of its code and links, in which apps look for nothing."""
    free = list(styled.text)
    for mark in styled.marks:
        if mark.style in ("code", "pre", "link"):
            free[mark.start : mark.end] = " " * (mark.end - mark.start)
    return "".join(free)


def with_links(styled: Styled) -> Styled:
    """Makes a link of each bare URL. One that the model may not offer is already marked as code."""
    urls = ((at.start(), links.trimmed(at[0])) for at in WEB_ADDRESS.finditer(free_text(styled)))
    added = [Mark(start, start + len(url), "link", url) for start, url in urls]
    return Styled(styled.text, [*styled.marks, *added])


def stretches(styled: Styled) -> Iterator[tuple[str, dict[str, str]]]:
    """Each run of text in which no style begins or ends, with its styles and their details."""
    waiting = sorted(styled.marks, reverse=True)
    edges = {0, len(styled.text), *(edge for mark in waiting for edge in (mark.start, mark.end))}
    active: list[Mark] = []
    for start, end in itertools.pairwise(sorted(edges)):
        while waiting and waiting[-1].start <= start:
            active.append(waiting.pop())
        active = [mark for mark in active if mark.end > start]
        yield styled.text[start:end], {mark.style: mark.detail for mark in active}
