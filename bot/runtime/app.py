"""The one place where the parts are wired together."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from bot.agent import instructions
from bot.agent.ask import Asker
from bot.agent.attachments import Attachments
from bot.agent.budgets import Budgets
from bot.agent.calls import CallChecker
from bot.agent.in_flight import InFlight
from bot.agent.loop import Agent
from bot.agent.presence import Presence
from bot.agent.runner import Runner
from bot.agent.summaries import Summaries
from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.approval.waiting_list import list_requests
from bot.approval.withdraw_tool import withdraw_request
from bot.chat import signs
from bot.chat.events import Attachment
from bot.chat.platform import Platform
from bot.commands.catalogue import COMMANDS
from bot.commands.context import RunningBot
from bot.commands.router import Router
from bot.model import Model
from bot.runtime import clock, logins
from bot.runtime.channels import Channel, download
from bot.runtime.lanes import Jobs, Lanes
from bot.runtime.models import models
from bot.runtime.platforms import identify
from bot.runtime.reload import Reloader, check_names
from bot.runtime.restarts import Restarts
from bot.runtime.setup.live import LiveSetup
from bot.runtime.setup.no_model import NoModel
from bot.services import codes, connecting, invites, restore, script_questions
from bot.services.connector import Connector
from bot.services.list_tools import LIST_TOOLS
from bot.services.skills import Skills
from bot.settings import Settings
from bot.settings.missing import CONNECT, by_remedy, not_set_up
from storage import Lane, Store, flags
from storage.flags import Flag
from storage.keys import FOR_SCRIPTS
from tools import Tool
from tools.builtin.catalogue import built_in_tools, pool_for
from tools.builtin.weather import OpenMeteo
from tools.connections.pool import Pool
from tools.plugins.toolbox import Toolbox, discover
from tools.support import revocations
from tools.support.http import Http

STOP_SECONDS = 5  # At a stop, running jobs get this long to finish.
IN_FLIGHT_SECONDS = 3.5  # A tool's call or a send that has begun gets this much longer.

MakePlatforms = Callable[[Settings, Http], Sequence[Platform]]


@dataclass(frozen=True)
class App:
    """The long-lived objects that the whole process shares."""

    settings: Settings
    http: Http
    store: Store
    policy: Policy
    router: Router
    platforms: dict[str, Platform]
    channels: dict[str, Channel]
    reloader: Reloader
    pool: Pool
    calls: InFlight = field(default_factory=InFlight)
    restarts: Restarts = field(default_factory=Restarts)

    @property
    def budgets(self) -> Budgets:
        return Budgets(self.settings.daily_tokens, self.settings.daily_total_tokens)

    @cached_property
    def setup(self) -> LiveSetup:
        """What the console changes the settings with."""
        return LiveSetup(self)

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, settings: Settings, make_platforms: MakePlatforms) -> AsyncIterator["App"]:
        """Open the store, start the plugins and build the rest. All is closed after the block."""
        async with contextlib.AsyncExitStack() as stack:
            http = await stack.enter_async_context(contextlib.aclosing(Http()))
            platforms = {platform.name: platform for platform in make_platforms(settings, http)}
            store = await stack.enter_async_context(Store.open(settings.store_url))
            last_reload = await store.read(flags.get, Flag.RELOADED)
            store.platforms = list(platforms)
            signs.use({name: one.limits.command_sign for name, one in platforms.items()}, COMMANDS)
            stack.enter_context(revocations.heard_by(partial(logins.tell_admins, store)))
            pool = pool_for(settings.for_tools(), http)
            await stack.enter_async_context(pool.running(store, connecting.tell_refused))
            await logins.check_key(store, pool.vault)
            built_in: list[Tool] = [
                withdraw_request,
                list_requests,
                *LIST_TOOLS,
                *built_in_tools(settings.for_tools(), http, pool),
            ]
            toolbox = Toolbox(built_in, discover(settings.home))
            await stack.enter_async_context(toolbox.running())
            skills = Skills(settings.home, toolbox)
            await skills.load()
            policy = Policy(toolbox, settings.rules, settings.request_hours * 3600)
            policy.hooks = {hook.name: hook for hook in settings.hooks}
            check_names(policy)
            reloader = Reloader(settings.home, store, policy, last_reload, [skills.load])
            stack.callback(asyncio.create_task(reloader.follow()).cancel)
            if await store.read(flags.get, Flag.BACKUP) is not None:
                await store.write(restore.take_up, policy)
            await store.write(invites.bar_listed)
            running = RunningBot(
                policy,
                COMMANDS,
                platforms,
                partial(identify, platforms),
                settings.model_names,
                settings.openai_base_url,
                settings.daily_tokens,
                time.time(),
                store,
                OpenMeteo(http, settings.weather_url, settings.weather_key.get_secret_value()),
                not_set_up(settings),
                settings.listed_roles,
                reloader.reload,
                settings.home,
                skills,
                stack.enter_context(contextlib.closing(Connector(settings, store, pool))),
            )
            channels: dict[str, Channel] = {}
            for name, platform in platforms.items():
                channels[name] = Channel(platform, settings.send_limits, channels)
                channels[name].may_stop_sayso = not settings.wants_console
            router = Router(running, settings.messages_per_minute)
            yield cls(settings, http, store, policy, router, platforms, channels, reloader, pool)

    def add(self, platform: Platform) -> Channel:
        """Serve one more platform, which could not be made before the store was open."""
        self.platforms[platform.name] = platform
        self.channels[platform.name] = Channel(platform, self.settings.send_limits, self.channels)
        self.store.platforms = [*self.store.platforms, platform.name]
        return self.channels[platform.name]

    @contextlib.asynccontextmanager
    async def working(self, jobs: Jobs, sends: InFlight) -> AsyncIterator[Lanes]:
        """Run these jobs and the clock for as long as the `with` block lasts."""
        lanes = Lanes(jobs)
        self.store.on_wake = lanes.wake
        days, home = self.settings.retention_days, self.settings.home
        ticking = asyncio.create_task(clock.run(self.store, lanes, self.policy, days, home))
        try:
            yield lanes
        finally:
            ticking.cancel()
            in_flight = [sends, self.calls] if Lane.CALL in jobs else [sends]
            await lanes.close(STOP_SECONDS, in_flight, IN_FLIGHT_SECONDS)

    async def download(self, platform: str, attachment: Attachment) -> bytes:
        """Fetch a file that somebody sent."""
        if platform in FOR_SCRIPTS:
            content = await script_questions.read_upload(self.store, attachment)
        else:
            content = await download(self.channels, platform, attachment)
        return await self.store.read(codes.hide_in_paste, content)

    def model(self) -> Model:
        """Build the model's clients, or their stand-in if no model has been chosen yet."""
        return NoModel() if self.settings.lacks_model else models(self.settings, self.http)

    def jobs(self, presence: Presence) -> Jobs:
        """Build the jobs that any process may run: turns, tools' calls and summaries."""
        settings, store, model = self.settings, self.store, self.model()
        remedies = by_remedy(not_set_up(settings))

        def persona(seat: Seat) -> str:
            """Somebody with a connection of their own is not told that mail is missing."""
            theirs = {
                how: what
                for how, what in remedies.items()
                if how != CONNECT or not seat.connections
            }
            return instructions.with_missing(settings.system_prompt, theirs)

        asker = Asker(store, self.policy, model, presence, persona, settings.history_tokens)
        summaries = Summaries(store, model, asker, self.budgets)
        agent = Agent(
            store,
            self.policy,
            self.budgets,
            Attachments(store, presence, self.download, model),
            asker,
            CallChecker(store, self.policy, asker),
            summaries,
            self.router.look_up,
            self.router.obey,
            settings.system_prompt,
        )
        return {
            Lane.TURNS: agent.advance,
            Lane.INTERRUPT: agent.interrupt,
            Lane.CALL: Runner(store, self.policy, presence, self.calls).run,
            Lane.SUMMARY: summaries.make,
        }
