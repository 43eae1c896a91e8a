"""Writes a reply as one text of Markdown."""

import dataclasses
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.chat import markdown, markup, urls
from bot.chat.messages import Message, Span
from bot.chat.scripts import Reply
from tools.support.redaction import scrub

if TYPE_CHECKING:
    from markdown_it.token import Token

BARE_URL = re.compile(r'(?:https?://|ftp://|www\.)[^\s<>"，。]+', re.IGNORECASE)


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


def for_client(reply: Reply) -> str:
    """Write a reply for a client that renders Markdown.

    A link that the model made up is shown as code, as in a chat. Its URL could carry private words
    out at a click, or when the client fetches a preview. Other answers stay as they were written.
    """
    spans = [span for message in reply.messages for span in message.spans]
    known = {key for span in spans for key in (*span.known_links, *urls.keys_in(span.url))}
    text = without_pictures(of(reply))
    if all(urls.key(url) in known for url in _links_in(text)):
        return text
    messages = [Message(list(map(_with_known_links, one.spans))) for one in reply.messages]
    return without_pictures(of(dataclasses.replace(reply, messages=messages)))


def _with_known_links(span: Span) -> Span:
    return Span(markdown.written(markup.render([span]))) if span.style == "markdown" else span


def _links_in(text: str) -> Iterator[str]:
    """Yield the URLs outside any code, of which a client would make links."""
    for token in _tokens(text):
        if target := token.attrGet("href") or token.attrGet("src"):
            yield str(target)
        elif token.type == "text" or token.type.startswith("html"):
            yield from map(urls.trimmed, BARE_URL.findall(token.content))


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
    html = (token.content for token in _tokens(text) if token.type.startswith("html"))
    return any("=" in one or "<style" in one.lower() for one in html)


def _tokens(text: str) -> Iterator["Token"]:
    from markdown_it import MarkdownIt

    for block in MarkdownIt().parse(text):
        yield from (block, *(block.children or ()))
