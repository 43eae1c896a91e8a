"""The ways to Sayso that are no chat platform, with the methods of those in `chats`."""

import asyncio
import contextlib
import secrets

import aiohttp

from benchmarks import chats, common, data
from bot.services import keys, sign_ins
from tests.console.visitors import Client
from tests.doubles.model import mail, say


class Interface(chats.Chat):
    """The admin is also known on Telegram, which runs beside the interface."""

    async def set_up(self, world, rounds):
        self.world, self.telegram, self._stack = (
            world,
            chats.Telegram(),
            contextlib.AsyncExitStack(),
        )
        await self.telegram.set_up(world, 1)

    async def open(self):
        await self.telegram.open()
        self.telegram.turn_to(0)
        await self.telegram.begin_anew()
        session = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))
        self.session = await self._stack.enter_async_context(session)

    async def close(self):
        await self._stack.aclose()

    async def sees(self, words):
        assert words in self.answer, self.answer

    async def _as_admin(self, operation):
        async with data.store_of(self.world) as store:
            return await store.write(
                lambda db: operation(db, data.person_of(db, self.telegram.person.id))
            )


class Api(Interface):
    """Each round has a new conversation."""

    async def open(self):
        await super().open()
        self.key = await self._as_admin(lambda db, admin: keys.add(db, admin, "benchmark", admin))

    async def say(self, text):
        url = f"{self.world.console_url}/v1/chat/completions"
        body = {"model": "sayso", "messages": [{"role": "user", "content": text}]}
        headers = {"Authorization": f"Bearer {self.key}"}
        headers["X-OpenWebUI-Chat-Id"] = secrets.token_hex(8)
        async with self.session.post(url, json=body, headers=headers) as response:
            assert response.status == 200, await response.text()
            self.answer = (await response.json())["choices"][0]["message"]["content"]


class Ask(Interface):
    """`sayso ask`, from the start of its process to the end."""

    async def say(self, text):
        status, self.answer = await self.world.command("ask", text, **common.SAYSO[1])
        assert status == 0, self.answer


class Web(Interface):
    """The console's chat. As a browser does, it fetches the page again when told of a change."""

    async def open(self):
        await super().open()
        url = self.world.console_url
        link = await self._as_admin(lambda db, admin: sign_ins.new_link(db, url, admin, "/chat"))
        self.client = Client(self.session, url)
        await self.client.follow(link)
        self.page = await self.client.get("/chat")

    async def begin_anew(self):
        self.page = await self.client.get("/chat/new")

    async def say(self, text):
        self.page = await self.client.submit(self.page, "chat-composer", text=text)
        assert self.page.status == 200, self.page.problem

    async def sees(self, words):
        await self._until(f"//*[@role='log']//*[@class='prose'][contains(., '{words}')]")

    async def card(self, label):
        button = (await self._until(f"//*[@role='log']//form//button[contains(., '{label}')]"))[-1]
        form = next(button.iterancestors("form")).get("id")

        async def press():
            self.page = await self.client.submit(self.page, form, button=button.get("value"))

        return press

    async def _until(self, xpath):
        async with asyncio.timeout(chats.PATIENCE):
            while not (found := self.page.find(xpath)):
                (version,) = self.page.find("//body/@data-version")
                async with self.session.get(self.page.url, params={"live": version}) as events:
                    await events.content.readuntil(b"event: changed")
                self.page = await self.client.get(self.page.url.path)
        return found


class AgedWeb(Web):
    """The console of a store with so many turns, all in the admin's chat. One request waits."""

    def __init__(self, turns):
        self.turns = turns

    async def open(self):
        await super().open()
        self.world.model.script(mail())
        self.world.model.otherwise = say("It went.")
        await self.say("Please write to kim@example.org.")
        await (await self.card("Approve"))()
        await self.sees("It went.")
        self.world.model.script(mail(subject="Supper"))
        await self.say("Please write to kim@example.org again.")
        await self.card("Approve")
        data.age_store(self.world, self.turns)

    async def begin_anew(self):
        """A page has no conversation."""
