"""The one place where the parts are wired together."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from bot.agent import restoring
from bot.agent.asker import Asker
from bot.agent.attachments import Attachments
from bot.agent.budgets import Budgets
from bot.agent.in_flight import InFlight
from bot.agent.loop import Agent
from bot.agent.presence import Presence
from bot.agent.proposals import Proposals
from bot.agent.runner import Runner
from bot.agent.summaries import Summaries
from bot.approval.decisions import Approvals
from bot.approval.policy import Policy
from bot.commands.context import Services
from bot.commands.router import COMMANDS, Router
from bot.model.choice import Models
from bot.model.client import Client
from bot.model.wire import Options
from bot.runtime import clock
from bot.runtime.lanes import Jobs, Lanes
from bot.settings import Settings, SettingsError, is_openai
from storage import Lane, Store, marks
from tools import Tool
from tools.builtin.calculator import calculate
from tools.builtin.chart import make_chart
from tools.builtin.files.tools import query_files, read_file
from tools.builtin.mail.send import mail_tool
from tools.builtin.memory import forget, remember, search_history
from tools.builtin.reminders import schedule_task, set_reminder, set_timezone
from tools.builtin.sql.tools import database_tools
from tools.builtin.table import make_table
from tools.builtin.weather import weather_tool
from tools.builtin.web.page import page_tool
from tools.builtin.web.search import search_tool
from tools.plugins.toolbox import Toolbox, discover
from tools.support.http import Http

STOP_SECONDS = 5  # Seconds that running work gets to finish at a stop,
IN_FLIGHT_SECONDS = 3.5  # and on top of that, an effect or a message that is on its way.


@dataclass(frozen=True)
class App:
    settings: Settings
    http: Http
    store: Store
    policy: Policy
    router: Router
    calls: InFlight = field(default_factory=InFlight)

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
            if await store.read(marks.get, marks.BACKUP) is not None:
                await store.write(restoring.take_up, policy)
            services = Services(
                policy,
                Approvals(policy),
                COMMANDS,
                settings.model_names,
                settings.openai_base_url,
                settings.daily_tokens,
                time.time(),
            )
            router = Router(services, settings.messages_per_minute)
            yield cls(settings, http, store, policy, router)

    @contextlib.asynccontextmanager
    async def working(
        self, platform: str, jobs: Jobs, sends: InFlight | None = None
    ) -> AsyncIterator[Lanes]:
        """Run these jobs, and keep one platform's clock, for as long as the block lasts."""
        lanes = Lanes(jobs)
        self.store.on_wake = lanes.wake
        ticking = asyncio.create_task(
            clock.run(self.store, lanes, platform, self.policy, self.settings.retention_days)
        )
        try:
            yield lanes
        finally:
            ticking.cancel()
            runs_calls = [self.calls] if Lane.CALL in jobs else []
            await lanes.close(STOP_SECONDS, [*runs_calls, sends or InFlight()], IN_FLIGHT_SECONDS)

    def jobs(self, presence: Presence) -> Jobs:
        settings, store, model = self.settings, self.store, models(self.settings, self.http)
        asker = Asker(model, presence, settings.system_prompt, settings.history_tokens)
        budgets = Budgets(settings.daily_tokens, settings.daily_total_tokens)
        summaries = Summaries(store, model, asker, budgets)
        agent = Agent(
            presence.platform,
            store,
            self.policy,
            budgets,
            Attachments(store, presence, model),
            asker,
            Proposals(self.policy, lifetime=settings.request_hours * 3600),
            summaries,
            self.router.obey,
        )
        return {
            Lane.TURNS: agent.advance,
            Lane.INTERRUPT: agent.interrupt,
            Lane.CALL: Runner(store, self.policy, presence, self.calls).run,
            Lane.SUMMARY: summaries.make,
        }


def models(settings: Settings, http: Http) -> Models:
    fallback = settings.fallback_model, settings.fallback_url, settings.fallback_key
    return Models(
        {name: model_client(settings, http, name) for name in settings.model_names},
        model_client(settings, http, *fallback) if settings.fallback_model else None,
        model_client(
            settings,
            http,
            settings.transcribe_model,
            settings.transcribe_url,
            settings.transcribe_key,
        ),
    )


def model_client(
    settings: Settings, http: Http, name: str = "", url: str | None = None, key: str = ""
) -> Client:
    """A server other than the usual one never gets the usual one's key."""
    api = ("responses" if is_openai(url) else "chat") if url else str(settings.model_api)
    options = Options(
        url or settings.openai_base_url,
        name or settings.openai_model,
        settings.temperature,
        settings.max_output_tokens,
        settings.reasoning_effort,
    )
    return Client(http, key if url else key or settings.openai_api_key, api, options)


def built_in_tools(settings: Settings, http: Http) -> list[Tool]:
    """A tool that is not set up is left out."""
    tools = [weather_tool(http, settings.weather_url)]
    if settings.smtp_url and settings.mail_from:
        tools.append(mail_tool(settings.smtp_url, settings.mail_from))
    if settings.sql_url:
        tools += database_tools(settings.sql_url, settings.sql_write)
    tools += [calculate, make_table, make_chart, remember, forget, search_history]
    tools += [set_reminder, schedule_task, set_timezone, read_file, query_files]
    # Last, and described as the fallback: otherwise a small model searches for everything.
    search = search_tool(http, settings.searxng_url, settings.brave_key)
    return [*tools, page_tool(settings.fetch_allow), search]
