"""Matrix under the contract, on a real Synapse."""

import contextlib
import json

from aiohttp.test_utils import TestServer

from bot.chat.events import Address, External
from bot.chat.platform import ChatGone, Named, Refused, RetryAfter, Unavailable
from bot.platforms.matrix import send
from bot.platforms.matrix.platform import Matrix
from tests.servers.synapse import PASSWORD, Account, Relay
from tools.support.http import Http


class MatrixDriver:
    names = (
        ("matrix:@ann:example.org", Named(External("matrix", "@ann:example.org"), False)),
        ("@ann:example.org:8448", Named(External("matrix", "@ann:example.org:8448"), False)),
        ("matrix:!old:example.org", Named(External("matrix", "!old:example.org"), True)),
        ("matrix:!Opaque-id_12", Named(External("matrix", "!Opaque-id_12"), True)),
        *((text, None) for text in ("7", "@ann", "matrix:", "matrix:#alias:example.org")),
    )

    @contextlib.asynccontextmanager
    async def running(self, home):
        self.relay, self.bot, self.ann, self._said = Relay(), Account("sayso"), Account("ann"), []
        self.room = self.ann.make_room(self.bot, is_direct=True)
        self.bot.join(self.room)
        self.here = Address(External("matrix", f"{self.ann.id}/{self.room}"), is_group=False)
        async with TestServer(self.relay.app) as site, contextlib.aclosing(Http()) as self.http:
            self.url = str(site.make_url(""))
            self.platform = Matrix(self.http, self.url, self.bot.id, PASSWORD, home)
            yield

    def say(self, text, **more):
        self._said.append(self.ann.say(self.room, text, **more))
        return self._said[-1]

    def unconfirmed(self):
        """What a sync with the latest token would still bring."""
        later = self.ann.events(self.room, **{"from": self.relay.since} if self.relay.since else {})
        return sum(event["event_id"] in self._said for event in later)

    def messages(self):
        return list(self.ann.read(self.room, self.bot).values())

    def shown(self):
        return "".join(content["body"] for content in self.messages())

    def tappable(self):
        """No text can be tapped here, but without an empty `m.mentions` it could alert people."""
        return [content for content in self.messages() if content.get("m.mentions") != {}]

    def fits(self, part):
        """Even once it is encrypted."""
        return len(json.dumps(send.text_content(part.whole))) * 4 / 3 < 60_000

    def faults(self):
        for error, status, body in [
            (ChatGone, 403, {"errcode": "M_FORBIDDEN"}),
            (Unavailable, 502, {}),
            (Unavailable, 404, {}),
            (Refused, 413, {"errcode": "M_TOO_LARGE"}),
            (RetryAfter, 429, {"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 5000}),
        ]:
            self.relay.refusal = status, body
            yield error
