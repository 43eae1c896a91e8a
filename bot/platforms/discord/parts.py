"""Cuts a message into parts that Discord accepts."""

import re
from dataclasses import replace

from bot.chat import links, markup
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message
from bot.chat.platform import Part
from bot.platforms.discord.markdown import cut, written

LONGEST = 2000  # UTF-16 units, with the Markdown.
# A card's last part leaves this much room, so that any later footer fits the same message.
FOOTER_ROOM = 900
SEAM = 10  # What the Markdown may grow by where a body and its footer meet.
WEB_ADDRESS = re.compile(r"https?://[^\s<>\"，。]+")


def of(message: Message) -> list[Part]:
    body = markup.render(message.spans)
    footers = split(markup.render(message.footer), FOOTER_ROOM - SEAM)
    # A card has no links, since Discord's apps tidy an address that they show as one.
    bodies = split(body, LONGEST - FOOTER_ROOM) if message.footer else split(_linked(body))
    if not (bodies or footers):
        return []
    parts = [Part(piece) for piece in bodies or [Styled()]]
    parts[0] = replace(parts[0], reply_to=message.reply_to)
    footer = footers[0] if footers else Styled()
    parts[-1] = replace(parts[-1], footer=footer, buttons=message.buttons)
    return parts


def _linked(styled: Styled) -> Styled:
    """Makes links of the bare addresses. Those that may not be links are marked as code."""
    free = list(styled.text)
    for mark in styled.marks:
        if mark.style in ("code", "pre", "link"):
            free[mark.start : mark.end] = " " * (mark.end - mark.start)
    urls = ((at.start(), links.trimmed(at[0])) for at in WEB_ADDRESS.finditer("".join(free)))
    added = [Mark(start, start + len(url), "link", url) for start, url in urls]
    return Styled(styled.text, [*styled.marks, *added])


def split(styled: Styled, longest: int = LONGEST) -> list[Styled]:
    pieces, start = [], 0
    while start < len(styled.text):
        piece = cut(styled, start, start + longest)
        while True:
            if start + len(piece.text) < len(styled.text):
                piece = cut(piece, 0, _break(piece.text))
            size = len(written(piece).encode("utf-16-le")) // 2
            if size <= longest:
                break
            if len(piece.text) == 1:
                piece = Styled(piece.text)  # Its link alone is too long.
            piece = cut(piece, 0, max(1, len(piece.text) * longest // size))
        pieces.append(piece)
        start += len(piece.text)
    return [piece for piece in pieces if piece.text.strip()]


def _break(text: str) -> int:
    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, len(text) // 2)) > 0:
            return found + len(gap)
    return len(text)
