"""Sends and edits one part, in another form if Telegram objects to the first."""

import contextlib

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.platform import MessageGone, Part, Refused, RetryAfter, Unavailable
from bot.platforms.telegram import ids, parts
from bot.platforms.telegram.api import Api, Json, says, upload

NO_TOPIC = ("thread not found", "topic_closed", "topic_deleted")
TOO_LONG = "is too long"
SHORTEST_HALVED = 100  # Characters. A shorter text that is "too long" has some other fault.


class Sending:
    def __init__(self, api: Api) -> None:
        self._api = api
        # For a part that became several messages and was interrupted: those that are left.
        self._unsent: dict[str, list[Styled]] = {}

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        if part.file is not None:
            return await self._send_file(to, part, part.file)
        # A warning line before a full part makes two messages of it.
        has_begun = key in self._unsent
        pieces = self._unsent.pop(key, None) or parts.split(part.whole)
        while pieces:
            piece, *rest = pieces
            more = ({} if has_begun else _reply(part)) | ({} if rest else _keyboard(part))
            try:
                sent = await self._post("sendMessage", to, parts.parameters(piece) | more)
            except Refused as error:
                pieces = [*_mended(piece, error), *rest]
                continue
            except (RetryAfter, Unavailable):
                if has_begun:
                    self._unsent[key] = pieces
                raise
            if not rest:
                return sent
            pieces, has_begun = rest, True
        raise Refused("The message is empty.")

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        target = {"chat_id": int(at.chat.id), "message_id": int(message)} | _buttons(part)
        pieces = parts.split(part.whole) or [part.whole]
        while len(pieces) == 1:
            try:
                await self._api.call("editMessageText", **target, **parts.parameters(pieces[0]))
                return
            except Refused as error:
                if says(error, "not modified"):
                    return
                pieces = _mended(pieces[0], error)
        raise MessageGone("The new text does not fit into the message.")

    async def _send_file(self, to: Address, part: Part, content: bytes) -> MessageRef:
        name = part.file_name
        more = {"caption": parts.plain(part.whole).text or None} | _reply(part) | _keyboard(part)
        if name.endswith((".png", ".jpg")):
            with contextlib.suppress(Refused):  # Too large, not a picture, or photos are off.
                return await self._post("sendPhoto", to, more | {"photo": upload(name, content)})
        return await self._post("sendDocument", to, more | {"document": upload(name, content)})

    async def _post(self, method: str, to: Address, parameters: Json) -> MessageRef:
        """Sends to the topic, or to its chat if the topic is closed."""
        try:
            sent = await self._api.call(method, **parameters | ids.where(to))
        except Refused as error:
            if not (to.topic and says(error, *NO_TOPIC)):
                raise
            sent = await self._api.call(method, chat_id=int(to.chat.id), **parameters)
        return ids.message_ref(sent["message_id"])


def _mended(piece: Styled, refusal: Refused) -> list[Styled]:
    """What to try in place of a piece that was refused. Raises the refusal if nothing is left."""
    if says(refusal, TOO_LONG) and len(piece.text) > SHORTEST_HALVED:
        return parts.split(piece, len(piece.text) // 2)
    if piece.marks:
        return parts.split(parts.plain(piece))
    raise refusal


def _reply(part: Part) -> Json:
    if not part.reply_to:
        return {}
    reply = {"message_id": int(part.reply_to), "allow_sending_without_reply": True}
    return {"reply_parameters": reply}


def _keyboard(part: Part) -> Json:
    return {"reply_markup": {"force_reply": True}} if part.asks_reply else _buttons(part)


def _buttons(part: Part) -> Json:
    rows = [[{"text": b.label, "callback_data": b.data} for b in row] for row in part.buttons]
    return {"reply_markup": {"inline_keyboard": rows}} if rows else {}
