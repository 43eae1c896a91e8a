"""Sends, edits and deletes messages, and shows that the bot is at work."""

import contextlib
import functools
import random
from collections.abc import Awaitable, Callable

from telegram import (
    Bot,
    ForceReply,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    InputFile,
    LinkPreviewOptions,
    Message,
    ReplyParameters,
)
from telegram.constants import ChatAction

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.messages import Span
from bot.chat.platform import MessageGone, Part, Refused, RetryAfter, Unavailable
from bot.platforms.telegram import ids, parts
from bot.platforms.telegram.api import says, translating_errors

NO_TOPIC = ("thread not found", "topic_closed", "topic_deleted")
TOO_LONG = "is too long"
SHORTEST_HALVED = 100  # Characters. A shorter text that is "too long" has some other fault.
# To make a preview, Telegram fetches the link. That could leak data in a model's link.
NO_LINK_PREVIEW = LinkPreviewOptions(is_disabled=True)


class Outgoing:
    """What the bot sends. If Telegram refuses a part, it is tried again shorter or unformatted."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        # If a part became several messages and was interrupted, this holds those that are left.
        self._unsent: dict[str, list[Styled]] = {}
        self._drafts: dict[Address, int] = {}  # A draft keeps its id until a message replaces it.

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        self._drafts.pop(to, None)
        if part.file is not None:
            return await self._send_file(to, part, part.file)
        has_begun = key in self._unsent
        # A part is split again, because a warning may have been put before one that was full.
        pieces = self._unsent.pop(key, None) or parts.split(part.whole)
        while pieces:
            piece, *rest = pieces
            send_piece = functools.partial(
                self._bot.send_message,
                text=piece.text,
                entities=parts.entities(piece) or None,
                link_preview_options=NO_LINK_PREVIEW,
                reply_parameters=None if has_begun else _reply_parameters(part),
                reply_markup=None if rest else _reply_markup(part),
            )
            try:
                sent = await _send_to(to, send_piece)
            except Refused as error:
                pieces = [*_replacements(piece, error), *rest]
                continue
            except (RetryAfter, Unavailable):
                if has_begun:
                    self._unsent[key] = pieces
                raise
            if not rest:
                return sent
            pieces = rest
            has_begun = True
        raise Refused("The message is empty.")

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        pieces = parts.split(part.whole) or [part.whole]
        while len(pieces) == 1:
            [piece] = pieces
            try:
                with translating_errors(to_chat=True):
                    await self._bot.edit_message_text(
                        piece.text,
                        chat_id=ids.chat_id(at),
                        message_id=int(message),
                        entities=parts.entities(piece) or None,
                        link_preview_options=NO_LINK_PREVIEW,
                        reply_markup=_keyboard(part),
                    )
                return
            except Refused as error:
                if says(error, "not modified"):
                    return
                pieces = _replacements(piece, error)
        raise MessageGone("The new text does not fit into the message.")

    async def delete(self, at: Address, message: MessageId, read_timeout: float) -> None:
        with translating_errors(to_chat=True):
            await self._bot.delete_message(ids.chat_id(at), int(message), read_timeout=read_timeout)

    async def show_typing(self, at: Address, read_timeout: float) -> None:
        with translating_errors(to_chat=True):
            await self._bot.send_chat_action(
                ids.chat_id(at),
                ChatAction.TYPING,
                message_thread_id=ids.thread_id(at),
                read_timeout=read_timeout,
            )

    async def show_draft(self, at: Address, draft: Span, read_timeout: float) -> None:
        text = parts.draft(draft)
        with translating_errors(to_chat=True):
            await self._bot.send_message_draft(
                ids.chat_id(at),
                draft_id=self._drafts.setdefault(at, random.randrange(1, 2**31)),
                text=text,
                message_thread_id=ids.thread_id(at),
                read_timeout=read_timeout,
            )

    async def _send_file(self, to: Address, part: Part, content: bytes) -> MessageRef:
        file = InputFile(content, filename=part.file_name)

        async def send_with(method: Callable[..., Awaitable[Message]]) -> MessageRef:
            send_file = functools.partial(
                method,
                caption=parts.plain(part.whole).text or None,
                reply_parameters=_reply_parameters(part),
                reply_markup=_reply_markup(part),
            )
            return await _send_to(to, send_file)

        if part.file_name.endswith((".png", ".jpg")):
            # The picture may be too large or invalid, or the group may forbid photos.
            with contextlib.suppress(Refused):
                return await send_with(functools.partial(self._bot.send_photo, photo=file))
        return await send_with(functools.partial(self._bot.send_document, document=file))


async def _send_to(to: Address, send: Callable[..., Awaitable[Message]]) -> MessageRef:
    """Calls one of the bot's send methods for the topic, or for its chat if the topic is closed."""
    try:
        with translating_errors(to_chat=True):
            sent = await send(ids.chat_id(to), message_thread_id=ids.thread_id(to))
    except Refused as error:
        if not (to.topic and says(error, *NO_TOPIC)):
            raise
        with translating_errors(to_chat=True):
            sent = await send(ids.chat_id(to))
    return ids.message_ref(sent.message_id)


def _replacements(piece: Styled, refusal: Refused) -> list[Styled]:
    """Returns what to try in place of a refused piece. Raises the refusal if nothing is left."""
    if says(refusal, TOO_LONG) and len(piece.text) > SHORTEST_HALVED:
        return parts.split(piece, len(piece.text) // 2)
    if piece.marks:
        return parts.split(parts.plain(piece))
    raise refusal


def _reply_parameters(part: Part) -> ReplyParameters | None:
    if not part.reply_to:
        return None
    return ReplyParameters(int(part.reply_to), allow_sending_without_reply=True)


def _reply_markup(part: Part) -> ForceReply | InlineKeyboardMarkup | None:
    return ForceReply() if part.asks_reply else _keyboard(part)


def _keyboard(part: Part) -> InlineKeyboardMarkup | None:
    rows = [
        [InlineKeyboardButton(button.label, callback_data=button.data) for button in row]
        for row in part.buttons
    ]
    return InlineKeyboardMarkup(rows) if rows else None
