"""Cuts a message into parts that Discord accepts."""

from bot.chat import markup
from bot.chat.layout import FOOTER_ROOM, as_parts, fitted, with_links
from bot.chat.markup import Styled
from bot.chat.messages import Message
from bot.chat.platform import Part
from bot.chat.text_pieces import units
from bot.platforms.discord.markdown import written

LONGEST = 2000  # UTF-16 units, with the Markdown.
JOINT = 10  # What the Markdown may grow by where a body and its footer meet.


def of(message: Message) -> list[Part]:
    body = markup.render(message.spans)
    footers = split(markup.render(message.footer), FOOTER_ROOM - JOINT)
    # A card has no links, since Discord's apps tidy an address that they show as one.
    bodies = split(body, LONGEST - FOOTER_ROOM) if message.footer else split(with_links(body))
    return as_parts(message, bodies, footers)


def split(styled: Styled, longest: int = LONGEST) -> list[Styled]:
    return fitted(styled, lambda piece: units(written(piece)), longest)
