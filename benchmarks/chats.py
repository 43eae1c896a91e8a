"""An admin's chat on each platform. `set_up` comes before the bot starts, and `open` after it."""

import asyncio
import functools

from tests.doubles import discord, slack
from tests.servers import synapse
from tests.world import Person

PATIENCE = 120


async def soon(found):
    """Looks each millisecond, since the wait is what is measured."""
    async with asyncio.timeout(PATIENCE):
        while not (result := found()):
            await asyncio.sleep(0.001)
    return result


class Chat:
    def turn_to(self, number):
        """Where a platform's double has people enough, each round has a new chat."""

    async def begin_anew(self):
        """Where each round has its own chat, the last feature's conversation is ended."""

    async def close(self):
        """This comes before the bot is stopped."""


class Telegram(Chat):
    FIRST = 100

    async def set_up(self, world, rounds):
        self.world = world
        world.env["SAYSO_ADMINS"] = ",".join(str(self.FIRST + n) for n in range(rounds))

    async def open(self):
        await soon(lambda: self.world.telegram.polls)

    def turn_to(self, number):
        self.person = Person(self.world, self.FIRST + number, "Pat")

    async def begin_anew(self):
        before = len(self.person.sees)
        self.person.sends("/new")
        await soon(lambda: len(self.person.sees) > before)

    async def say(self, text, **fields):
        self.person.sends(text, **fields)

    async def sees(self, words):
        await soon(lambda: words in self.person.reads)

    async def card(self, label):
        def found():
            return [m for m in self.person.sees if any(label in one for one in m.buttons)]

        return functools.partial(self.person.presses, (await soon(found))[-1], label)


class Slack(Chat):
    async def set_up(self, world, rounds):
        self.server = slack.Slack()
        world.env |= {
            "TELEGRAM_BOT_TOKEN": "",
            "SLACK_BOT_TOKEN": slack.BOT_TOKEN,
            "SLACK_APP_TOKEN": slack.APP_TOKEN,
            "SLACK_API_URL": await world.serve(self.server.app) + "/api",
            "SAYSO_ADMINS": "slack:UANN",
        }

    async def open(self):
        await soon(lambda: self.server.socket)

    async def say(self, text):
        self._before = len(self.server.sent("DANN"))
        self.server.say("UANN", text)

    def _since(self):
        return self.server.sent("DANN")[self._before :]

    async def sees(self, words):
        await soon(lambda: any(words in slack.shown(message) for message in self._since()))

    async def card(self, label):
        card = await soon(lambda: next(filter(slack.buttons, self._since()), None))
        return functools.partial(self.server.press, "UANN", card, label)


class Discord(Chat):
    async def set_up(self, world, rounds):
        self.server = discord.Discord()
        world.env |= {
            "TELEGRAM_BOT_TOKEN": "",
            "DISCORD_BOT_TOKEN": discord.TOKEN,
            "DISCORD_API_URL": await world.serve(self.server.app) + "/api/v10",
            "SAYSO_ADMINS": f"discord:{discord.ANN}",
        }

    async def open(self):
        await soon(lambda: self.server.sessions)

    async def say(self, text):
        self._before = len(self.server.sent)
        self.server.post(discord.ANN, text)

    def _since(self):
        return self.server.sent[self._before :]

    async def sees(self, words):
        await soon(lambda: any(words in message.json["content"] for message in self._since()))

    async def card(self, label):
        card = await soon(lambda: next((m for m in self._since() if m.buttons), None))
        return functools.partial(self.server.press, discord.ANN, card, label)


class Matrix(Chat):
    """On a real Synapse, in a room without encryption."""

    async def set_up(self, world, rounds):
        self.bot, self.ann, self._position = synapse.Account("sayso"), synapse.Account("ann"), {}
        world.env |= {
            "TELEGRAM_BOT_TOKEN": "",
            "MATRIX_HOMESERVER": synapse.url(),
            "MATRIX_USER": self.bot.id,
            "MATRIX_PASSWORD": synapse.PASSWORD,
            "SAYSO_ADMINS": f"matrix:{self.ann.id}",
        }

    async def open(self):
        self.room = self.ann.make_room(self.bot, is_direct=True)
        await self._event(lambda content: content.get("membership") == "join")

    async def say(self, text):
        await asyncio.to_thread(self.ann.say, self.room, text)

    async def sees(self, words):
        return await self._event(lambda content: words in content.get("body", ""))

    async def card(self, label):
        return functools.partial(self.ann.react, self.room, await self.sees("react with"), "✅")

    async def _event(self, fits):
        """The id of the bot's next event whose content fits."""
        async with asyncio.timeout(PATIENCE):
            while True:
                query = self._position | {"timeout": 5000}
                news = await asyncio.to_thread(self.ann.call, "GET", "sync", **query)
                self._position = {"since": news["next_batch"]}
                for room in news.get("rooms", {}).get("join", {}).values():
                    for event in room["timeline"]["events"]:
                        if event["sender"] == self.bot.id and fits(event["content"]):
                            return event["event_id"]
