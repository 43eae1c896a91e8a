"""Cuts a message into parts, and lays each out in Slack's blocks.

All text goes into `rich_text` elements, which Slack shows as they are. Its other format, mrkdwn,
has no escape for `*`, `_` and `~`, and alerts everybody at `<!channel>`.
"""

import html
import itertools
from collections.abc import Iterator, Sequence

from bot.chat import markup
from bot.chat.layout import FOOTER_MARKS, FOOTER_ROOM, as_parts, stretches, with_links
from bot.chat.markup import Styled
from bot.chat.messages import Button, Message
from bot.chat.platform import Part
from bot.chat.text_pieces import split
from bot.platforms.slack.api import Json
from tools.i18n import _

LONGEST, MOST_MARKS = 3000, 60
LONGEST_LABEL, LONGEST_TITLE, MOST_ROWS, LONGEST_ROW = 75, 24, 49, 25
LONGEST_NOTIFICATION = 700  # Escaped, it is still within the 4,000 characters that an edit takes.
STYLES = {"bold": "bold", "italic": "italic", "strikethrough": "strike", "code": "code"}
CONTAINERS = {"pre": "rich_text_preformatted", "quote": "rich_text_quote", "": "rich_text_section"}


def parts(message: Message) -> list[Part]:
    body = with_links(markup.render(message.spans))
    footers = split(markup.render(message.footer), FOOTER_ROOM, FOOTER_MARKS)
    if message.footer:
        bodies = split(body, LONGEST - FOOTER_ROOM, MOST_MARKS - FOOTER_MARKS)
    else:
        bodies = split(body, LONGEST, MOST_MARKS)
    return as_parts(message, bodies, footers)


def content(part: Part, key: str, has_links: bool) -> Json:
    """A message's fields. Only a new post can turn previews off, so only it may have links."""
    text = {"type": "rich_text", "elements": list(_containers(part.whole, has_links))}
    return notification(part.whole.text) | {
        "blocks": [text | ({"block_id": key} if key else {}), *_rows(part.buttons)]
    }


def notification(text: str) -> Json:
    return {"text": html.escape(text[:LONGEST_NOTIFICATION], quote=False), "parse": "none"}


def has_key(message: Json, key: str) -> bool:
    return any(block.get("block_id") == key for block in message.get("blocks", ()))


def text_of(message: Json) -> str:
    """Of one of Sayso's own messages, whose `text` is only its beginning."""
    texts = (block for block in message.get("blocks", ()) if block.get("type") == "rich_text")
    containers = (container for block in texts for container in block["elements"])
    return "".join(one.get("text", "") for container in containers for one in container["elements"])


def buttons_of(message: Json) -> list[str]:
    rows = (block for block in message.get("blocks", ()) if block.get("type") == "actions")
    return [button.get("value") for row in rows for button in row["elements"]]


def _containers(styled: Styled, has_links: bool) -> Iterator[Json]:
    runs = stretches(styled)
    kinds = itertools.groupby(runs, lambda run: next(k for k in CONTAINERS if k in run[1] or not k))
    for kind, inside in kinds:
        elements = [_element(text, styles, has_links) for text, styles in inside]
        yield {"type": CONTAINERS[kind], "elements": elements}


def _element(text: str, styles: dict[str, str], has_links: bool) -> Json:
    if styles.get("mention"):
        return {"type": "user", "user_id": styles["mention"]}
    element: Json = {"type": "text", "text": text}
    style = {STYLES[name]: True for name in styles if name in STYLES}
    if "link" in styles and has_links:
        element |= {"type": "link", "url": styles["link"]}
    elif "link" in styles:
        style["code"] = True
    return element | ({"style": style} if style else {})


def _rows(rows: Sequence[Sequence[Button]]) -> list[Json]:
    if len(rows) > MOST_ROWS:
        flat = list(itertools.chain(*rows))
        rows = [flat[at : at + LONGEST_ROW] for at in range(0, len(flat), LONGEST_ROW)]
    return [
        {"type": "actions", "elements": [_button(one, at) for at, one in enumerate(row)]}
        for row in rows
        if row
    ]


def _button(button: Button, place: int) -> Json:
    label = _plain(button.label[:LONGEST_LABEL])
    return {"type": "button", "text": label, "action_id": str(place), "value": button.data}


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def edit_form(card: str) -> Json:
    """Asks what should change in a card. Slack sends `card` back with the answer."""
    box = {"type": "plain_text_input", "action_id": "words", "multiline": True}
    label = _plain(_("What should change?"))
    return {
        "type": "modal",
        "private_metadata": card,
        "title": _plain(_("✏️ Edit")[:LONGEST_TITLE]),
        "submit": _plain(_("Ask for the change")[:LONGEST_TITLE]),
        "blocks": [{"type": "input", "block_id": "change", "label": label, "element": box}],
    }


def words_in(form: Json) -> str:
    return str(form["state"]["values"]["change"]["words"]["value"])
