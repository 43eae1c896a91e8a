"""The web chat's driver, on a real board in a real store."""

import asyncio
import contextlib
import json
import sqlite3
from html.parser import HTMLParser

from bot.chat.events import Address, External, Sender
from bot.chat.markup import Mark, Styled
from bot.chat.platform import ChatGone, Named
from bot.platforms.web import Web, send
from bot.services.web_board import StoredBoard
from storage import Store, made_accounts, people


class Page(HTMLParser):
    """The text and the elements of a piece of HTML."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.open = "", [], []
        self.feed(html.replace("<pre>\n", "<pre>"))
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data


class WebDriver:
    here = Address(External("web", "7"), is_group=False)
    names = (("web:owner", Named(made_accounts.OWNER, False)), ("web:7", None), ("7", None))

    @contextlib.asynccontextmanager
    async def running(self, home):
        self._file, self._writing = home / "web.db", []
        async with Store.open(f"sqlite:///{self._file}") as store:
            person = await store.write(people.meet, External("telegram", "7", is_bare=True))
            await store.write(made_accounts.chat_of, person, "web")
            self.platform = Web(StoredBoard(store))
            yield
            for task in self._writing:
                task.cancel()

    def say(self, text):
        sender, key = Sender(self.here.chat, "Ann"), str(len(self._writing))
        self._writing.append(
            asyncio.create_task(self.platform.receiver.write(sender, "", key, text))
        )

    def unconfirmed(self):
        return sum(not task.done() or task.cancelled() for task in self._writing)

    def _run(self, statement):
        with contextlib.closing(sqlite3.connect(self._file, isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def _page(self):
        rows = self._run("SELECT body FROM web_messages WHERE NOT is_own ORDER BY id")
        pieces = (json.loads(body)[name] for (body,) in rows for name in ("body", "footer"))
        styled = (Styled(text, [Mark(*mark) for mark in marks]) for text, marks in pieces)
        return Page("".join(map(send.html, styled)))

    def shown(self):
        return self._page().text

    def tappable(self):
        return [tag for tag, _attributes in self._page().tags if tag == "a"]

    def fits(self, part):
        return True

    def faults(self):
        self._run("DELETE FROM chats")
        yield ChatGone
