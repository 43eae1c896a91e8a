"""The one place where the parts are wired together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from bot import clock
from bot.agent.approvals import Approvals
from bot.agent.attachments import Attachments
from bot.agent.loop import Agent
from bot.agent.policy import Policy
from bot.agent.presence import Presence
from bot.agent.proposals import Proposals
from bot.agent.runner import Runner
from bot.commands.reception import Reception
from bot.lanes import Lanes
from bot.model.client import Client
from bot.model.wire import Options
from bot.settings import Settings, SettingsError
from storage import Lane, Store
from tools import Tool
from tools.calculator import calculate
from tools.chart import make_chart
from tools.files.tools import query_files, read_file
from tools.mail import mail_tool
from tools.net import Http
from tools.plugins.toolbox import Toolbox, discover
from tools.sql.tools import database_tools
from tools.table import make_table
from tools.weather import weather_tool
from tools.web.page import page_tool
from tools.web.search import search_tool

PATIENCE = 5  # Seconds that running work gets to finish at a stop.


@dataclass(frozen=True)
class App:
    settings: Settings
    http: Http
    store: Store
    policy: Policy
    reception: Reception

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["App"]:
        async with contextlib.AsyncExitStack() as stack:
            http = await stack.enter_async_context(contextlib.aclosing(Http()))
            store = await stack.enter_async_context(Store.open(settings.store_url))
            toolbox = Toolbox(built_in_tools(settings, http), discover(settings.home))
            await stack.enter_async_context(toolbox.running())
            policy = Policy(toolbox, settings.rules)
            for name, meant in policy.misspelt():
                raise SettingsError(f"sayso.toml has a rule for {name}. Did you mean {meant}?")
            reception = Reception(policy, Approvals(policy), settings.messages_per_minute)
            yield cls(settings, http, store, policy, reception)

    @contextlib.asynccontextmanager
    async def working(
        self, presence: Presence, deliver: Callable[[int], Awaitable[None]]
    ) -> AsyncIterator[Lanes]:
        """Advance one platform's conversations, for as long as the block lasts."""
        settings, store = self.settings, self.store
        agent = Agent(
            store,
            model_client(settings, self.http),
            self.policy,
            Proposals(self.policy, lifetime=settings.request_hours * 3600),
            presence,
            Attachments(store, presence),
            self.reception.obey,
            settings.system_prompt,
            settings.history_tokens,
        )
        runner = Runner(store, self.policy, presence)
        lanes = Lanes({Lane.TURNS: agent.advance, Lane.CALL: runner.run, Lane.OUTBOX: deliver})
        store.on_wake = lanes.wake
        ticking = asyncio.create_task(clock.run(store, lanes, presence.platform))
        try:
            yield lanes
        finally:
            ticking.cancel()
            await lanes.close(PATIENCE)


def model_client(settings: Settings, http: Http) -> Client:
    options = Options(
        settings.openai_base_url,
        settings.openai_model,
        settings.temperature,
        settings.max_output_tokens,
        settings.reasoning_effort,
    )
    return Client(http, settings.openai_api_key, str(settings.model_api), options)


def built_in_tools(settings: Settings, http: Http) -> list[Tool]:
    """A tool that is not set up is left out."""
    tools = [weather_tool(http, settings.weather_url)]
    if settings.smtp_url and settings.mail_from:
        tools.append(mail_tool(settings.smtp_url, settings.mail_from))
    tools += [
        search_tool(http, settings.searxng_url, settings.brave_key),
        page_tool(settings.fetch_allow),
    ]
    if settings.sql_url:
        tools += database_tools(settings.sql_url, settings.sql_write)
    return [*tools, calculate, make_table, make_chart, read_file, query_files]
