"""Implements `Platform` for Matrix. The methods are documented in `bot.chat.platform`."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.messages import Message, Span
from bot.chat.platform import (
    Finding,
    Inbox,
    Limits,
    Named,
    Part,
    Platform,
    Refused,
    Unavailable,
    WrongToken,
    checking,
)
from bot.platforms.matrix import encryption, ids, receive, send
from bot.platforms.matrix.api import LARGEST_FILE, Api, Rejected
from bot.platforms.matrix.encryption import Crypto
from bot.platforms.matrix.folder import Folder
from bot.platforms.matrix.receive import Receiver
from bot.platforms.matrix.rooms import Rooms
from bot.platforms.matrix.send import MessageSender
from tools.i18n import N_
from tools.support.http import Http

log = logging.getLogger(__name__)

LOGGED_OUT = N_("Matrix refuses my login. Check MATRIX_PASSWORD, and restart me.")


class Matrix(Platform):
    name = ids.NAME
    title = "Matrix"
    # No rate for messages is given, since each homeserver sets its own and says how long to wait.
    # Previews are off: Synapse's default, one event in five seconds after the first ten, is too
    # slow for them.
    limits = Limits(
        has_buttons=False,
        command_sign="!",
        resends_safely=True,
        largest_download=LARGEST_FILE,
        largest_upload=LARGEST_FILE,
        indicators=[(1, 2)],
    )

    def __init__(self, http: Http, homeserver: str, user: str, password: str, home: Path) -> None:
        self._folder = Folder(home / "matrix")
        self._api = Api(http, homeserver, user, password, self._folder)
        self._crypto = Crypto(self._api, self._folder)
        self._rooms = Rooms(self._api, self._crypto)
        self._sender = MessageSender(self._api, self._crypto, self._rooms)
        self._receiver = Receiver(self._api, self._crypto, self._rooms, self._sender)

    async def connect(self) -> str:
        try:
            await self._receiver.begin()
        except WrongToken as error:
            raise Refused(str(error)) from None
        except Rejected as error:
            raise Unavailable(str(error)) from None
        return self._api.me

    async def listen(self, inbox: Inbox) -> None:
        self._rooms.inbox = inbox
        try:
            await self._crypto.publish()
            await self._cross_sign(inbox)
            await self._receiver.listen(inbox)
        except WrongToken:
            await inbox.alert("matrix login", LOGGED_OUT)
            raise
        # It may be temporary, and `Refused` would stop Matrix until a restart.
        except Rejected as error:
            raise Unavailable(str(error)) from None
        except asyncio.CancelledError:
            self._crypto.forget()
            raise

    async def _cross_sign(self, inbox: Inbox) -> None:
        published = await self._crypto.keys_of(self._api.me)
        if await encryption.is_foreign(self._api, self._folder, published):
            log.warning(encryption.NOT_OURS)
            await inbox.alert("matrix identity", encryption.NOT_OURS)
            return
        try:
            await encryption.sign_device(self._api, self._folder, published)
        except Rejected as error:
            log.warning("Sayso's Matrix device cannot be cross-signed: %s", error)

    def split(self, message: Message) -> Sequence[Part]:
        return send.split(message)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return await self._sender.send(to, part, key)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self._sender.edit(at, message, part)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self._sender.delete(at, message)

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        if draft is None:
            path = "rooms", ids.Chat.at(at).room, "typing", self._api.me
            await self._api.call("PUT", *path, body={"typing": True, "timeout": 5000})
        return draft is None

    async def download(self, handle: str) -> bytes:
        return await receive.download(self._api, handle)

    async def private_chat(self, account: str) -> Address | None:
        return await self._rooms.private(account)

    async def check(self) -> Sequence[Finding]:
        with checking(self.title, "MATRIX_HOMESERVER"):
            await self._api.call("GET", "account", "whoami")
            published = await self._crypto.keys_of(self._api.me)
        keys = Finding("Matrix encryption", "ok", f"The keys are in {self._folder.path}.")
        if await encryption.is_foreign(self._api, self._folder, published):
            found, _stop, remedy = encryption.NOT_OURS.partition(". ")
            keys = Finding(keys.check, "warning", f"{found}.", remedy)
        return [Finding("Matrix login", "ok", self._api.me), keys]

    def identify(self, text: str) -> Named | None:
        return ids.identify(text)

    def invitation(self, code: str) -> str:
        return (
            f"To become the admin, start a direct chat with {self._api.me} and send this. "
            f"It works once:\n\n  !start {code}\n"
        )
