"""The runtime's state for each platform: whether it is logged in, and its rate limiters."""

import asyncio
import logging
from collections.abc import Mapping

from bot.chat.platform import Platform, PlatformError, Refused, RetryAfter, Unavailable
from bot.chat.rates import Rates
from bot.runtime.backoff import Backoff
from bot.settings import SettingsError
from storage.ids import WEB
from storage.values import Attachment
from tools import ToolError
from tools.i18n import _

log = logging.getLogger(__name__)

DOWNLOAD_TRIES = 4
# The longest wait after a crash, in seconds. Some platforms limit logins.
LONGEST_AFTER_CRASH = 300


class Channel:
    """One platform as the runtime uses it."""

    def __init__(self, platform: Platform, keep_rates: bool, all_channels: "Channels") -> None:
        self.platform = platform
        self.rates = Rates(platform.limits, keep_rates)
        self.connected = asyncio.Event()
        self.refused = asyncio.Event()  # It is set once the platform is out of service for good.
        self.may_stop_sayso = True  # It may not if an admin can mend its login in the console.
        self._all = all_channels
        self._refusal = ""
        self.crashes = Backoff(platform.title, LONGEST_AFTER_CRASH)

    @property
    def is_remote(self) -> bool:
        """Whether it is a chat service. The web chat always works, so it must hide no failure."""
        return self.platform.name != WEB

    def give_up(self, error: Refused) -> None:
        """Take the platform out of service until a restart. If no other is left, Sayso stops."""
        self._refusal = str(error)
        self.connected.clear()
        self.refused.set()
        remote = [channel for channel in self._all.values() if channel.is_remote]
        if self.may_stop_sayso and all(channel.refused.is_set() for channel in remote):
            raise SettingsError("\n".join(channel._refusal for channel in remote)) from None
        log.error("%s is out of service: %s", self.platform.title, error)

    async def recover(self, error: Exception) -> None:
        """Log an unexpected error from the platform, and wait before it is tried again."""
        log.error("%s failed unexpectedly.", self.platform.title, exc_info=error)
        await self.crashes.wait(Unavailable(type(error).__name__))

    async def connect(self) -> str | None:
        """Log in, retrying until the platform answers. Returns Sayso's name, or None if refused."""
        backoff = Backoff(self.platform.title)
        while True:
            try:
                name = await self.platform.connect()
            except (RetryAfter, Unavailable) as error:
                await backoff.wait(error)
            except Refused as error:
                self.give_up(error)
                return None
            except Exception as error:
                await self.recover(error)
            else:
                self.connected.set()
                return name


Channels = Mapping[str, Channel]


async def download(channels: Channels, name: str, attachment: Attachment) -> bytes:
    """Download an attachment from the platform `name`, or raise a `ToolError` that says why not."""
    if not (channel := channels.get(name)) or channel.refused.is_set():
        raise ToolError(_("{platform} did not give it to me. Please send it again.", platform=name))
    platform, backoff = channel.platform, Backoff(channel.platform.title)
    if attachment.size > (largest := platform.limits.largest_download):
        words = _("It is larger than {count} MB, which is all that {platform} lets me download.")
        raise ToolError(words.format(count=largest >> 20, platform=platform.title))
    await channel.connected.wait()
    for tries_left in reversed(range(DOWNLOAD_TRIES)):
        try:
            return await platform.download(attachment.handle)
        except Refused as error:
            raise ToolError(str(error)) from None
        except PlatformError as error:
            if not tries_left or not isinstance(error, RetryAfter | Unavailable):
                break
            await backoff.wait(error)
    words = _("{platform} did not give it to me. Please send it again.", platform=platform.title)
    raise ToolError(words)
