"""Turns styled text into HTML. All of the text is escaped, and no mark loads anything."""

import re
from collections import deque
from html import escape

from bot.chat.markup import Mark, Styled

TAGS = {
    "bold": "strong",
    "italic": "em",
    "strikethrough": "s",
    "code": "code",
    "pre": "pre",
    "quote": "blockquote",
}
BLOCKS = ("pre", "quote")
WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


def html(styled: Styled) -> str:
    """Return HTML for an element whose style keeps white space."""
    marks = deque(sorted(styled.marks, key=lambda mark: (mark.start, -mark.end)))
    return _stretch(styled.text, marks, 0, len(styled.text))


def _stretch(text: str, marks: deque[Mark], at: int, end: int) -> str:
    """Render the text from `at` to `end`, using up the marks that begin in it."""
    pieces = []
    while marks and marks[0].start < end:
        mark = marks.popleft()
        start, stop = max(mark.start, at), min(mark.end, end)
        if start >= stop:
            continue
        pieces.append(escape(text[at:start]))
        pieces.append(_element(mark, _stretch(text, marks, start, stop)))
        at = stop
        if mark.style in BLOCKS and text[at:end].startswith("\n"):
            at += 1  # The block ends its line itself.
    return "".join([*pieces, escape(text[at:end])])


def _element(mark: Mark, inner: str) -> str:
    if mark.style == "link" and WEB_ADDRESS.match(mark.detail):
        return f'<a href="{escape(mark.detail)}" target="_blank" rel="noreferrer">{inner}</a>'
    tag = TAGS.get(mark.style)
    if tag == "pre":
        return f"<pre>\n{inner}</pre>"  # Browsers drop the first line break of a <pre>.
    return f"<{tag}>{inner}</{tag}>" if tag else inner
