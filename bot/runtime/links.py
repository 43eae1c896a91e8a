"""A platform as the runtime holds it: logged in or not yet, and with its budgets for sending."""

import asyncio
from collections.abc import Mapping

from bot.chat.platform import Platform, PlatformError, Refused, RetryAfter, Unavailable
from bot.chat.rates import Rates
from bot.runtime.backoff import Backoff
from bot.settings import SettingsError
from storage.values import Attachment
from tools import ToolError
from tools.support.i18n import _

DOWNLOAD_TRIES = 4


class Link:
    def __init__(self, platform: Platform, keep_rates: bool) -> None:
        self.platform, self.rates = platform, Rates(platform.limits, keep_rates)
        self.connected = asyncio.Event()

    async def connect(self) -> str:
        """Tries until the platform answers. Returns Sayso's name there."""
        backoff = Backoff(self.platform.title)
        while True:
            try:
                name = await self.platform.connect()
            except (RetryAfter, Unavailable) as error:
                await backoff.wait(error)
            except Refused as error:
                raise SettingsError(str(error)) from None
            else:
                self.connected.set()
                return name


Links = Mapping[str, Link]


async def download(links: Links, name: str, attachment: Attachment) -> bytes:
    """An attachment's content, or a `ToolError` that says why not."""
    if not (link := links.get(name)):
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
