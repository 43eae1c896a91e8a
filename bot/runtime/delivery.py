"""Sends each chat's queued messages in order.

An outage, or a shortage on this machine, is waited out. A message is dropped only if the platform
refuses it, or if it keeps failing for no known reason. The chat is then told.
"""

import asyncio
import dataclasses
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeVar

from bot.agent.in_flight import InFlight
from bot.approval import card_delivery
from bot.chat import markup
from bot.chat.markup import Styled
from bot.chat.messages import Message, Span
from bot.chat.outgoing import address_of, tell
from bot.chat.platform import (
    ChatExposed,
    ChatGone,
    ChatMoved,
    MessageGone,
    Part,
    PlatformError,
    RetryAfter,
    Unavailable,
)
from bot.runtime.backoff import Backoff
from bot.runtime.channels import Channel, Channels
from bot.runtime.previews import Previews
from bot.services import codes, groups, relocation, script_answers
from storage import Db, Store, blobs, cards, chats, outbox, people, previews
from storage.chats import Chat
from storage.ids import API, ChatId, External, MessageId, MessageRef, Place
from storage.outbox import Outgoing
from storage.relocation import conversations_in
from tools.i18n import _, speaking
from tools.support import descriptors

log = logging.getLogger(__name__)
T = TypeVar("T")

LONG = 8000  # A message with more characters is split in a thread, so that other chats do not wait.
MOST_FAULTS = 5  # After this many unexplained failures, a message makes way for the next.


@dataclass(frozen=True)
class Delivery:
    channels: Channels
    store: Store
    previews: Previews
    in_flight: InFlight

    async def flush(self, chat_id: ChatId) -> None:
        """Send everything that is queued for a chat."""
        faults: Counter[int] = Counter()  # By the id of the outbox's row.
        backoff = Backoff("The outbox")
        while batch := await self.store.read(outbox.waiting, chat_id):
            if not (channel := self.channels.get(batch[0].chat.platform)):
                if batch[0].chat.platform == API:
                    await self.store.write(script_answers.sort_out, chat_id)
                return  # Another process serves any other platform.
            await channel.connected.wait()
            for outgoing in batch:
                try:
                    if outgoing.chat.external_id is None:
                        await _Transfer(self, channel, outgoing).open_chat()
                        return
                    await _Transfer(self, channel, outgoing).deliver()
                except ChatMoved as moved:
                    await self.store.write(_follow, outgoing.chat, moved.new)
                    return
                except ChatExposed as exposed:
                    chat, past = outgoing.chat.external, exposed.past
                    if await self.store.write(relocation.leave_exposed, chat, past):
                        return
                    await self._drop(outgoing, chat_is_gone=True)
                except PlatformError as error:
                    log.warning("A message to %s is undeliverable: %r", outgoing.chat.handle, error)
                    await self._drop(outgoing, chat_is_gone=isinstance(error, ChatGone))
                except Exception as error:
                    if not descriptors.is_shortage(error):
                        faults[outgoing.id] += 1
                    if faults[outgoing.id] < MOST_FAULTS:
                        log.warning("A message to %s must wait: %r", outgoing.chat.handle, error)
                        await backoff.pause()
                        break  # Read the row again, since some of its parts may have been sent.
                    log.exception("A message to %s keeps failing.", outgoing.chat.handle)
                    await self._drop(outgoing, chat_is_gone=False)
                backoff.reset()
                if outgoing.card_id is not None:
                    break  # The next row may be an edit, which needs this card's message id.
            else:
                if len(batch) < outbox.BATCH:
                    return

    async def _drop(self, outgoing: Outgoing, chat_is_gone: bool) -> None:
        """Give up on a message, even one so broken that no notice of its loss can be made."""
        try:
            await self.store.write(_give_up, outgoing, chat_is_gone)
        except Exception as error:
            if descriptors.is_shortage(error):
                raise
            log.exception("%s cannot be told of a lost message.", outgoing.chat.handle)
            await self.store.write(outbox.remove, outgoing)


class _Transfer:
    """Delivers one row of the outbox."""

    def __init__(self, delivery: Delivery, channel: Channel, outgoing: Outgoing) -> None:
        self._delivery = delivery
        self._store = delivery.store
        self._channel = channel
        self._platform = channel.platform
        self._outgoing = outgoing
        self._in_doubt = outgoing.in_doubt
        self._to = address_of(outgoing.chat, outgoing.topic)

    async def open_chat(self) -> None:
        """Ask the platform for a person's private chat, and move their queued messages to it."""
        chat = self._outgoing.chat
        assert chat.person_id is not None
        account = (await self._store.read(people.accounts, chat.person_id))[chat.platform]

        async def attempt() -> External:
            if address := await self._platform.private_chat(account):
                return address.chat
            if await self._store.read(conversations_in, chat.id):
                # They have lost their chat, so their messages wait until they start another.
                raise Unavailable("A private chat cannot be opened.")
            raise ChatGone("That account takes no private messages.")

        await self._store.write(relocation.follow, chat, await self._retry(attempt))

    async def deliver(self) -> None:
        """Send the parts that have not been sent yet."""
        outgoing, message = self._outgoing, Message.from_json(self._outgoing.body)
        parts, sent = await self._parts(message), outgoing.parts_sent
        if outgoing.is_edit:
            # Only the last part can be edited. With no message to edit, nothing is sent.
            target = outgoing.target
            sent = len(parts) - 1 if target else len(parts)
        else:
            place = Place(outgoing.chat.id, outgoing.topic)
            is_answer = message.is_answer and not sent
            target = await self._delivery.previews.make_way(place, is_answer)
        if not parts[sent:]:
            await self._store.write(outbox.remove, outgoing)
        # A platform with no buttons may add a hint on how to answer, in the reader's language.
        may_explain = message.buttons and not self._platform.limits.has_buttons
        reader = (
            await self._store.read(card_delivery.reader_of, outgoing.chat.id)
            if may_explain
            else None
        )
        with speaking(reader.language if reader else ""):
            for count, part in enumerate(parts[sent:], sent + 1):
                await self._retry(
                    partial(self._deliver_part, part, count, count == len(parts), target)
                )
                target = None

    async def _parts(self, message: Message) -> list[Part]:
        """Split the message. Where there are no buttons, their commands are added to the footer."""
        if (file := self._outgoing.attachment) is not None:
            if blob := self._outgoing.blob:
                file = await blobs.read(self._store, await self._store.read(blobs.get, blob))
            return [Part(Styled(), file_name=message.file_name, file=file)]
        if message.buttons and not self._platform.limits.has_buttons:
            sign, buttons = self._platform.limits.command_sign, chain(*message.buttons)
            typed = (f"\n{b.label}: {sign}{b.typed[1:]}" for b in buttons if b.typed)
            footer = [*message.footer, Span("\n" + "".join(typed))]
            message = dataclasses.replace(message, footer=footer)
        if sum(len(span.text) for span in message.spans) <= LONG:
            return list(self._platform.split(message))
        markup.from_markdown("*a*")  # The parser's first use is not thread-safe, so make it here.
        return list(await asyncio.to_thread(self._platform.split, message))

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Retry `attempt` through rate limits and outages. A planned stop lets a try finish."""
        backoff = Backoff(self._platform.title)
        while True:
            await self._channel.rates.take(self._to, self._outgoing.can_wait)
            try:
                async with self._delivery.in_flight.hold():
                    return await attempt()
            except RetryAfter as error:
                self._channel.rates.bar(self._to, error.seconds)
            except Unavailable as error:
                await backoff.wait(error)

    async def _deliver_part(
        self, part: Part, count: int, is_last: bool, target: MessageId | None
    ) -> None:
        """Send a part, or edit it into the message `target`, and record the progress."""
        outgoing = self._outgoing
        sent = None if target and await self._edit(target, part) else await self._send(part, count)

        def commit(db: Db) -> None:
            if target and not outgoing.is_edit:
                previews.remove(db, outgoing.chat.id, target)
            if is_last:
                outbox.remove(db, outgoing, sent)
                if codes.found_in(db, str(outgoing.body)):
                    # The answer to /invite or /link holds a code, which must also be erased from
                    # the database's log.
                    db.erased = True
            else:
                outbox.advance(db, outgoing, count, sent)

        await self._store.write(commit)
        self._in_doubt = False

    async def _edit(self, target: MessageId, part: Part) -> bool:
        """Edit a message. Returns False if it is gone, and a new one should be sent instead."""
        try:
            await self._platform.edit(self._to, target, part)
        except MessageGone:
            if part.buttons:
                raise  # Buttons must not be sent again without the rest of their card.
            return False
        return True

    async def _send(self, part: Part, count: int) -> MessageRef:
        outgoing, may_repeat = self._outgoing, not self._platform.limits.resends_safely
        if self._in_doubt and may_repeat:
            warning = await self._store.read(_repeat_warning, outgoing.chat.id)
            part = dataclasses.replace(part, body=markup.join([Styled(f"{warning}\n"), part.body]))
        part = dataclasses.replace(part, queued_at=outgoing.at)
        # The time keeps the key unique even if a restored store uses its ids again.
        key = f"{outgoing.id}-{outgoing.at:.0f}-{count}"
        try:
            return await self._platform.send(self._to, part, key)
        except Exception as error:
            if _may_have_arrived(error) and may_repeat and not self._in_doubt:
                self._in_doubt = True
                await self._store.write(outbox.doubt, outgoing)
            raise


def _may_have_arrived(error: Exception) -> bool:
    """Whether a send that raised this error may have reached the chat all the same."""
    if isinstance(error, PlatformError):
        return isinstance(error, Unavailable) and error.in_doubt
    return not descriptors.is_shortage(error)


def _follow(db: Db, chat: Chat, new: External) -> None:
    """Move a chat's data to its new id."""
    if chat.is_group:
        groups.move(db, chat.external, new)
    else:
        relocation.follow(db, chat, new)


def _repeat_warning(db: Db, chat_id: ChatId) -> str:
    with speaking(reader.language if (reader := card_delivery.reader_of(db, chat_id)) else ""):
        return _("(This may be a repeat.)")


def _give_up(db: Db, outgoing: Outgoing, chat_is_gone: bool) -> None:
    """Drop a message that cannot be delivered, and tell whoever can still be told."""
    outbox.remove(db, outgoing)
    if chat_is_gone and outgoing.chat.reachable:
        chats.change(db, outgoing.chat.id, reachable=False)
    if outgoing.card_id is not None:
        if cards.drop_for_list(db, outgoing.card_id) and outgoing.is_edit:
            return  # Somebody deleted a list's message. The list is posted anew when next used.
        card_delivery.undeliverable(db, outgoing.card_id)
    lost, reader = Message.from_json(outgoing.body), card_delivery.reader_of(db, outgoing.chat.id)
    with speaking(reader.language if reader else ""):
        if not chat_is_gone and (notice := _notice_of_loss(lost)):
            tell(db, Place(outgoing.chat.id, outgoing.topic), notice)
        elif lost.asked_in and reader:
            words = _("{name}, my answer is private. Open a chat with me, then ask again.")
            tell(db, lost.asked_in, words.format(name=reader.label))


def _notice_of_loss(lost: Message) -> Message | None:
    """Make the notice that a message was lost. To avoid a loop, a lost notice gets none."""
    if lost.file_name:
        words = _("I could not send the file {name} here.", name=lost.file_name)
    else:
        words = _("I could not deliver one of my messages here.")
    is_notice = [span.text for span in lost.spans] == [words]
    return None if is_notice else Message([Span(words)], asked_in=lost.asked_in)
