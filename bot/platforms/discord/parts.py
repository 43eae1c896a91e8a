"""Cuts a message into parts that Discord accepts."""

from bot.chat import markup
from bot.chat.cutting import units
from bot.chat.layout import FOOTER_ROOM, as_parts, with_links
from bot.chat.markup import Styled
from bot.chat.messages import Message
from bot.chat.platform import Part
from bot.platforms.discord.markdown import cut, written

LONGEST = 2000  # UTF-16 units, with the Markdown.
JOINT = 10  # What the Markdown may grow by where a body and its footer meet.


def of(message: Message) -> list[Part]:
    body = markup.render(message.spans)
    footers = split(markup.render(message.footer), FOOTER_ROOM - JOINT)
    # A card has no links, since Discord's apps tidy an address that they show as one.
    bodies = split(body, LONGEST - FOOTER_ROOM) if message.footer else split(with_links(body))
    return as_parts(message, bodies, footers)


def split(styled: Styled, longest: int = LONGEST) -> list[Styled]:
    """Each piece is measured as Markdown, which escapes can make twice as long as its text."""
    pieces, start = [], 0
    while start < len(styled.text):
        piece = cut(styled, start, start + longest)
        while True:
            if start + len(piece.text) < len(styled.text):
                piece = cut(piece, 0, _break(piece.text))
            size = units(written(piece))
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
