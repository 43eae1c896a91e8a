"""Slack under the contract."""

import contextlib
import html

from aiohttp.test_utils import TestServer

from bot.chat.events import Address, External
from bot.chat.platform import ChatGone, Named, Refused, RetryAfter, Unavailable
from bot.platforms.slack.platform import Slack
from tests.doubles import slack
from tools.support.http import Http


class SlackDriver:
    here = Address(External("slack", "DANN"), is_group=False)
    names = (
        ("slack:UANN", Named(External("slack", "UANN"), False)),
        ("Slack:w012ab", Named(External("slack", "W012AB"), False)),
        ("slack:CTEAM", Named(External("slack", "CTEAM"), True)),
        *((text, None) for text in ("7", "UANN", "slack:", "slack:DANN")),
    )

    @contextlib.asynccontextmanager
    async def running(self, home):
        self.server = slack.Slack()
        async with TestServer(self.server.app) as site, contextlib.aclosing(Http()) as self.http:
            self.url = str(site.make_url("/api"))
            self.platform = self.another()
            yield

    def another(self, bot_token=slack.BOT_TOKEN, app_token=slack.APP_TOKEN):
        return Slack(self.http, self.url, bot_token, app_token)

    def say(self, text):
        self.server.say("UANN", html.escape(text, quote=False))

    def unconfirmed(self):
        """Sayso's own messages come back as events too, and are not counted."""
        events = (envelope["payload"]["event"] for envelope in self.server.unacknowledged.values())
        return sum(event.get("user") == "UANN" for event in events)

    def shown(self):
        return self.server.reads("DANN")

    def tappable(self):
        return self.server.alerted + self.server.unfurled

    def fits(self, part):
        return len(part.whole.text) <= 3000

    def faults(self):
        for error, refusal in [
            (RetryAfter, slack.Refusal("ratelimited", 429, **{"Retry-After": "5"})),
            (ChatGone, slack.Refusal("not_in_channel")),
            (ChatGone, slack.Refusal("is_archived")),
            (Unavailable, slack.Refusal("", 502)),
            (Unavailable, slack.Refusal("internal_error")),
            (Unavailable, slack.Refusal("token_revoked")),
            (Refused, slack.Refusal("file_uploads_disabled")),
        ]:
            self.server.fail("files.completeUploadExternal", refusal)
            yield error
