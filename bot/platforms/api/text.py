"""Writes a reply as one text of Markdown."""

import re

from bot.chat import markup
from bot.chat.messages import Span
from bot.chat.scripts import Reply
from tools.support.redaction import scrub


def of(reply: Reply) -> str:
    messages = ("".join(map(_span, message.spans)).strip("\n") for message in reply.messages)
    return "\n\n".join(filter(None, messages))


def _span(span: Span) -> str:
    if span.style == "seal":
        return span.text
    text = markup.LOCKS.sub("", scrub(span.text))
    if span.style == "pre":
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"\n{fence}\n{text}\n{fence}\n"
    if span.style == "link":
        return f"{text} <{scrub(span.url)}>"
    return text


def without_pictures(text: str) -> str:
    """Make sure that a client which renders this text loads nothing by itself.

    A picture's URL could carry private words out, without anybody's click or yes.
    """
    if "](" in text or "]:" in text:  # No picture can be written without one of these.
        text = text.replace("![", "! [")
    if re.search("<[A-Za-z]", text) and _has_html_attributes(text):
        text = text.replace("<", "&lt;")
    return text


def _has_html_attributes(text: str) -> bool:
    """Whether HTML outside any code has an attribute or a style, which could name a URL."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt().parse(text)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    html = (token.content for token in tokens if token.type.startswith("html"))
    return any("=" in one or "<style" in one.lower() for one in html)
