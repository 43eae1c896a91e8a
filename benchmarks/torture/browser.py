"""A person in the console, with a browser that runs no script."""

from benchmarks.torture.actor import Asker
from benchmarks.torture.programs import insist

FROM_SAYSO = "//*[@id='chat-log']/article[not(contains(@class, 'is-own'))]"


class Browser(Asker):
    """Writes on the Chat page, and decides on the Waiting page. A form that is cut off by a kill
    is sent again as it was, as after "Resend".
    """

    means, pause = "console", 1.0
    decisions = (*["Approve"] * 4, "Deny")

    async def set_up(self):
        await self.person.says("/help")
        self.client = await self.trial.console.sign_in(self.person)
        self.troubles = []
        await self.look()

    async def _load(self, request):
        page = await insist(self, lambda tries: request())
        self.ledger.note_shown(self, page.html, f"the page {page.url.path}")
        if page.status != 200:
            self.troubles.append(f"{page.url.path} gave {page.status}: {page.text[:200]}")
        return page

    async def look(self):
        self.chat = await self._load(lambda: self.client.get("/chat"))
        for message in self.chat.find(FROM_SAYSO):
            self.hear(message.text_content(), card=message.get("id"))

    async def send(self, order):
        page = self.chat
        self.chat = await self._load(
            lambda: self.client.submit(page, "chat-composer", text=f"do {order}")
        )

    async def decide(self, order):
        page = await self._load(lambda: self.client.get("/waiting"))
        cards = page.find(f"//article[.//dd[normalize-space()='{order}']]/@id")
        if len(cards) != 1:
            self.troubles.append(f"the Waiting page had {len(cards)} cards for {order}")
            return
        self.ledger.decisions[order] = word = self.random.choice(self.decisions)
        form = cards[0].replace("request", word.lower())
        for _ in range(self.random.choice([1, 1, 2])):
            await self._load(lambda: self.client.submit(page, form))
        self.figures["Decisions on the Waiting page"] += 1

    async def look_back(self):
        """Follow "Earlier messages" to the beginning."""
        self.messages, addresses = {}, ["/chat"]
        while addresses:
            page = await self._load(lambda: self.client.get(addresses[0]))  # noqa: B023
            for message in page.find(FROM_SAYSO):
                self.messages[int(message.get("data-number"))] = message.text_content()
            addresses = page.find("//*[@id='chat-earlier']/a/@href")

    def transcript(self):
        return [text for _number, text in sorted(self.messages.items())]

    def check(self, records):
        yield from super().check(records)
        yield from self.troubles
