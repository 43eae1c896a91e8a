"""Formats a message and cuts it into parts that fit Telegram's limits.

Telegram sends a /command when it is tapped, and notifies the owner of an @name. Both are disabled
here, because they may come from the model or from a stranger's text.
"""

import re

from telegram import MessageEntity, User
from telegram.constants import MessageLimit

from bot.chat import markup, text_pieces
from bot.chat.layout import FOOTER_MARKS, FOOTER_ROOM, as_parts, free_text
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message, Span
from bot.chat.platform import Part

LONGEST = int(MessageLimit.MAX_TEXT_LENGTH)  # We count UTF-16 units, which is always safe.
MOST_ENTITIES = int(MessageLimit.MESSAGE_ENTITIES)

COMMAND = re.compile(r"(?<![\w/])/[A-Za-z0-9_]+(?:@\w+)?(?![\w/])")
# Telegram alerts the owner of any @name. One that is part of a URL is matched only to be skipped.
USERNAME = re.compile(r"https?://(?:[a-z\d-]+\.)+[a-z]{2,}/[\w./@-]*|(?<!\w)(@\w{2,})", re.ASCII)
# A draft cannot turn link previews off, so its addresses are broken here with a word joiner.
WEB_ADDRESS = re.compile(r"(?<=:/)(?=/)|(?<=\w\.)(?=[^\W\d_]{2})")
# Our other styles have the same names as Telegram's.
ENTITY_TYPES = {
    "link": MessageEntity.TEXT_LINK,
    "quote": MessageEntity.BLOCKQUOTE,
    "mention": MessageEntity.TEXT_MENTION,
}


def of(message: Message) -> list[Part]:
    """Returns the parts in which a message is sent."""
    body = markup.render(message.spans)
    if not message.tappable:
        body = defused(body)
    footers = split(defused(markup.render(message.footer)), FOOTER_ROOM, FOOTER_MARKS)
    if message.footer:
        bodies = split(body, LONGEST - FOOTER_ROOM, MOST_ENTITIES - FOOTER_MARKS)
    else:
        bodies = split(body)
    return as_parts(message, bodies, footers)


def draft(span: Span) -> str:
    """Returns the end of an unfinished answer, as plain text that fits into a draft."""
    pieces = of(Message([span]))
    text = WEB_ADDRESS.sub("\u2060", pieces[-1].body.text) if pieces else "…"
    return split(plain(Styled(text)))[-1].text


def defused(styled: Styled) -> Styled:
    """Marks each /command and @name as code, so that Telegram ignores it and it can be copied."""
    if "/" not in styled.text and "@" not in styled.text:
        return styled
    text = free_text(styled)
    without_commands = COMMAND.sub(lambda found: " " * len(found[0]), text)
    spans = [found.span() for found in COMMAND.finditer(text)]
    spans += [found.span() for found in USERNAME.finditer(without_commands) if found[1]]
    return Styled(styled.text, [*styled.marks, *(Mark(*span, "code") for span in spans)])


def plain(styled: Styled) -> Styled:
    """Returns the text without formatting, for when Telegram refuses its entities.

    An invisible word joiner disables commands, @names, and web addresses that were in code.
    """
    links = "".join(f"\n{mark.detail}" for mark in styled.marks if mark.style == "link")
    text = styled.text
    for mark in sorted(
        (mark for mark in styled.marks if mark.style in ("code", "pre")), reverse=True
    ):
        code = re.sub(r"[.:]", "\\g<0>\u2060", text[mark.start : mark.end])
        text = text[: mark.start] + code + text[mark.end :]
    text = USERNAME.sub(lambda found: _with_joiner(found) if found[1] else found[0], text + links)
    return Styled(COMMAND.sub(_with_joiner, text))


def _with_joiner(found: re.Match[str]) -> str:
    return f"{found[0][0]}\u2060{found[0][1:]}"


def split(styled: Styled, longest: int = LONGEST, most: int = MOST_ENTITIES) -> list[Styled]:
    return text_pieces.split(styled, longest, most)


def entities(styled: Styled) -> list[MessageEntity]:
    """Returns the text's formatting as Telegram's entities, which count UTF-16 units."""
    return [_entity(mark, styled.text) for mark in styled.marks]


def _entity(mark: Mark, text: str) -> MessageEntity:
    covered = text[mark.start : mark.end]
    detail = mark.detail or None
    return MessageEntity(
        ENTITY_TYPES.get(mark.style, mark.style),
        offset=text_pieces.units(text[: mark.start]),
        length=text_pieces.units(covered),
        url=detail if mark.style == "link" else None,
        language=detail if mark.style == "pre" else None,
        user=User(int(mark.detail), covered, is_bot=False) if mark.style == "mention" else None,
    )
