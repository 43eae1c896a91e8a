"""Programs that call Sayso over HTTP, and try again until they are answered."""

import asyncio
import json

import aiohttp

from benchmarks.torture.chats import Talker
from bot.services import keys

HOOK = """
[[hooks]]
name = "shop"
secret = "{secret}"
person = {person}
instruction = "Do what the order says."
"""


async def insist(actor, attempt):
    """Call `attempt` with the number of earlier tries, until Sayso lives to answer it."""
    tries = 0
    while True:
        try:
            return await attempt(tries)
        except aiohttp.ClientConnectorError:
            pass  # Nothing listens.
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
            actor.figures[f"Requests cut off and tried again: {actor.means}"] += 1
        tries += 1
        await asyncio.sleep(0.15)


class Shop(Talker):
    """Posts orders to a hook, some of them twice. Its person decides the cards on Telegram."""

    means, pause = "hook", 1.0  # A hook takes 120 deliveries a minute.
    kinds = ("answer", "mail")
    SECRET = "the-secret-of-the-shop"

    async def prepare(self):
        entry = HOOK.format(secret=self.SECRET, person=self.person.id)
        (self.world.home / "sayso.toml").write_text(entry)
        self.ledger.passwords.add(self.SECRET)
        self.client = self.trial.console.visitor(Authorization=f"Bearer {self.SECRET}")
        self.statuses = {}

    async def set_up(self):
        await self.person.says("/help")

    async def send(self, order):
        def post(tries):
            headers = {"Idempotency-Key": order}
            return self.client.request("POST", "/hooks/shop", data=f"do {order}", headers=headers)

        times = self.random.choice([1, 1, 2])
        self.statuses[order] = [(await insist(self, post)).status for _ in range(times)]

    def check(self, records):
        yield from super().check(records)
        for order, (first, *repeats) in self.statuses.items():
            # The first answer is a 200 if a kill took the 202 with it.
            if first not in (200, 202) or set(repeats) - {200}:
                yield f"{order} was answered with {[first, *repeats]}"


class Script(Talker):
    """Asks through an API key. Its person decides the cards on Telegram."""

    means = "API"
    kinds = ("answer", "mail")

    async def set_up(self):
        await self.person.says("/help")
        key = await self.world.app.store.write(
            lambda db: keys.add(db, self.stored_person(db), "script", None)
        )
        self.ledger.passwords.add(key)
        self.client = self.trial.console.visitor(Authorization=f"Bearer {key}")
        self.answers = {}

    async def send(self, order):
        """A retry is marked by an idempotency key, or in the way of OpenAI's clients."""
        body = {"model": "sayso", "messages": [{"role": "user", "content": f"do {order}"}]}
        has_key = self.random.random() < 0.5

        def post(tries):
            mark = (
                {"Idempotency-Key": order} if has_key else {"x-stainless-retry-count": str(tries)}
            )
            return self.client.request("POST", "/v1/chat/completions", json=body, headers=mark)

        answer = await insist(self, post)
        self.ledger.note_shown(self, answer.html, "an answer of the API")
        self.answers[order] = json.loads(answer.body)
        self.unanswered.discard(order)

    def transcript(self):
        """Words come back over HTTP, and cards go to the chat. This puts them into one order."""
        chat, texts = super().transcript(), []
        for order, answer in self.answers.items():
            texts += [choice["message"]["content"] for choice in answer.get("choices", [])]
            texts += [text for text in chat if f"Subject: {order}\n" in text]
        return texts

    def check(self, records):
        yield from super().check(records)
        for order, answer in self.answers.items():
            if "error" in answer:
                yield f"{order} was answered with {answer}"
