"""Passes what people write and press in the browser to the inbox."""

import asyncio
from collections.abc import Sequence

from bot.chat.board import Board, Upload
from bot.chat.events import Address, Event, Sender
from bot.chat.platform import Inbox
from bot.platforms.web import parse
from tools.i18n import _
from tools.support.redaction import scrub


class Receiver:
    """Each method returns once its event is committed, and only then is the browser answered.

    A browser that gets no answer may send the same `key` again, which does nothing twice.
    """

    def __init__(self, board: Board) -> None:
        self._board = board
        self._offers: asyncio.Queue[tuple[str | None, Event, asyncio.Future[str]]] = asyncio.Queue()

    async def write(
        self,
        sender: Sender,
        topic: str,
        key: str,
        text: str,
        uploads: Sequence[Upload] = (),
        reply_to: int | None = None,
    ) -> None:
        """Post a person's message in one of their conversations, and take it in."""
        here = Address(sender.account, is_group=False, topic=topic)
        text = scrub(text).replace("\r\n", "\n").strip()
        earlier = None if reply_to is None else await self._board.get(here, reply_to)
        posted = await self._board.post_own(here, text, uploads, reply_to, key)
        event_id = f"{sender.account.id} {topic} {key}"
        await self._offer(event_id, parse.said(here, sender, posted, text, earlier))

    async def press(
        self, sender: Sender, topic: str, message: int, version: int, button: int
    ) -> str:
        """Press a button of the version of a card that was shown. Returns what to tell them."""
        here = Address(sender.account, is_group=False, topic=topic)
        card = await self._board.get(here, message)
        if not card or not (press := parse.pressed(here, sender, card, version, button)):
            return _("That message has changed, so nothing was done. Please look at it again.")
        return await self._offer(None, press)

    async def listen(self, inbox: Inbox) -> None:
        """Hand the events to the inbox in the order in which they came."""
        while True:
            event_id, event, outcome = await self._offers.get()
            try:
                words = await inbox.take(event_id, event)
                if not outcome.done():
                    outcome.set_result(words)
            finally:
                outcome.cancel()  # If it was not taken, the browser's request fails.

    async def _offer(self, event_id: str | None, event: Event) -> str:
        outcome: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._offers.put_nowait((event_id, event, outcome))
        return await outcome
