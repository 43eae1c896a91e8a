"""Hands what an envelope holds to the inbox. Only after that may it be acknowledged."""

import contextlib
import logging

from bot.chat.events import Address, Edited, Membership, MessageId, Pressed, Said, command_in
from bot.chat.messages import Verb
from bot.chat.platform import Inbox, PlatformError
from bot.platforms.slack import blocks, ids
from bot.platforms.slack.api import Api, Json, patiently
from bot.platforms.slack.history import MALFORMED, History
from bot.platforms.slack.reading import Reader, place_of, unescaped
from tools.i18n import speaking
from tools.support.redaction import scrub

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, api: Api, reader: Reader, history: History, inbox: Inbox) -> None:
        self._api, self._reader, self._history, self._inbox = api, reader, history, inbox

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
            case "member_joined_channel", _ if event["user"] == self._reader.me:
                if inviter := event.get("inviter"):
                    place, by = ids.address(event["channel"]), await self._reader.sender(inviter)
                    name = await self._reader.chat_name(place)
                    await self._inbox.take(event_id, Membership(place, by, name, inside=True))
            case "channel_left" | "group_left", _:
                by = await self._reader.sender(event.get("actor_id") or self._reader.me)
                left = Membership(ids.address(event["channel"]), by, "", inside=False)
                await self._inbox.take(event_id, left)

    async def _edit(self, event_id: str, event: Json) -> None:
        channel, message = event["channel"], event["message"]
        # A message also counts as changed when it gains a preview or a reply.
        if "edited" in message and message["text"] != event.get("previous_message", {}).get("text"):
            async with self._history.turn_at(place_of(channel, message)):
                if said := await self._reader.said(channel, message):
                    await self._inbox.take(event_id, Edited(said))

    async def _press(self, press: Json) -> None:
        card, data, account = press["message"], press["actions"][0]["value"], press["user"]["id"]
        place = place_of(press["channel"]["id"], card)
        if data.startswith(f"{Verb.EDIT}:"):
            with contextlib.suppress(PlatformError):  # Without a form, Sayso asks in the chat.
                with speaking((await self._reader.sender(account)).language):
                    form = blocks.edit_form(f"{place.chat.id}/{place.topic}/{card['ts']}")
                await self._api.post("views.open", trigger_id=press["trigger_id"], view=form)
                return
        async with self._history.turn_at(place):
            sender, is_genuine = await self._reader.sender(account), data in blocks.buttons_of(card)
            pressed = Pressed(place, sender, ids.message_ref(card["ts"]), data, is_genuine)
            if words := await self._inbox.take(press["trigger_id"], pressed):
                self._inbox.spawn(self._whisper(place, account, words))

    async def _whisper(self, place: Address, account: str, words: str) -> None:
        await self._api.post(
            "chat.postEphemeral",
            channel=place.chat.id,
            thread_ts=place.topic or None,
            user=account,
            **blocks.notification(words),
        )

    async def _form(self, submission: Json) -> None:
        """What is written in the form replies to the card, even to one inside a thread."""
        form = submission["view"]
        channel, thread, card = form["private_metadata"].split("/")
        place, words = ids.address(channel, thread), scrub(blocks.words_in(form))
        await self._say(form["id"], place, submission["user"]["id"], "", words, MessageId(card))

    async def _command(self, command: Json) -> None:
        account, place = command["user_id"], ids.address(command["channel_id"])
        # It can also be typed in a private chat between two people, where Sayso cannot answer.
        here = place if place.is_group else await patiently(lambda: self._api.private_chat(account))
        name, words = command_in("!" + unescaped(command["text"]).lstrip(" !/"))
        if here:
            await self._say(
                command["trigger_id"], here, account, name or "help", words if name else ""
            )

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
        async with self._history.turn_at(place):
            sender, at = await self._reader.sender(account), ref.position / 10**6
            await self._inbox.take(
                id, Said(place, sender, ref, words, command, answers=answers, at=at)
            )
