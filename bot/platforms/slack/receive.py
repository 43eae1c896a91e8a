"""Receives Slack's events over a Socket Mode websocket, and catches up on missed messages.

Slack wraps each event in an envelope, which is acknowledged only after the inbox has stored it.
When the socket closes, the runtime calls `listen` again, so every socket begins by catching up.
"""

import asyncio
import contextlib
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

import aiohttp
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from yarl import URL

from bot.chat.cursor import Cursor
from bot.chat.events import (
    Address,
    Edited,
    Event,
    Garbled,
    Left,
    Membership,
    MessageId,
    Pressed,
    Said,
    command_in,
)
from bot.chat.messages import Verb
from bot.chat.platform import ChatGone, Inbox, PlatformError, Refused, RetryAfter, Unavailable
from bot.platforms.slack import blocks, ids
from bot.platforms.slack.api import CALL_SECONDS, SILENT, Api, Json, past_rate_limit
from bot.platforms.slack.parse import Parser, place_of
from bot.platforms.slack.text import unescaped
from tools.i18n import _, speaking
from tools.support.http import new_session, proxy_for
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

CHECK_SECONDS = 1  # How often a quiet socket is checked.
RENEWAL_SECONDS = 0.2  # The pause before a new socket, when Slack asks for one.
OTHER_SOCKET = (
    "This Slack app has another connection open. If a program holds it, Sayso misses messages."
)
# How long a message may lag behind newer ones in other chats. Slack retries for six minutes.
LATENESS = 600 * 10**6  # In microseconds.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


class History:
    """Passes each chat's messages to the inbox in order, starting with those that were missed.

    A new one is made for each socket.
    """

    def __init__(self, api: Api, parser: Parser, inbox: Inbox, cursor: Cursor) -> None:
        self._api, self._parser, self._inbox, self._cursor = api, parser, inbox, cursor
        self._locks: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._is_behind = True
        self._read: set[Address] = set()  # The places whose missed messages have been read.
        self._found: set[str] = set()  # The ids of the messages that were found in history.
        # For each thread whose first message was seen: the position of its latest reply.
        self._latest_replies: dict[Address, int] = {}

    async def catch_up(self) -> None:
        """Read what was written in every known chat and thread while no socket was open."""
        known = await self._inbox.known()
        for account in known.accounts:
            if place := await past_rate_limit(partial(self._api.private_chat, account)):
                await self._visit(place)
        for place in known.places:
            await self._visit(ids.address(place.chat.id))
        # Slack allows about fifty such calls a minute, so threads with no new reply are skipped.
        for place in dict.fromkeys([*self._latest_replies, *reversed(known.places)]):
            latest = self._latest_replies.get(place)
            if latest is None or latest > self._cursor.last_in(_key(place)):
                await self._visit(place)
        self._is_behind = False

    async def _visit(self, place: Address) -> None:
        """Read a place's missed messages, which taking its lock does."""
        async with self.in_order_at(place):
            pass

    @contextlib.asynccontextmanager
    async def in_order_at(self, place: Address) -> AsyncIterator[None]:
        """Hold a place's lock, after reading its missed messages. Other places do not wait."""
        async with self._locks[place]:
            if self._is_behind and place not in self._read:
                for message in await self._missed(place):
                    await self._take(place, message)
                    self._found.add(_event_id(place, message))
                self._read.add(place)
            yield

    async def take_live(self, channel: str, message: Json) -> None:
        """Take a message from the socket, unless history has already brought it.

        The cursor cannot decide that, since a message that Slack retries may be older and yet new
        to us.
        """
        async with self.in_order_at(place := place_of(channel, message)):
            is_since_start = ids.position(message["ts"]) > self._cursor.began
            if is_since_start and _event_id(place, message) not in self._found:
                await self._take(place, message)

    async def _take(self, place: Address, message: Json) -> None:
        event: Event | None
        try:
            event = await self._parser.said(place.chat.id, message)
        except MALFORMED:
            log.exception("Slack's message %s is set aside.", _event_id(place, message))
            event = Garbled(place)
        if event:
            self._cursor.advance(_key(place), position := ids.position(message["ts"]))
            if not self._is_behind:
                self._cursor.raise_floor(position - LATENESS)
            await self._inbox.take(_event_id(place, message), event, str(self._cursor))

    async def _missed(self, place: Address) -> list[Json]:
        """Return a place's messages after the cursor, oldest first.

        The last page also holds older messages, which shows whether their threads have new replies.
        """
        since, page = self._cursor.last_in(_key(place)), None
        missed: dict[int, Json] = {}
        while True:
            try:
                messages, page = await past_rate_limit(partial(self._api.page, place, page))
            except (ChatGone, Refused) as error:
                log.warning("Slack does not show the history of %s: %s", place.chat.handle, error)
                break
            positions = [ids.position(message["ts"]) for message in messages]
            for position, message in zip(positions, messages, strict=True):
                if latest := message.get("latest_reply"):
                    thread = ids.address(place.chat.id, message["ts"])
                    self._latest_replies[thread] = ids.position(latest)
                if position > since and place_of(place.chat.id, message) == place:
                    missed[position] = message
            if not page or (not place.topic and any(at <= since for at in positions)):
                break
        return [missed[position] for position in sorted(missed)]


class Dispatcher:
    """Passes the event, button press, form or slash command in an envelope to the inbox."""

    def __init__(self, api: Api, parser: Parser, history: History, inbox: Inbox) -> None:
        self._api, self._parser, self._history, self._inbox = api, parser, history, inbox

    async def take(self, envelope: Json) -> None:
        try:
            payload = envelope["payload"]
            match envelope["type"], payload.get("type"):
                case "events_api", "event_callback":
                    await self._event(payload["event_id"], payload["event"])
                case "interactive", "block_actions":
                    await self._press(payload)
                case "interactive", "view_submission":
                    await self._form(payload)
                case "slash_commands", _:
                    await self._command(payload)
        except MALFORMED:
            log.exception("Slack's envelope %s is set aside.", envelope["envelope_id"])

    async def _event(self, event_id: str, event: Json) -> None:
        match event["type"], event.get("subtype"):
            case "message", "message_changed":
                await self._edit(event_id, event)
            case "message" | "app_mention", _:
                await self._history.take_live(event["channel"], event)
            case "member_joined_channel", _ if event["user"] == self._parser.me:
                if inviter := event.get("inviter"):
                    place, by = ids.address(event["channel"]), await self._parser.sender(inviter)
                    name = await self._parser.chat_name(place)
                    await self._inbox.take(event_id, Membership(place, by, name, inside=True))
            case "member_left_channel", _:
                group = ids.address(event["channel"]).chat
                await self._inbox.take(event_id, Left(group, ids.external(event["user"])))
            case "channel_left" | "group_left", _:
                by = await self._parser.sender(event.get("actor_id") or self._parser.me)
                left = Membership(ids.address(event["channel"]), by, "", inside=False)
                await self._inbox.take(event_id, left)

    async def _edit(self, event_id: str, event: Json) -> None:
        channel, message = event["channel"], event["message"]
        # A message also counts as changed when it gains a preview or a reply.
        if "edited" in message and message["text"] != event.get("previous_message", {}).get("text"):
            async with self._history.in_order_at(place_of(channel, message)):
                if said := await self._parser.said(channel, message):
                    await self._inbox.take(event_id, Edited(said))

    async def _press(self, press: Json) -> None:
        card, data, account = press["message"], press["actions"][0]["value"], press["user"]["id"]
        place = place_of(press["channel"]["id"], card)
        if data.startswith(f"{Verb.EDIT}:"):
            with contextlib.suppress(PlatformError):  # Without a form, Sayso asks in the chat.
                with speaking((await self._parser.sender(account)).language):
                    form = blocks.edit_form(f"{place.chat.id}/{place.topic}/{card['ts']}")
                await self._api.post("views.open", trigger_id=press["trigger_id"], view=form)
                return
        async with self._history.in_order_at(place):
            sender, is_genuine = await self._parser.sender(account), data in blocks.buttons_of(card)
            pressed = Pressed(place, sender, ids.message_ref(card["ts"]), data, is_genuine)
            if words := await self._inbox.take(press["trigger_id"], pressed):
                self._inbox.spawn(self._whisper(place, account, words))

    async def _whisper(self, place: Address, account: str, words: str) -> None:
        """Show a short answer that only this person sees."""
        await self._api.post(
            "chat.postEphemeral",
            channel=place.chat.id,
            thread_ts=place.topic or None,
            user=account,
            **blocks.notification(words),
        )

    async def _form(self, submission: Json) -> None:
        """Take the text of an Edit form as a reply to its card, even if the card is in a thread."""
        form = submission["view"]
        channel, thread, card = form["private_metadata"].split("/")
        place, words = ids.address(channel, thread), scrub(blocks.words_in(form))
        await self._say(form["id"], place, submission["user"]["id"], "", words, MessageId(card))

    async def _command(self, command: Json) -> None:
        account, place = command["user_id"], ids.address(command["channel_id"])
        if place.is_group and not await past_rate_limit(
            partial(self._api.is_member, place.chat.id)
        ):
            await self._ask_for_invitation(account, command["response_url"])
            return
        # A slash command can be typed in two people's private chat, where Sayso cannot answer. So
        # outside groups the answer goes to the person's own chat with Sayso.
        here = (
            place
            if place.is_group
            else await past_rate_limit(lambda: self._api.private_chat(account))
        )
        name, words = command_in("!" + unescaped(command["text"]).lstrip(" !/"))
        if here:
            await self._say(
                command["trigger_id"], here, account, name or "help", words if name else ""
            )

    async def _ask_for_invitation(self, account: str, response_url: str) -> None:
        """Decline a slash command from a channel that Sayso is not in, and so cannot post in."""
        with speaking((await self._parser.sender(account)).language):
            words = _("I am not in this channel. Invite me, or write to me in a direct message.")
        self._inbox.spawn(self._api.respond(response_url, blocks.notification(words)))

    async def _say(
        self,
        id: str,
        place: Address,
        account: str,
        command: str,
        words: str,
        answers: MessageId | None = None,
    ) -> None:
        ref = ids.made_now(id)
        async with self._history.in_order_at(place):
            sender, at = await self._parser.sender(account), ref.position / 10**6
            await self._inbox.take(
                id, Said(place, sender, ref, words, command, answers=answers, at=at)
            )


class _Client(SocketModeClient):
    """Queues envelopes in order. The library would handle them concurrently and hide errors."""

    def __init__(self, api: Api) -> None:
        super().__init__(api.app_token, SILENT, api.client, auto_reconnect_enabled=False)
        self.envelopes: asyncio.Queue[Json] = asyncio.Queue()

    async def enqueue_message(self, message: str) -> None:
        if message.startswith("{"):
            self.envelopes.put_nowait(json.loads(message))


async def listen(api: Api, me: str, started: int, inbox: Inbox) -> None:
    """Open one socket and pass its events to the inbox. It ends only with an error."""
    cursor = Cursor.of(await inbox.cursor(), started)
    await inbox.take(None, None, str(cursor))
    parser = Parser(api, me)
    history = History(api, parser, inbox, cursor)
    dispatcher = Dispatcher(api, parser, history, inbox)
    # The socket opens before history is read, so that nothing falls between the two.
    async with _connected(api) as client:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(history.catch_up())
                while True:
                    envelope = await _next(client, inbox)
                    tasks.create_task(_handle(client, dispatcher, envelope))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


@contextlib.asynccontextmanager
async def _connected(api: Api) -> AsyncIterator[_Client]:
    url = await api.socket_url()
    client = _Client(api)
    try:
        # The library's own session supports neither SOCKS nor NO_PROXY.
        await client.aiohttp_client_session.close()
        client.aiohttp_client_session = new_session(proxy_for(URL(api.url)))
        client.wss_uri, client.proxy = url, None
        try:
            async with asyncio.timeout(CALL_SECONDS):  # The library would try one URL for ever.
                await client.connect()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise Unavailable("The socket does not open") from None
        yield client
    finally:
        await client.close()  # type: ignore[no-untyped-call]


async def _next(client: _Client, inbox: Inbox) -> Json:
    """Wait for the next envelope. Raises when the socket has closed or is about to."""
    while True:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                envelope = await client.envelopes.get()
        except TimeoutError:
            if not await client.is_connected():
                raise Unavailable("The socket has closed") from None
            envelope = {}
        match envelope:
            case {"type": "disconnect", "reason": "warning" | "refresh_requested"}:
                raise RetryAfter(RENEWAL_SECONDS)  # Slack does this every few hours.
            case {"type": "disconnect"}:
                raise Unavailable(f"Slack closed the socket: {envelope.get('reason')}")
            case {"type": "hello", "num_connections": count} if count > 1:
                log.warning(OTHER_SOCKET)
        inbox.pulse()
        if "envelope_id" in envelope:
            return envelope


async def _handle(client: _Client, dispatcher: Dispatcher, envelope: Json) -> None:
    await dispatcher.take(envelope)
    with contextlib.suppress(ConnectionError, aiohttp.ClientError):  # Slack will send it again.
        await client.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})


def _key(place: Address) -> str:
    return f"{place.chat.id}/{place.topic}"


def _event_id(place: Address, message: Json) -> str:
    """Return an id that is the same whether the message came live, as a mention or from history."""
    return f"{place.chat.id}:{message['ts']}"
