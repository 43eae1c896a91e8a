"""A chat service in memory that is unlike the real ones: opaque ids, no buttons, short parts."""

import asyncio
import itertools
import re
import time
import uuid
from dataclasses import dataclass, field, replace

from bot.chat import markup
from bot.chat.events import (
    Address,
    External,
    MessageRef,
    Passage,
    PassageKind,
    Reacted,
    Said,
    Sender,
)
from bot.chat.markup import Styled
from bot.chat.platform import Finding, Limits, MessageGone, Named, Part, Refused

LONGEST, FOOTER_ROOM = 500, 300
LIVE = re.compile(r"(?<![\w/])[/@](?=\w)")  # Here a tap sends a /command, and an @name pings.


@dataclass
class Posted:
    """A message as it stands now. Sayso's own have no sender."""

    ref: MessageRef
    address: Address
    text: str
    sender: Sender | None = None
    reply_to: str | None = None
    file: tuple | None = None  # Its name and its content.
    versions: list = field(default_factory=list)

    id = property(lambda self: self.ref.id)


class Plain:
    name = "plain"
    title = "Plain"
    group_notice = ""
    limits = Limits(has_buttons=False, resends_safely=True)

    def __init__(self, command_sign="/"):
        self.limits = replace(self.limits, command_sign=command_sign)
        self.posted, self.unconfirmed, self.files, self.menus = [], [], {}, {}
        self._by_key, self._faults = {}, []
        self._positions = itertools.count(1)
        self._changed = asyncio.Event()

    # For tests. People and groups go by any name; their ids are made from it.

    @staticmethod
    def account(who):
        return External("plain", f"u-{who}")

    @staticmethod
    def private(who):
        """A private chat's id is not its person's."""
        return Address(External("plain", f"d-{who}"), is_group=False)

    @staticmethod
    def group(name, topic=""):
        return Address(External("plain", f"g-{name}"), is_group=True, topic=topic)

    def say(self, who, text, at=None, reply_to=None, **more):
        """Speak as somebody, by default in private. `reply_to` is a `Posted`, as is the result."""
        sender = Sender(self.account(who), who.title())
        at = at or (reply_to.address if reply_to else self.private(who))
        posted = self._post(at, text, sender=sender, reply_to=reply_to and reply_to.id)
        said = Said(at, sender, posted.ref, text, at=time.time())
        if command := re.fullmatch(r"[/!](\w+)\s*(.*)", text, re.DOTALL):
            said = replace(said, command=command[1].lower(), text=command[2])
        if reply_to and reply_to.sender:
            quoted = Passage(PassageKind.REPLY, reply_to.text, reply_to.sender.name)
            said = replace(said, passages=(quoted,), regarding=reply_to.sender)
        elif reply_to:
            quoted = Passage(PassageKind.REPLY_TO_SAYSO, reply_to.text)
            said = replace(said, passages=(quoted,), answers=reply_to.id)
        self.push(replace(said, **more))
        return posted

    async def answer(self, who, text):
        """Say something in private, and wait for Sayso's next message there."""
        before = len(self.read(who))
        self.say(who, text)
        async with asyncio.timeout(20):
            while len(self.read(who)) == before:
                await self._changed.wait()
        return self.read(who)[before]

    def react(self, who, card, is_yes=True):
        ref = MessageRef(uuid.uuid4().hex, next(self._positions))
        self.push(
            Reacted(card.address, Sender(self.account(who), who.title()), ref, card.id, is_yes)
        )

    def push(self, event):
        self.unconfirmed.append((uuid.uuid4().hex, event))
        self._notify()

    def read(self, chat):
        """Sayso's messages at an address, or in the private chat of the person named."""
        at = self.private(chat) if isinstance(chat, str) else chat
        return [posted for posted in self.posted if posted.address == at and not posted.sender]

    async def wait_for(self, chat, words=""):
        """The latest of Sayso's messages in the chat that holds the words, once there is one."""
        async with asyncio.timeout(20):
            while not (found := [posted for posted in self.read(chat) if words in posted.text]):
                await self._changed.wait()
        return found[-1]

    def fail(self, error, after_sending=False):
        """The next `send` raises the error."""
        self._faults.append((error, after_sending))

    # The platform.

    async def connect(self):
        return "sayso"

    async def listen(self, inbox):
        while True:
            inbox.pulse()
            while not self.unconfirmed:
                await self._changed.wait()
            event_id, event = self.unconfirmed[0]
            await inbox.take(event_id, event, cursor=event_id)
            del self.unconfirmed[0]

    def routes(self, inbox):
        return ()

    def split(self, message):
        body, footer = _text(message.spans, message.tappable), _text(message.footer)
        size = LONGEST - FOOTER_ROOM if message.footer else LONGEST
        pieces = [body[start : start + size] for start in range(0, len(body), size)]
        parts = [Part(Styled(piece)) for piece in pieces if piece.strip()] or [Part(Styled())]
        parts[0] = replace(parts[0], reply_to=message.reply_to)
        parts[-1] = replace(parts[-1], footer=Styled(footer), buttons=message.buttons)
        return [part for part in parts if part.whole.text.strip()]

    async def send(self, to, part, key):
        error, after_sending = self._faults.pop(0) if self._faults else (None, True)
        if after_sending and key not in self._by_key:
            file = None if part.file is None else (part.file_name, part.file)
            self._by_key[key] = self._post(to, part.whole.text, reply_to=part.reply_to, file=file)
        if error:
            raise error
        return self._by_key[key].ref

    async def edit(self, at, message, part):
        posted = self._find(at, message)
        posted.versions.append(posted.text)
        posted.text = part.whole.text
        self._notify()

    async def delete(self, at, message):
        self.posted.remove(self._find(at, message))

    async def show_work(self, at, draft):
        return False

    async def download(self, handle):
        if handle not in self.files:
            raise Refused("There is no such file.")
        return self.files[handle]

    async def private_chat(self, account):
        return self.private(account[2:]) if account.startswith("u-") else None

    async def set_commands(self, menu, account):
        self.menus[account] = menu

    async def check(self):
        return [Finding("Plain", "ok", "It is in memory.")]

    def identify(self, text):
        found = re.fullmatch(r"plain:(([ug])-\S+)", text)
        return Named(External("plain", found[1]), found[2] == "g") if found else None

    def invitation(self, code):
        return f"Send /start {code} to become the admin."

    def _post(self, at, text, **more):
        ref = MessageRef(uuid.uuid4().hex, next(self._positions))
        self.posted.append(Posted(ref, at, text, **more))
        self._notify()
        return self.posted[-1]

    def _find(self, at, message):
        for posted in self.posted:
            if posted.id == message and posted.address.chat == at.chat:
                return posted
        raise MessageGone("There is no such message.")

    def _notify(self):
        self._changed.set()
        self._changed = asyncio.Event()


def _text(spans, tappable=False):
    text = markup.render(spans).text
    return text if tappable else LIVE.sub("\\g<0>\u2060", text)
