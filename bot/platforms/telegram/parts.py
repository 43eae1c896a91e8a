"""Cuts a message into parts that Telegram accepts, with no live command or @name."""

import re
from typing import Any

from bot.chat import markup, text_pieces
from bot.chat.layout import FOOTER_MARKS, FOOTER_ROOM, as_parts, free_text
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message, Span
from bot.chat.platform import Part

LONGEST = 4096  # UTF-16 units.
MOST_ENTITIES = 100

COMMAND = re.compile(r"(?<![\w/])/[A-Za-z0-9_]+(?:@\w+)?(?![\w/])")
# Telegram alerts the owner of any @name. One that is part of a URL is matched only to be skipped.
USERNAME = re.compile(r"https?://(?:[a-z\d-]+\.)+[a-z]{2,}/[\w./@-]*|(?<!\w)(@\w{2,})", re.ASCII)
# A draft cannot turn link previews off, so its addresses are broken here with a word joiner.
WEB_ADDRESS = re.compile(r"(?<=:/)(?=/)|(?<=\w\.)(?=[^\W\d_]{2})")
ENTITY_TYPES = {"link": "text_link", "quote": "blockquote", "mention": "text_mention"}
DETAILS = {"link": "url", "pre": "language"}


def of(message: Message) -> list[Part]:
    body = markup.render(message.spans)
    body = body if message.tappable else defused(body)
    footers = split(defused(markup.render(message.footer)), FOOTER_ROOM, FOOTER_MARKS)
    if message.footer:
        bodies = split(body, LONGEST - FOOTER_ROOM, MOST_ENTITIES - FOOTER_MARKS)
    else:
        bodies = split(body)
    return as_parts(message, bodies, footers)


def draft(span: Span) -> str:
    """The end of what is being written, as plain text."""
    pieces = of(Message([span]))
    text = WEB_ADDRESS.sub("\u2060", pieces[-1].body.text) if pieces else "…"
    return split(plain(Styled(text)))[-1].text


def defused(styled: Styled) -> Styled:
    """Marks each /command and @name as code, which does nothing and is copied as it is."""
    if "/" not in styled.text and "@" not in styled.text:
        return styled
    free = COMMAND.sub(lambda found: " " * len(found[0]), text := free_text(styled))
    spans = [found.span() for found in COMMAND.finditer(text)]
    spans += [found.span() for found in USERNAME.finditer(free) if found[1]]
    return Styled(styled.text, [*styled.marks, *(Mark(*span, "code") for span in spans)])


def plain(styled: Styled) -> Styled:
    """For when Telegram refuses the entities. A word joiner does the work of `defused`."""
    links = "".join(f"\n{mark.detail}" for mark in styled.marks if mark.style == "link")
    text = styled.text
    for mark in sorted(
        (mark for mark in styled.marks if mark.style in ("code", "pre")), reverse=True
    ):
        code = re.sub(r"[.:]", "\\g<0>\u2060", text[mark.start : mark.end])  # No link either.
        text = text[: mark.start] + code + text[mark.end :]
    text = USERNAME.sub(lambda found: _broken(found) if found[1] else found[0], text + links)
    return Styled(COMMAND.sub(_broken, text))


def _broken(found: re.Match[str]) -> str:
    return f"{found[0][0]}\u2060{found[0][1:]}"


def split(styled: Styled, longest: int = LONGEST, most: int = MOST_ENTITIES) -> list[Styled]:
    return text_pieces.split(styled, longest, most)


def parameters(styled: Styled) -> dict[str, Any]:
    return {
        "text": styled.text,
        "entities": entities(styled) or None,
        "link_preview_options": {"is_disabled": True},
    }


def entities(styled: Styled) -> list[dict[str, Any]]:
    return [
        {
            "type": ENTITY_TYPES.get(mark.style, mark.style),
            "offset": text_pieces.units(styled.text[: mark.start]),
            "length": text_pieces.units(styled.text[mark.start : mark.end]),
        }
        | _detail(mark, styled.text)
        for mark in styled.marks
    ]


def _detail(mark: Mark, text: str) -> dict[str, Any]:
    if mark.style == "mention":
        name = text[mark.start : mark.end]
        return {"user": {"id": int(mark.detail), "is_bot": False, "first_name": name}}
    return {DETAILS[mark.style]: mark.detail} if mark.detail else {}
