"""A platform as the runtime holds it: logged in or not yet, and with its budgets for sending."""

import asyncio
import logging
from collections.abc import Mapping

from bot.chat.platform import Platform, PlatformError, Refused, RetryAfter, Unavailable
from bot.chat.rates import Rates
from bot.runtime.backoff import Backoff
from bot.settings import SettingsError
from storage.values import Attachment
from tools import ToolError
from tools.i18n import _

log = logging.getLogger(__name__)

DOWNLOAD_TRIES = 4
LONGEST_AFTER_CRASH = 300  # Seconds. Some platforms ration logins.


class Channel:
    def __init__(self, platform: Platform, keep_rates: bool, all_links: "Channels") -> None:
        self.platform, self.rates = platform, Rates(platform.limits, keep_rates)
        self.connected, self.refused = asyncio.Event(), asyncio.Event()
        self._all, self._refusal = all_links, ""
        self.crashes = Backoff(platform.title, LONGEST_AFTER_CRASH)

    def give_up(self, error: Refused) -> None:
        """Until the next start. If no platform is left, Sayso stops."""
        self._refusal = str(error)
        self.connected.clear()
        self.refused.set()
        if all(link.refused.is_set() for link in self._all.values()):
            raise SettingsError("\n".join(link._refusal for link in self._all.values())) from None
        log.error("%s is out of service: %s", self.platform.title, error)

    async def recover(self, error: Exception) -> None:
        """Wait after an error that the platform should not have raised."""
        log.error("%s failed unexpectedly.", self.platform.title, exc_info=error)
        await self.crashes.wait(Unavailable(type(error).__name__))

    async def connect(self) -> str | None:
        """Tries until the platform answers. Returns Sayso's name there, unless it is refused."""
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


async def download(links: Channels, name: str, attachment: Attachment) -> bytes:
    """An attachment's content, or a `ToolError` that says why not."""
    if not (link := links.get(name)) or link.refused.is_set():
        raise ToolError(_("{platform} did not give it to me. Please send it again.", platform=name))
    platform, backoff = link.platform, Backoff(link.platform.title)
    if attachment.size > (largest := platform.limits.largest_download):
        words = _("It is larger than {count} MB, which is all that {platform} lets me download.")
        raise ToolError(words.format(count=largest >> 20, platform=platform.title))
    await link.connected.wait()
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
