"""Turns what a Slack message shows into plain text.

A person's words are all in the message's `text`. An app, such as one that posts alerts, often
leaves that empty and uses blocks, or the older form that Slack calls attachments. A forwarded
message is an attachment too.
"""

import html
import re
from collections.abc import Iterable
from typing import Any

from bot.platforms.slack import ids
from bot.platforms.slack.api import Json
from tools.support.redaction import scrub

# It matches Slack's markup for a person, a channel or a URL, with its optional label.
REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# The fields in which a block holds text or other blocks, in the order in which they are shown.
BLOCK_FIELDS = (
    "title",
    "subtitle",
    "text",
    "body",
    "description",
    "fields",
    "elements",
    "alt_text",
    "accessory",
)
# The pieces of these blocks run on in one line.
PARAGRAPHS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


def unescaped(written: str, with_urls: bool = False) -> str:
    """Turn Slack's markup into the text that its writer saw. A mention becomes the person's id.

    With `with_urls`, a link's label is followed by its URL.
    """

    def shown(found: re.Match[str]) -> str:
        target, label = found.groups()
        if target[0] == "@":
            return ids.external(target[1:]).handle
        if target[0] == "#":
            return f"#{label or target[1:]}"
        if target[0] == "!":
            return label or f"@{target[1:]}"
        return _link(label, target) if with_urls else label or target

    return scrub(html.unescape(REFERENCE.sub(shown, written)))


def is_forward(attachment: Json) -> bool:
    """Whether an attachment is another message, which was forwarded or linked to."""
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def whole_text(message: Json) -> str:
    """Return all that a message or an attachment shows."""

    def field(name: str) -> str:
        return _markup(message.get(name))

    text = field("text")
    forwarded = [one.get("message", {}) for one in message.get("message_blocks") or ()]
    blocks = [block for one in (message, *forwarded) for block in one.get("blocks") or ()]
    # The text often repeats the blocks, in other markup.
    laid_out = _lines(map(_block, blocks))
    body = _lines(
        [
            field("pretext"),
            _link(field("title"), message.get("title_link")),
            text,
            "" if _unstyled(laid_out) == _unstyled(text) else laid_out,
            *map(_table_field, message.get("fields") or ()),
            *map(_attachment, message.get("attachments") or ()),
        ]
    )
    return scrub(_lines([body or field("fallback"), field("footer")]))


def _attachment(attachment: Json) -> str:
    return _lines([_markup(attachment.get("author_name")), whole_text(attachment)])


def _table_field(field: Json) -> str:
    return ": ".join(filter(None, (_markup(field.get("title")), _markup(field.get("value")))))


def _block(block: Any) -> str:
    """Return the text of a block, of an element in one, or of a list of either."""
    match block:
        case str():
            return block
        case list():
            return _lines(map(_block, block))
        case {"type": "mrkdwn" | "plain_text", "text": text}:
            return _markup(text)
        case {"type": "link", "url": url}:
            return _link(block.get("text"), url)
        case {"type": "button"}:  # A button that leads nowhere tells the model nothing.
            return _link(_block(block.get("text")), block["url"]) if block.get("url") else ""
        case {"type": "user", "user_id": account}:
            return ids.external(account).handle
        case {"type": "channel", "channel_id": channel}:
            return f"#{channel}"
        case {"type": "broadcast", "range": name} | {"type": "usergroup", "usergroup_id": name}:
            return f"@{name}"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "date"}:
            return str(block.get("fallback") or block.get("timestamp", ""))
        case {"type": "table", "rows": rows}:
            return _lines(" | ".join(map(_block, row)) for row in rows)
        case {"type": kind, "elements": elements} if kind in PARAGRAPHS:
            return "".join(map(_block, elements))
        case dict():
            return _lines(_block(block.get(name)) for name in BLOCK_FIELDS)
    return ""


def _markup(value: object) -> str:
    """Return a field's text. Apps also put numbers and nulls where text belongs."""
    return "" if value is None else unescaped(str(value), with_urls=True)


def _link(label: str | None, url: str | None) -> str:
    if not (label and url):
        return label or url or ""
    return label if url in (label, f"mailto:{label}") else f"{label} ({url})"


def _lines(pieces: Iterable[str]) -> str:
    return "\n".join(filter(None, pieces))


def _unstyled(text: str) -> str:
    return re.sub(r"[\s*_~`>•]", "", text)
