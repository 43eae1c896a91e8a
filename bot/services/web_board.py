"""Keeps the web chat's messages in the store.

Rows are the truth, so any process can show a conversation. Two things are kept only in memory: an
unfinished answer, and the codes in Sayso's messages, which must be shown but never stored. On
PostgreSQL, the process that has them passes them to the others in a notification.
"""

import json
import mimetypes
import re
import time
from collections.abc import Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from bot.chat import file_quota
from bot.chat.board import Answer, Board, Posted, PostedFile, Upload
from bot.chat.events import Address, command_in
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Button, Span
from bot.chat.platform import ChatGone, MessageGone, Part, Refused
from bot.services import codes
from storage import Db, NoRoom, Store, blobs, chats, web_messages
from storage.blobs import Content
from storage.ids import ConversationId, Place
from storage.web_messages import Row, Topic
from tools.i18n import _
from tools.support.redaction import scrub

FIRST_WORDS = 80  # The characters of a title, and of the quotation above a reply.
LONGEST_NAME = 200
CODE_SECONDS = 900  # How long a message shows its code. After that it shows dots.
DRAFT_SECONDS = 30  # A draft that is not renewed for this long is dropped.
STAND_IN = re.compile("⟦[0-9a-f]+⟧")  # What a stored message has in place of a code.
NO_CONVERSATION = ConversationId(0)  # It holds a file's blob until the file's row is written.
# Only Python's own table is used, so that a file has the same type on every machine.
_TYPES = mimetypes.MimeTypes()
for _type, _ending in (("image/webp", ".webp"), ("audio/mp4", ".m4a"), ("audio/ogg", ".ogg")):
    _TYPES.add_type(_type, _ending)


class _New(NamedTuple):
    """A message that is about to be stored."""

    key: str
    body: dict[str, Any]
    is_own: bool
    reply_to: int | None
    files: Sequence[Upload]


def media_type(file_name: str) -> str:
    ending = PurePosixPath(file_name).suffix.lower()
    return _TYPES.types_map[True].get(ending, "application/octet-stream")


class StoredBoard(Board):
    """The `Board` of a running Sayso. `bot/chat/board.py` describes its methods."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Each is keyed by a chat's external id, and comes with the time at which it expires.
        self._drafts: dict[tuple[str, str], tuple[Span, float]] = {}
        self._codes: dict[tuple[str, str], tuple[str, float]] = {}

    async def post(self, to: Address, part: Part, key: str) -> Posted:
        files = [] if part.file is None else [Upload(part.file_name, part.file)]
        reply_to = int(part.reply_to) if part.reply_to else None
        body = await self._without_codes(to, _body(part))
        await self._announce(to, draft=None)  # No page may show a draft beside its answer.
        return await self._add(to, _New(f"sayso {key}", body, False, reply_to, files))

    async def post_own(
        self, to: Address, text: str, uploads: Sequence[Upload], reply_to: int | None, key: str
    ) -> Posted:
        text, uploads = await self._store.read(_fit_to_keep, to, text, uploads)
        body = _body(Part(Styled(text)))
        return await self._add(to, _New(f"own {key}", body, True, reply_to, uploads))

    async def edit(self, at: Address, message: int, part: Part) -> None:
        await self._store.write(_edit, at, message, await self._without_codes(at, _body(part)))

    async def delete(self, at: Address, message: int) -> None:
        def remove(db: Db) -> None:
            if topic := _topic(db, at):
                web_messages.remove(db, topic, message)

        await self._store.write(remove)

    async def get(self, at: Address, message: int) -> Posted | None:
        def find(db: Db) -> Posted | None:
            row = (topic := _topic(db, at)) and web_messages.get(db, topic, message)
            return self.as_posted(db, at, [row])[0] if row else None

        return await self._store.read(find)

    async def download(self, file: int) -> bytes | None:
        content = await self._store.read(web_messages.content_of, file)
        try:
            return None if content is None else await blobs.read(self._store, content)
        except blobs.Gone:
            return None

    async def show_draft(self, at: Address, draft: Span) -> None:
        await self._announce(at, draft=[draft.text, draft.style])

    def as_posted(self, db: Db, at: Address, rows: Sequence[Row]) -> list[Posted]:
        """Turn rows into messages, with their files and with the codes that are still known."""
        files: dict[int, list[PostedFile]] = {}
        for file in web_messages.files_of(db, rows):
            posted = PostedFile(file.id, file.name, media_type(file.name), file.size)
            files.setdefault(file.message_id, []).append(posted)
        return [
            Posted(
                row.id,
                row.version,
                row.at,
                row.is_own,
                self._with_codes(at, *row.body["body"]),
                self._with_codes(at, *row.body["footer"]),
                [Button(*button) for button in row.body["buttons"]],
                files.get(row.id, ()),
                row.body["is_answer"],
                row.body["asks_reply"],
                row.body.get("quotation", ""),
            )
            for row in rows
        ]

    def draft(self, at: Address) -> Span | None:
        """Return the unfinished answer or the status in a conversation, if there is one."""
        span, until = self._drafts.get((at.chat.id, at.topic), (None, 0))
        return span if time.monotonic() < until else None

    def hear(self, news: dict[str, Any]) -> None:
        """Take in what this process or another has announced."""
        chat, now = news["chat"], time.monotonic()
        self._drafts = {key: one for key, one in self._drafts.items() if now < one[1]}
        self._codes = {key: one for key, one in self._codes.items() if now < one[1]}
        if news.get("draft"):
            self._drafts[chat, news["topic"]] = Span(*news["draft"]), now + DRAFT_SECONDS
        elif "draft" in news:
            self._drafts.pop((chat, news["topic"]), None)
        for code in news.get("codes", ()):
            self._codes[chat, _stand_in(code)] = code, now + CODE_SECONDS

    async def _announce(self, at: Address, **more: Any) -> None:
        news = {"chat": at.chat.id, "topic": at.topic, **more}
        self.hear(news)
        if self._store.is_shared:
            from storage.engine import postgres

            await self._store.read(postgres.notify, board=news, origin=postgres.PROCESS)

    async def _add(self, to: Address, new: _New) -> Posted:
        def add(db: Db, contents: Sequence[Content]) -> Posted:
            return self.as_posted(db, to, [_add(db, to, new, contents)])[0]

        try:
            async with blobs.writing(self._store, NO_CONVERSATION) as writer:
                contents = [await writer.write(file.content) for file in new.files]
                return await self._store.write(add, contents)
        except NoRoom:
            raise Refused(_(file_quota.NO_ROOM)) from None

    async def _without_codes(self, at: Address, body: dict[str, Any]) -> dict[str, Any]:
        """Replace the codes in one of Sayso's messages with stand-ins, and remember them."""
        text = json.dumps(body, ensure_ascii=False)
        if found := await self._store.read(codes.found_in, text):
            await self._announce(at, codes=sorted(found))
        for code in found:
            text = text.replace(code, _stand_in(code))
        return dict(json.loads(text))

    def _with_codes(self, at: Address, text: str, marks: Sequence[Any]) -> Styled:
        def code_for(stand_in: re.Match[str]) -> str:
            code, until = self._codes.get((at.chat.id, stand_in[0]), ("", 0))
            return code if time.monotonic() < until else "•" * len(stand_in[0])

        shown = []
        for start, end, style, detail in marks:
            restored = STAND_IN.sub(code_for, detail)
            if restored == detail or "•" not in restored:  # A link without its code leads nowhere.
                shown.append(Mark(start, end, style, restored))
        return Styled(STAND_IN.sub(code_for, text), shown)


def _stand_in(code: str) -> str:
    """Return a text that names a code without revealing it. It is as long, so marks stay true."""
    length = len(code) - 2
    return f"⟦{codes.hashed(f'stand-in {code}')[:length].ljust(length, '0')}⟧"


def _body(part: Part) -> dict[str, Any]:
    return {
        "body": part.body,
        "footer": part.footer,
        "buttons": list(chain(*part.buttons)),
        "is_answer": isinstance(part, Answer),
        "asks_reply": part.asks_reply,
    }


def _place(db: Db, at: Address) -> Place:
    if not (chat := chats.find(db, at.chat)):
        raise ChatGone("That web chat does not exist.")
    return Place(chat.id, at.topic)


def _topic(db: Db, at: Address) -> Topic | None:
    return web_messages.topic_at(db, _place(db, at))


def first_words(text: str) -> str:
    line = " ".join(STAND_IN.sub("…", text)[: 4 * FIRST_WORDS].split())
    return line if len(line) <= FIRST_WORDS else line[: FIRST_WORDS - 1].rstrip() + "…"


def _fit_to_keep(
    db: Db, at: Address, text: str, uploads: Sequence[Upload]
) -> tuple[str, list[Upload]]:
    """Hide the codes in a person's message and files. Refuse files that exceed their quota."""
    if uploads:
        size = sum(len(upload.content) for upload in uploads)
        if web_messages.bytes_uploaded(db, _place(db, at).chat) + size > file_quota.QUOTA:
            words = _(
                "Your files here would take more than {count} MB. Delete a conversation first.",
                count=file_quota.QUOTA >> 20,
            )
            raise Refused(words)
    kept = [
        Upload(
            codes.hide_in_text(db, scrub(name))[-LONGEST_NAME:], codes.hide_in_paste(db, content)
        )
        for name, content in uploads
    ]
    return codes.hide_in_text(db, text), kept


def _add(db: Db, to: Address, new: _New, contents: Sequence[Content]) -> Row:
    place, body = _place(db, to), new.body
    if topic := web_messages.topic_at(db, place):
        if row := web_messages.with_key(db, topic, new.key):
            return row
        if new.reply_to and (earlier := web_messages.get(db, topic, new.reply_to)):
            body = body | {"quotation": first_words(earlier.body["body"][0])}
    text = body["body"][0] or " ".join(file.name for file in new.files)
    title = first_words(text) if new.is_own and not command_in(text)[0] else ""
    row = web_messages.add(db, place, new.key, body, new.is_own, title)
    for file, content in zip(new.files, contents, strict=True):
        web_messages.attach(db, row.id, file.name, content)
    return row


def _edit(db: Db, at: Address, message: int, body: dict[str, Any]) -> None:
    if not (topic := _topic(db, at)):
        return  # The conversation was erased, and a card's receipt must not bring it back.
    if not (row := web_messages.get(db, topic, message)):
        raise MessageGone("The message was deleted.")
    if (edited := row.body | body) != row.body:  # A press fails on an old version, so make few.
        web_messages.edit(db, topic, message, edited)
