"""The real bot, on real SQLite, among servers on loopback; and the people who talk to it."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import time
from types import SimpleNamespace
from unittest import mock

from aiohttp import web
from aiosmtpd.smtp import SMTP

from bot import settings
from bot.runtime import app, platforms, service
from storage import audit, tables, work
from storage.engine import store
from tests import databases
from tests.doubles.model import Model
from tests.doubles.services import Mailbox, Web
from tests.doubles.telegram import TOKEN, Telegram, chat_json

KEY = "sk-test-0123456789abcdefghij"
ADMIN, SECOND_ADMIN, MEMBER, SECOND_MEMBER, OUTSIDER = 1, 2, 11, 12, 99
GROUP = -1001
PATIENCE = 60


async def until(found, patience=PATIENCE, pause=0.005):
    deadline = time.monotonic() + patience
    while not (result := found()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(pause)
    return result


class World:
    def __init__(self, home, template=b""):
        self.home = home
        self._template = template  # A new SQLite store, which `start` copies if there is none.
        self.telegram, self.model, self.mailbox, self.web = Telegram(), Model(), Mailbox(), Web()
        self.tools = []  # Offered beside the built-in ones.
        self.platforms = []  # Run beside Telegram.
        self.later = 0  # Seconds by which the bot's clock is ahead.
        self.app = self.task = None
        self.processes = []
        self.logs = []  # What the ended processes printed and nobody read.
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        self.web_url = await self.serve(self.web.app)
        smtp = await self.listen(lambda: SMTP(self.mailbox, hostname="test", enable_SMTPUTF8=True))
        self.env = {
            "SAYSO_HOME": str(self.home),
            "TELEGRAM_BOT_TOKEN": TOKEN,
            "TELEGRAM_API_URL": await self.serve(self.telegram.app),
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": await self.serve(self.model.app) + "/v1",
            "OPENAI_MODEL": "scripted",
            "SAYSO_ADMINS": f"{ADMIN},{SECOND_ADMIN}",
            "SAYSO_MEMBERS": f"{MEMBER},{SECOND_MEMBER}",
            "SAYSO_GROUPS": str(GROUP),
            "SAYSO_SMTP_URL": f"smtp://127.0.0.1:{smtp}",
            "SAYSO_MAIL_FROM": "sayso@example.com",
            "SAYSO_WEATHER_URL": self.web_url,
            "SAYSO_SEARXNG_URL": self.web_url,
            "SAYSO_SEND_LIMITS": "false",
            "SAYSO_CONSOLE": "off",
        }
        return self

    async def __aexit__(self, *failure):
        try:
            await self.kill()
        finally:
            await self._stack.aclose()

    async def serve(self, application):
        runner = web.AppRunner(application, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, backlog=2048).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    async def listen(self, protocol, **options):
        server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, **options)
        self._stack.callback(server.close)
        return server.sockets[0].getsockname()[1]

    async def start(self, **env):
        """Start in this process, or start again as after a crash. Settings carry over."""
        await self.kill()
        self.env |= env
        os.environ.update(self.env)
        configured = settings.load()
        self._copy_template(configured)
        self.task = asyncio.create_task(self._run(configured))
        await until(lambda: self.task.done() or self.app)
        if self.task.done():
            self.task, task = None, self.task
            task.result()

    def _copy_template(self, configured):
        file = configured.home / "sayso.db"
        if self._template and configured.store_url == f"sqlite:///{file}" and not file.exists():
            file.touch(mode=0o600)
            file.write_bytes(self._template)

    def _platforms(self, configured, http):
        return [*platforms.configured(configured, http), *self.platforms]

    async def _run(self, configured):
        built_in = app.built_in_tools
        with (
            mock.patch.object(app, "built_in_tools", lambda *a: [*built_in(*a), *self.tools]),
            mock.patch.object(
                store, "time", SimpleNamespace(time=lambda: time.time() + self.later)
            ),
            mock.patch.object(app, "STOP_SECONDS", 0),
            mock.patch.object(app, "IN_FLIGHT_SECONDS", 0),
        ):
            async with app.App.open(configured, self._platforms) as opened:
                self.app = opened
                await service.serve(opened)

    async def spawn(self, *arguments, stdin=asyncio.subprocess.DEVNULL, **env):
        """Start `sayso` as a process of its own."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", *arguments),
            env={name: value for name, value in (os.environ | self.env | env).items() if value},
            stdin=stdin,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        self.processes.append(process)
        return process

    async def command(self, *arguments, typed="", **env):
        process = await self.spawn(*arguments, stdin=asyncio.subprocess.PIPE, **env)
        output, _ = await asyncio.wait_for(process.communicate(typed.encode()), 90)
        return process.returncode, output.decode()

    async def kill(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            if unread := await process.stdout.read():
                self.logs.append(
                    f"Process {process.pid}:\n{unread[-4000:].decode(errors='replace')}"
                )
            await process.wait()
        task, self.task, self.app = self.task, None, None
        if task:
            task.cancel()
            await until(task.done, PATIENCE)
            with contextlib.suppress(asyncio.CancelledError):
                await task
        await until(lambda: not self.telegram.polls)

    async def settled(self):
        """Until every update is taken in and the rows call for no more work."""
        deadline, pause = time.monotonic() + PATIENCE, 0.005
        while True:
            await until(
                lambda: self.task.done() or (self.telegram.polls and not self.telegram.unconfirmed)
            )
            assert not self.task.done(), self.task.result()
            if not (left := await self.app.store.read(work.unfinished)):
                return
            assert time.monotonic() < deadline, f"still at work: {left}"
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, 0.05)  # Asking costs processor time, which long work needs.

    async def with_rules(self, *rules, **env):
        """Each rule is its lines of TOML, separated by semicolons."""
        text = "".join("[[rules]]\n" + rule.replace("; ", "\n") + "\n" for rule in rules)
        (self.home / "sayso.toml").write_text(text)
        await self.start(**env)

    async def with_plugins(self, file="mcp.json", key="mcpServers", /, **entries):
        (self.home / file).write_text(json.dumps({key: entries}))
        await self.start()
        await self.app.policy.toolbox.tried(self.app.policy.toolbox.plugins.values(), PATIENCE)

    async def audited(self):
        return await self.app.store.read(audit.after)

    def stored(self):
        if url := self.env.get("SAYSO_DATABASE_URL"):
            return str(
                [databases.run(url, f'select * from "{table}"') for table in tables.metadata.tables]
            ).encode()
        return b"".join(file.read_bytes() for file in self.home.glob("sayso.db*"))


class Person:
    def __init__(self, world, id, name, chat=None, topic=0, language="en"):
        self.world, self.id, self.name = world, id, name
        self.chat, self.topic, self.language = chat or id, topic, language

    def at(self, chat, topic=0):
        return Person(self.world, self.id, self.name, chat, topic, self.language)

    @property
    def user(self):
        return {
            "id": self.id,
            "is_bot": False,
            "first_name": self.name,
            "language_code": self.language,
        }

    @property
    def sees(self):
        return self.world.telegram.to(self.chat)

    @property
    def reads(self):
        return "\n".join(message.text for message in self.sees)

    @property
    def cards(self):
        return [m for m in self.sees if any("Approve" in label for label in m.buttons)]

    def message(self, text=None, **fields):
        message = {"message_id": next(self.world.telegram.ids), "date": int(time.time())}
        message |= {"chat": chat_json(self.chat), "from": self.user}
        if self.topic:
            message |= {"message_thread_id": self.topic, "is_topic_message": True}
        return message | ({} if text is None else {"text": text}) | fields

    def sends(self, text=None, **fields):
        return self.world.telegram.push(message=self.message(text, **fields))

    async def says(self, text=None, **fields):
        """The last message that came of it in this chat, if any did."""
        before = len(self.sees)
        self.sends(text, **fields)
        await self.world.settled()
        return self.sees[-1] if len(self.sees) > before else None

    async def asks(self, text, **fields):
        return await self.says(f"@sayso_bot {text}", **fields)

    async def uploads(self, name, content, **fields):
        return await self.says(document=self.file(content, file_name=name), **fields)

    def file(self, content, **fields):
        files = self.world.telegram.files
        files[handle := f"file{len(files)}"] = (
            content.encode() if isinstance(content, str) else content
        )
        return {"file_id": handle, "file_size": len(files[handle])} | fields

    async def gets(self, reply, saying="Go"):
        """The result that the model is shown when it makes this call."""
        self.world.model.script(reply)
        await self.says(saying if self.chat > 0 else f"@sayso_bot {saying}")
        return self.world.model.last.results[-1]

    async def replies(self, message, text):
        return await self.says(text, reply_to_message=message.as_json())

    def presses(self, card, word=None, data=None):
        press = {"id": str(next(self.world.telegram.ids)), "from": self.user}
        press |= {"message": card.as_json(), "data": data or card.button(word)}
        self.world.telegram.push(callback_query=press)
        return press["id"]

    async def taps(self, card, word=None, data=None):
        """What the press showed to this person alone."""
        press = self.presses(card, word, data)
        await self.world.settled()
        await until(lambda: press in self.world.telegram.toasts)
        return self.world.telegram.toasts[press]
