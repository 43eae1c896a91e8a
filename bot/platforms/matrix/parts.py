"""Cuts a message into parts that each fit an event, and writes them as text and HTML."""

import html
import json
from urllib.parse import quote

from bot.chat import markup
from bot.chat.layout import as_parts, fitted
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message
from bot.chat.platform import Part
from bot.platforms.matrix.api import Json

# An event holds 65,536 bytes, and encryption adds a third. These are bytes of JSON.
BODY_BYTES, FOOTER_BYTES = 28_000, 12_000
TAGS = {
    "bold": ("<strong>", "</strong>"),
    "italic": ("<em>", "</em>"),
    "strikethrough": ("<del>", "</del>"),
    "code": ("<code>", "</code>"),
    "pre": ('<pre><code class="language-{}">', "</code></pre>"),
    "quote": ("<blockquote>", "</blockquote>"),
    "link": ('<a href="{}">', "</a>"),
    "mention": ('<a href="https://matrix.to/#/{}">', "</a>"),
}


def of(message: Message) -> list[Part]:
    bodies = map(_defused, fitted(markup.render(message.spans), _bytes, BODY_BYTES))
    footers = fitted(markup.render(message.footer), _bytes, FOOTER_BYTES)
    return as_parts(message, list(bodies), footers)


def content(styled: Styled) -> Json:
    mentioned = sorted({mark.detail for mark in styled.marks if mark.style == "mention"})
    return {
        "msgtype": "m.text",
        "body": styled.text,
        "format": "org.matrix.custom.html",
        "formatted_body": _html(styled),
        # Even when empty, it keeps "@room" and people's names in the text from alerting them.
        "m.mentions": {"user_ids": mentioned} if mentioned else {},
        "com.beeper.linkpreviews": [],  # No previews, in the apps that heed it (MSC4095).
    }


def _bytes(styled: Styled) -> int:
    return len(json.dumps(content(styled)))


def _defused(styled: Styled) -> Styled:
    """Other bots obey a message that begins with "!". A word joiner before it stops them."""
    is_command = styled.text.lstrip().startswith("!")
    return markup.join([Styled("\u2060"), styled]) if is_command else styled


def _html(styled: Styled) -> str:
    written: list[str] = []
    inside: list[Mark] = []
    at = 0

    def write_to(end: int) -> None:
        nonlocal at
        text = html.escape(styled.text[at:end], quote=False)
        is_verbatim = any(mark.style == "pre" for mark in inside)
        written.append(text if is_verbatim else text.replace("\n", "<br>"))
        at = max(at, end)

    def close_to(end: int) -> None:
        while inside and inside[-1].end <= end:
            write_to(inside[-1].end)
            written.append(TAGS[inside.pop().style][1])
        write_to(end)

    for mark in sorted(styled.marks, key=lambda mark: (mark.start, -mark.end)):
        close_to(mark.start)
        detail = quote(mark.detail, safe="@:") if mark.style == "mention" else mark.detail
        written.append(TAGS[mark.style][0].format(html.escape(detail or "none")))
        inside.append(mark)
    close_to(len(styled.text))
    return "".join(written)
