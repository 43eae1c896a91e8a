"""The Chat page: a person's conversations on the web platform."""

import hashlib
import re
import secrets

from aiohttp import web
from yarl import URL

from bot.chat import markup
from bot.chat.events import PICTURES, Sender
from bot.chat.platform import Refused
from bot.console.page import LARGEST_FORM, Page
from bot.console.visit import Visit
from bot.platforms.web import Web, send
from bot.services import web_chat
from bot.services.errors import Refusal
from bot.services.web_board import StoredBoard, media_type
from storage import Db
from storage.ids import WEB
from tools.i18n import N_, _
from tools.support.redaction import without_own_passwords

FIRST_SHOWN, MORE_SHOWN, MOST_SHOWN = 30, 50, 230  # Messages on one page.
MOST_FILES = 10  # In one message.
LARGEST_FILES = Web.limits.largest_download  # Bytes, for all of a message's files together.
LONGEST_TEXT = 100_000  # Characters.
# The main conversation, to which notices go, is at /chat. Each of the others has a random name.
TOPIC = "/{topic:[0-9a-f]{12}}"

page = Page("/chat", N_("Chat"), "chat")


def _version(db: Db, visit: Visit) -> object:
    return web_chat.version(db, visit.person, _topic(visit))


@page.view(version=_version)
@page.view(TOPIC, version=_version)
async def show(visit: Visit) -> web.Response:
    topic = _topic(visit)
    most = min(max(visit.optional_number("last") or 0, FIRST_SHOWN), MOST_SHOWN)
    before = visit.optional_number("before")
    view = await visit.read(web_chat.view, _board(visit), visit.person, topic, most, before)
    earlier = None
    if view.has_earlier and most < MOST_SHOWN:
        earlier = visit.url.update_query(last=most + MORE_SHOWN)
    elif view.has_earlier:
        earlier = visit.url.with_query(before=view.messages[0].id)
    reply = visit.optional_number("reply")
    return visit.render(
        "chat.html",
        view=view,
        topic=topic,
        address_of=_address_of,
        earlier=earlier,
        is_past=before is not None,
        draft=view.draft and markup.render([view.draft]),
        replying=next((message for message in view.messages if message.id == reply), None),
        commands=[one for one in visit.bot.commands.values() if one.allows(visit.role, False)],
        key=secrets.token_hex(8),
        as_html=send.html,
        pictures=PICTURES,
        largest=LARGEST_FILES,
        most_files=MOST_FILES,
    )


@page.view("/new")
async def new(visit: Visit) -> web.Response:
    """Lead to an empty conversation, which is stored only with its first message."""
    return visit.redirect(_address_of(secrets.token_hex(6)))


@page.view("/files/{file}")
async def file(visit: Visit) -> web.Response:
    found = await visit.read(web_chat.file, visit.person, visit.number("file"))
    if not found or (content := await _board(visit).download(found.id)) is None:
        raise web.HTTPNotFound
    response = visit.download(found.name, content)
    if (kind := media_type(found.name)) in PICTURES:
        response.content_type = kind  # An <img> can then show it. It is still never a page.
    return response


@page.action("/send", largest_body=LARGEST_FILES + LARGEST_FORM)
async def say(visit: Visit) -> web.Response:
    # Codes are left in, since the router acts on them. It and the board hide them.
    text = without_own_passwords(visit.text("text"), visit.person.id)
    uploads = await visit.uploads("files")
    if not text and not uploads:
        raise Refusal(_("Write a message, or attach a file."))
    if len(text) > LONGEST_TEXT:
        raise Refusal(_("That message is too long. Attach its text as a file."))
    if len(uploads) > MOST_FILES or sum(len(one.content) for one in uploads) > LARGEST_FILES:
        words = _(
            "One message can carry {count} files, of {size} MB together.",
            count=MOST_FILES,
            size=LARGEST_FILES >> 20,
        )
        raise Refusal(words)
    # A form that is sent again counts once. With other content, it is another message.
    content = visit.text("key") or secrets.token_hex(8), text, [one.name for one in uploads]
    key = hashlib.sha256(ascii(content).encode()).hexdigest()[:32]
    reply_to = visit.optional_number("reply_to")
    try:
        await _web(visit).receiver.write(*await _speaker(visit), key, text, uploads, reply_to)
    except Refused as error:
        raise Refusal(str(error)) from None
    return visit.redirect(visit.url.without_query_params("before", "reply"))


@page.action("/press")
async def press(visit: Visit) -> web.Response:
    which = visit.number("message"), visit.number("version"), visit.number("button")
    words = await _web(visit).receiver.press(*await _speaker(visit), *which)
    return visit.redirect(notice=words, tone="info")


@page.action("/delete")
async def delete(visit: Visit) -> web.Response:
    await visit.write(web_chat.delete, visit.person, _topic(visit))
    return visit.redirect(page.path, _("This conversation is erased."))


def _topic(visit: Visit) -> str:
    topic = visit.parts.get("topic") or visit.text("topic")
    if not re.fullmatch("([0-9a-f]{12})?", topic):
        raise web.HTTPNotFound
    return topic


def _address_of(topic: str) -> URL:
    return URL(page.path) / topic if topic else URL(page.path)


async def _speaker(visit: Visit) -> tuple[Sender, str]:
    """Return the account under which the person speaks in this conversation, and its topic."""
    person = visit.person
    chat, topic = await visit.read(web_chat.locate, person, _topic(visit))
    return Sender(chat.external, person.name, person.language or visit.language), topic


def _web(visit: Visit) -> Web:
    platform = visit.bot.platforms[WEB]
    assert isinstance(platform, Web)
    return platform


def _board(visit: Visit) -> StoredBoard:
    board = _web(visit).board
    assert isinstance(board, StoredBoard)
    return board
