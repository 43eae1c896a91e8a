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

LONGEST, MOST_MARKS = 3000, 60  # The most characters and styled ranges in one message.
LONGEST_LABEL, LONGEST_TITLE, MOST_ROWS, LONGEST_ROW = 75, 24, 49, 25
# Even when escaped, this fits in the 4,000 characters that an edit allows.
LONGEST_NOTIFICATION = 700
STYLES = {"bold": "bold", "italic": "italic", "strikethrough": "strike", "code": "code"}
CONTAINERS = {"pre": "rich_text_preformatted", "quote": "rich_text_quote", "": "rich_text_section"}


def parts(message: Message) -> list[Part]:
    """Cut a message into parts that Slack accepts."""
    body = with_links(markup.render(message.spans))
    footers = split(markup.render(message.footer), FOOTER_ROOM, FOOTER_MARKS)
    if message.footer:
        bodies = split(body, LONGEST - FOOTER_ROOM, MOST_MARKS - FOOTER_MARKS)
    else:
        bodies = split(body, LONGEST, MOST_MARKS)
    return as_parts(message, bodies, footers)


def content(part: Part, key: str, has_links: bool) -> Json:
    """Return the fields of a Slack message. `key` becomes the id of its first block.

    An edit or an upload cannot turn off link previews. So those pass `has_links=False`, which shows
    links as code.
    """
    text = {"type": "rich_text", "elements": list(_containers(part.whole, has_links))}
    return notification(part.whole.text) | {
        "blocks": [text | ({"block_id": key} if key else {}), *_rows(part.buttons)]
    }


def notification(text: str) -> Json:
    """Return the plain text that Slack shows in notifications."""
    return {"text": html.escape(text[:LONGEST_NOTIFICATION], quote=False), "parse": "none"}


def has_key(message: Json, key: str) -> bool:
    """Whether a message was sent with this key."""
    return any(block.get("block_id") == key for block in message.get("blocks", ()))


def text_of(message: Json) -> str:
    """Return the whole text of one of Sayso's messages. Its `text` field has only the start."""
    texts = (block for block in message.get("blocks", ()) if block.get("type") == "rich_text")
    containers = (container for block in texts for container in block["elements"])
    return "".join(one.get("text", "") for container in containers for one in container["elements"])


def buttons_of(message: Json) -> list[str]:
    """Return the data of each button on a message."""
    rows = (block for block in message.get("blocks", ()) if block.get("type") == "actions")
    return [button.get("value") for row in rows for button in row["elements"]]


def _containers(styled: Styled, has_links: bool) -> Iterator[Json]:
    kinds = itertools.groupby(stretches(styled), lambda run: _container_of(run[1]))
    for kind, inside in kinds:
        elements = [_element(text, styles, has_links) for text, styles in inside]
        yield {"type": CONTAINERS[kind], "elements": elements}


def _container_of(styles: dict[str, str]) -> str:
    """Return the key in `CONTAINERS` for text with these styles."""
    return next((style for style in ("pre", "quote") if style in styles), "")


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
    """Build the form that asks what to change in a card. Slack returns `card` with the answer."""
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
    """Return what was typed into an `edit_form`."""
    return str(form["state"]["values"]["change"]["words"]["value"])
