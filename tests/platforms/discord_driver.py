"""How a person speaks on Discord, and what they see."""

import contextlib
import json

from aiohttp.test_utils import TestServer

from bot.chat.events import Address, External
from bot.chat.platform import ChatGone, Named, Refused, RetryAfter, Unavailable
from tests.doubles import discord
from tests.doubles.discord import ANN, CHANNEL, Refusal, private
from tools.support.http import Http


class DiscordDriver:
    here = Address(External("discord", private(ANN)), is_group=False)
    names = (
        *(
            (text, Named(External("discord", ANN), False))
            for text in (f"discord:{ANN}", f"<@{ANN}>")
        ),
        *((text, None) for text in (ANN, "discord:7", "discord:ann", f"<@&{CHANNEL}>")),
    )

    @contextlib.asynccontextmanager
    async def running(self, home):
        from bot.platforms.discord.platform import Discord

        self.server, self._unsaid, self._inbox = discord.Discord(), [], None
        self.server.on_ready = self._speak
        async with TestServer(self.server.app) as site, contextlib.aclosing(Http()) as self.http:
            self.url = str(site.make_url("/api/v10"))
            self.platform = Discord(self.http, self.url, discord.TOKEN)
            listen = self.platform.listen

            async def noting_the_inbox(inbox):
                self._inbox = inbox
                await listen(inbox)

            self.platform.listen = noting_the_inbox
            yield
        assert self.server.invalid == []

    def say(self, text, **more):
        """It waits for the bot, since nothing from before the first start counts."""
        self._unsaid.append((text, more))
        if self.server.socket is not None:
            self._speak()

    def _speak(self):
        while self._unsaid:
            text, more = self._unsaid.pop(0)
            self.server.post(ANN, text, **more)

    def unconfirmed(self):
        """Discord takes no confirmation: a message counts as read once the cursor has passed it."""
        cursor = json.loads(self._inbox.position or '{"floor": 0, "ahead": {}}')
        last = cursor["ahead"].get(private(ANN), cursor["floor"])
        said = [m.json for m in self.server.messages if m.json["author"]["id"] == ANN]
        return len(self._unsaid) + sum(int(message["id"]) > last for message in said)

    def shown(self):
        return "".join(message.text for message in self.server.sent)

    def tappable(self):
        return [m for m in self.server.sent if m.alerts or "▮" in m.text]

    def fits(self, part):
        from bot.chat.markdown import written

        return len(written(part.whole).encode("utf-16-le")) <= 4000

    def faults(self):
        for error, refusal in [
            (RetryAfter, Refusal(429, retry_after=45)),
            (ChatGone, Refusal(403, 50007)),
            (ChatGone, Refusal(403, 50278)),
            (ChatGone, Refusal(404, 10003)),
            (Unavailable, Refusal(503)),
            (Unavailable, Refusal(401)),
            (Refused, Refusal(413, 40005)),
            (Refused, Refusal(400, 200000)),
        ]:
            self.server.faults.append((refusal, False))
            yield error
