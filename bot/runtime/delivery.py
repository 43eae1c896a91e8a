"""Empties a chat's outbox, in order. A reply is dropped only if Telegram refuses it for good."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from telegram.error import (
    BadRequest,
    ChatMigrated,
    Forbidden,
    NetworkError,
    RetryAfter,
    TelegramError,
)

from bot.agent.in_flight import InFlight
from bot.approval import showing
from bot.chat.markup import Styled, join
from bot.chat.messages import Message, tell
from bot.chat.rates import Rates
from bot.commands import groups
from bot.platforms.telegram import parts
from bot.platforms.telegram.api import Api, Json, NotSent, seconds_to_wait, upload
from bot.runtime.previews import Previews
from storage import Db, Store, outbox, people
from storage.conversations import TELEGRAM, Address
from storage.outbox import Outgoing
from tools.support.i18n import _, speaking

log = logging.getLogger(__name__)

GONE = ("chat not found", "not enough rights")
NO_TOPIC = ("thread not found", "topic_closed", "topic_deleted")
NO_MESSAGE = ("message to edit not found", "message can't be edited")


class InDoubt(Exception):
    """Telegram may or may not have taken a message."""


@dataclass(frozen=True)
class Sender:
    api: Api
    store: Store
    rates: Rates
    previews: Previews
    in_flight: InFlight

    async def flush(self, chat: int) -> None:
        pause = 0.25
        while letters := await self.store.read(outbox.waiting, TELEGRAM, chat):
            for letter in letters:
                try:
                    await self._deliver(letter)
                except InDoubt:
                    await asyncio.sleep(pause := min(2 * pause, 15))
                    break
                except ChatMigrated as error:
                    await self.store.write(groups.migrate, chat, error.new_chat_id)
                    return
                except Exception as error:
                    log.warning("A message to chat %d is undeliverable: %r", chat, error)
                    await self.store.write(_give_up, letter, isinstance(error, Forbidden))
                if letter.card_id is not None:
                    break  # The next letter may be an edit, which needs this one's message id.
            else:
                if len(letters) < outbox.BATCH:
                    return

    async def _deliver(self, letter: Outgoing) -> None:
        message = Message.from_json(letter.body)
        where: Json = {"chat_id": letter.chat, "message_thread_id": letter.topic or None}
        preview = None
        if not letter.is_edit:
            address = Address(TELEGRAM, letter.chat, letter.topic)
            preview = await self.previews.make_way(
                address, message.is_answer and not letter.parts_sent
            )
        warning = await self.store.read(_repeat_warning, letter) if letter.in_doubt else ""
        if letter.attachment is not None:
            async with self._sending(letter):
                caption = {"caption": warning or None}
                await self._send_file(message.file_name, letter.attachment, where | caption)
                await self.store.write(outbox.remove, letter)
        elif not letter.is_edit:
            await self._send_parts(letter, message, where, preview, warning)
        elif letter.target is not None:
            where |= {"message_id": letter.target} | _keyboard(message)
            async with self._sending(letter):
                message_id = await self._send(parts.of(message)[-1], where)
                await self.store.write(outbox.remove, letter, message_id)
        else:
            await self.store.write(outbox.remove, letter)

    @contextlib.asynccontextmanager
    async def _sending(self, letter: Outgoing) -> AsyncIterator[None]:
        """Wraps one part and its commit, which a planned stop lets finish."""
        await self.rates.take(letter.chat)
        async with self.in_flight.hold():
            try:
                yield
            except InDoubt:
                await self.store.write(outbox.doubt, letter)
                raise

    async def _send_file(self, name: str, content: bytes, where: Json) -> None:
        if name.endswith((".png", ".jpg")):
            with contextlib.suppress(BadRequest):  # Too large for a photo, or not a picture.
                await self._call("sendPhoto", where | {"photo": upload(name, content)})
                return
        await self._call("sendDocument", where | {"document": upload(name, content)})

    async def _send_parts(
        self, letter: Outgoing, message: Message, where: Json, preview: int | None, warning: str
    ) -> None:
        pieces = parts.of(message)
        first: Json = {"message_id": preview} if preview else {}
        if message.reply_to and not preview:
            first["reply_parameters"] = {
                "message_id": message.reply_to,
                "allow_sending_without_reply": True,
            }
        if warning:
            pieces[letter.parts_sent] = join([Styled(f"{warning}\n"), pieces[letter.parts_sent]])
        for count, piece in enumerate(pieces[letter.parts_sent :], letter.parts_sent + 1):
            is_last = count == len(pieces)
            more = (first if count == 1 else {}) | (_keyboard(message) if is_last else {})
            async with self._sending(letter):
                message_id = await self._send(piece, where | more)
                if preview and count == 1:
                    await self.previews.forget(letter.chat, preview)
                if is_last:
                    await self.store.write(outbox.remove, letter, message_id)
                else:
                    await self.store.write(outbox.advance, letter, message_id, count)
        if not pieces:
            await self.store.write(outbox.remove, letter)

    async def _send(self, piece: Styled, parameters: Json) -> int:
        """Send or edit one part, mending whatever Telegram objects to."""
        editing = "message_id" in parameters
        try:
            sent = await self._call(
                "editMessageText" if editing else "sendMessage",
                parameters | parts.parameters(piece),
            )
            return int(sent["message_id"])
        except BadRequest as error:
            said = error.message.lower()
            if "not modified" in said:
                return int(parameters["message_id"])
            if editing and any(sign in said for sign in NO_MESSAGE):
                if "reply_markup" in parameters:
                    raise  # Buttons may stand only under a whole card.
                return await self._send(piece, _without(parameters, "message_id"))
            if "is too long" in said and len(piece.text) > 100:
                *first, last = parts.split(piece, len(piece.text) // 2)
                for half in first:
                    await self._send(half, _without(parameters, "reply_markup"))
                return await self._send(last, parameters)
            if piece.marks:
                return await self._send(parts.plain(piece), parameters)
            raise

    async def _call(self, method: str, parameters: Json) -> Json:
        chat, pause = parameters["chat_id"], 0.25
        while True:
            try:
                return dict(await self.api.call(method, **parameters))
            except RetryAfter as error:
                self.rates.bar(chat, seconds_to_wait(error))
            except BadRequest as error:
                said = error.message.lower()
                if any(sign in said for sign in GONE):
                    raise Forbidden(said) from None
                if not parameters["message_thread_id"] or not any(s in said for s in NO_TOPIC):
                    raise
                parameters = parameters | {"message_thread_id": None}
            except (Forbidden, ChatMigrated):
                raise
            except TelegramError as error:
                log.warning("Sending to chat %d failed, trying again: %s", chat, error)
                unanswered = isinstance(error, NetworkError) and not isinstance(error, NotSent)
                if unanswered and method != "editMessageText":  # An edit can be made twice.
                    raise InDoubt from None
                await asyncio.sleep(pause := min(2 * pause, 15))
            await self.rates.take(chat)


def _repeat_warning(db: Db, letter: Outgoing) -> str:
    with speaking(people.get(db, letter.chat).language):
        return _("(This may be a repeat.)")


def _keyboard(message: Message) -> Json:
    if message.asks_reply:
        return {"reply_markup": {"force_reply": True}}
    rows = [[{"text": b.label, "callback_data": b.data} for b in row] for row in message.buttons]
    return {"reply_markup": {"inline_keyboard": rows}} if rows else {}


def _without(parameters: Json, name: str) -> Json:
    return {key: value for key, value in parameters.items() if key != name}


def _give_up(db: Db, letter: Outgoing, chat_is_gone: bool) -> None:
    outbox.remove(db, letter)
    if chat_is_gone and people.get(db, letter.chat).reachable:
        people.change(db, letter.chat, reachable=False)
    if letter.card_id is not None:
        showing.undeliverable(db, letter.card_id)
    if asked_in := letter.body.get("asked_in"):
        person = people.get(db, letter.chat)
        with speaking(person.language):
            words = _("{name}, my answer is private. Open a chat with me, then ask again.")
        tell(db, Address(TELEGRAM, *asked_in), words.format(name=person.label))
