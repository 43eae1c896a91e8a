"""One driver for each platform: how a person speaks there, and what they see.

To put a new platform under the contract, write its driver and list it in `DRIVERS`.
"""

import asyncio
import contextlib
import io
import os
from unittest import mock

from aiohttp.test_utils import TestServer

from bot.chat.events import Address, External
from bot.chat.platform import ChatGone, Known, Named, Refused, RetryAfter, Unavailable
from bot.platforms import terminal
from bot.platforms.telegram.platform import Telegram
from tests.doubles import plain, telegram
from tests.platforms.discord_driver import DiscordDriver
from tests.platforms.matrix_driver import MatrixDriver
from tests.platforms.slack_driver import SlackDriver
from tests.platforms.web_driver import WebDriver
from tools.support.http import Http


class Inbox:
    """Notes what it is given. While `open` is clear, nothing is committed."""

    def __init__(self):
        self.offered, self.taken, self.alerts, self.tasks = [], [], [], []
        self.position, self.places, self.accounts, self.groups = None, [], [], []
        self.open = asyncio.Event()
        self.open.set()

    async def take(self, event_id, event, cursor=None):
        if event:
            self.offered.append(event)
            await self.open.wait()
            self.taken.append((event_id, event))
        self.position = cursor or self.position
        return ""

    async def cursor(self):
        return self.position

    async def known(self):
        return Known(self.places, self.accounts)

    async def is_group(self, chat):
        return chat in self.groups

    async def welcomes(self, account):
        return account.id in self.accounts

    async def alert(self, subject, words):
        self.alerts.append(subject)

    def spawn(self, work):
        self.tasks.append(asyncio.create_task(work))

    def pulse(self):
        pass

    async def idle(self):
        pass


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.001)


@contextlib.asynccontextmanager
async def listening(platform, inbox):
    task = asyncio.create_task(platform.listen(inbox))
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def on_telegram(number):
    return External("telegram", str(number), is_bare=True)


class TelegramDriver:
    here = Address(on_telegram(7), is_group=False)
    names = (
        ("7", Named(on_telegram(7), False)),
        ("telegram:007", Named(on_telegram(7), False)),
        *((f"{minus}100", Named(on_telegram(-100), True)) for minus in "-−–"),
        *((text, None) for text in ("0", "777000", "1087968824", "136817688", "9" * 19)),
    )

    @contextlib.asynccontextmanager
    async def running(self, home):
        self.server = telegram.Telegram()
        async with TestServer(self.server.app) as site, contextlib.aclosing(Http()) as self.http:
            self.site, self.url = site, str(site.make_url(""))
            self.platform = Telegram(self.http, self.url, telegram.TOKEN)
            yield

    def say(self, text, **more):
        message = {"message_id": next(self.server.ids), "date": 1, "text": text}
        message |= {"chat": telegram.chat_json(7), "from": {"id": 7, "first_name": "Ann"}}
        return self.server.push(message=message | more)

    def unconfirmed(self):
        return len(self.server.unconfirmed)

    def shown(self):
        return "".join(message.text for message in self.server.sent)

    def tappable(self):
        return [command for message in self.server.sent for command in message.tappable]

    def fits(self, part):
        return telegram.units(part.whole.text) <= 4096 and len(part.whole.marks) <= 100

    def faults(self):
        """Breaks the next file's sending in one way after another. Yields the error for each."""
        for error, refusal in [
            (RetryAfter, telegram.Refusal(429, "Too Many Requests", retry_after=5)),
            (ChatGone, telegram.Refusal(403, "Forbidden: bot was blocked by the user")),
            (ChatGone, telegram.Refusal(400, "Bad Request: chat not found")),
            (Unavailable, telegram.Refusal(502, "Bad Gateway")),
            (Unavailable, telegram.Refusal(401, "Unauthorized")),
            (Refused, telegram.Refusal(413, "Request Entity Too Large")),
            (Refused, telegram.Refusal(400, "Bad Request: file must be non-empty")),
        ]:
            self.server.fail("sendDocument", refusal)
            yield error


class TerminalDriver:
    here = terminal.HERE
    names = (("0", None), ("7", None))

    @contextlib.asynccontextmanager
    async def running(self, home):
        self._home, self._screen, self._typed = home, io.StringIO(), 0
        read, write = os.pipe()
        with (
            os.fdopen(read) as keyboard,
            os.fdopen(write, "w", buffering=1) as self._keys,
            mock.patch("sys.stdin", keyboard),
        ):
            self.platform = terminal.Terminal(home)
            self.platform._console.file = self._screen
            yield

    def say(self, text):
        self._typed += 1
        print(text, file=self._keys)

    def unconfirmed(self):
        """The next prompt is what confirms a line."""
        return self._typed - (self.shown().count("You> ") - 1)

    def shown(self):
        return self._screen.getvalue()

    def tappable(self):
        """Nothing can be tapped here, but an escape code would be obeyed."""
        return ["\x1b[2J"] if "\x1b[2J" in self.shown() else []

    def fits(self, part):
        return True

    def faults(self):
        (self._home / "files").write_text("A file stands where the folder belongs.")
        yield Refused


class PlainDriver:
    here = plain.Plain.private("ann")
    names = (
        ("plain:u-ann", Named(External("plain", "u-ann"), False)),
        ("plain:g-team", Named(External("plain", "g-team"), True)),
        ("7", None),
    )

    @contextlib.asynccontextmanager
    async def running(self, home):
        self.platform = plain.Plain()
        yield

    def say(self, text):
        self.platform.say("ann", text)

    def unconfirmed(self):
        return len(self.platform.unconfirmed)

    def shown(self):
        return "".join(posted.text for posted in self.platform.read("ann"))

    def tappable(self):
        return plain.LIVE.findall(self.shown())

    def fits(self, part):
        return len(part.whole.text) <= plain.LONGEST

    def faults(self):
        self.platform.fail(Unavailable("It is down."))
        yield Unavailable


DRIVERS = [
    TelegramDriver,
    TerminalDriver,
    PlainDriver,
    SlackDriver,
    DiscordDriver,
    MatrixDriver,
    WebDriver,
]
