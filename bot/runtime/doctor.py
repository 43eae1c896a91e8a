"""The doctor: tries each part once, sends nothing, and says what to do about a failure."""

import asyncio
import contextlib
import io
import wave
from collections.abc import Awaitable, Iterator, Sequence

from bot import settings as configuration
from bot.agent.failures import EXPLANATIONS, FOR_ADMINS
from bot.approval.policy import Policy
from bot.approval.waiting_list import list_requests
from bot.approval.withdraw_tool import withdraw_request
from bot.chat.platform import Finding, Platform, PlatformError
from bot.model import ModelError, Prompt, User, ollama
from bot.model.client import Client
from bot.runtime import platforms
from bot.runtime.models import models
from bot.services import service_checks
from bot.services.list_tools import LIST_TOOLS
from bot.settings import Settings, SettingsError
from bot.settings.missing import by_remedy, not_set_up
from storage import Store, StoreError, connections, people, work
from storage.connections import Connection
from storage.engine import sqlite
from storage.engine.schema import Outdated
from storage.engine.store import is_shared
from tools import OutcomeUnknown, ToolError, tool
from tools.builtin.catalogue import built_in_tools, login_for, pool_for
from tools.builtin.skills import folders as skill_folders
from tools.connections import oauth
from tools.connections.providers import Service
from tools.connections.stored_logins import StoredLogins
from tools.connections.vault import KEY_FILE, KeyFault, Vault
from tools.plugins.toolbox import Toolbox, discover
from tools.support.http import Http
from tools.support.private_hosts import HostGuard
from tools.workers import worker

PROBE_SECONDS = 130
CONNECTIONS_AT_ONCE = 8  # Servers limit the logins that come from one address.


class Unfit(Exception):
    """A service answers, but cannot do its job. Its arguments are the finding and the remedy."""


async def findings(settings: Settings, running: Toolbox | None = None) -> list[Finding]:
    """Run every check. A running bot passes its own toolbox, so that no plugin starts twice."""
    async with contextlib.aclosing(Http()) as http:
        toolbox = running or Toolbox(
            [
                withdraw_request,
                list_requests,
                *LIST_TOOLS,
                *built_in_tools(settings.for_tools(), http, pool_for(settings.for_tools(), http)),
            ],
            discover(settings.home),
        )
        probes = [_probe("Store", _store(settings), "Check SAYSO_DATABASE_URL, and the disk.")]
        probes += map(_platform, platforms.configured(settings, http))
        if not settings.lacks_model:
            clients = models(settings, http)
            probes.append(_model(settings, clients.by_name[settings.openai_model]))
            probes.append(_voice(settings, clients.transcriber))
        for service, url in service_checks.configured(settings).items():
            login = login_for(service, url, settings.home, http)
            remedy = f"Check {service}, or run sayso connect."
            if service is not Service.GRAPH:
                remedy += " Many providers want an app password."
            probes.append(
                _probe(service_checks.TITLES[service], service_checks.check(login, http), remedy)
            )
        probes.append(_connections(settings, http))
        if settings.sql_url:
            probes.append(
                _probe(
                    "Business database",
                    _business_database(settings.sql_url),
                    "Check SAYSO_SQL_URL.",
                )
            )
        async with contextlib.nullcontext() if running else toolbox.running():
            results = await asyncio.gather(*probes)
            await toolbox.tried(toolbox.plugins.values(), PROBE_SECONDS)
    found = (finding for result in results for finding in result)
    return [
        _settings(settings, toolbox),
        *_unknown_settings(),
        *found,
        *_plugins(toolbox),
        *_skills(settings),
        *_hooks(settings),
        *_not_set_up(settings),
    ]


def _unknown_settings() -> Iterator[Finding]:
    for words in configuration.unknown_variables():
        yield Finding("Unknown setting", "warning", words, "Correct it: see docs/settings.md.")


def _not_set_up(settings: Settings) -> Iterator[Finding]:
    for how, parts in by_remedy(not_set_up(settings)).items():
        yield Finding("Not set up", "warning", ", ".join(parts), f"If you want it, {how}.")


def _settings(settings: Settings, toolbox: Toolbox) -> Finding:
    faults = [f"{name} is not set." for name in settings.missing(needs_platform=True)]
    for name, meant in Policy(toolbox, settings.rules).misspelt():
        faults.append(f"A rule names {name}. Did you mean {meant}?")
    if faults:
        remedy = "Run sayso in a terminal, or see docs/settings.md."
        return Finding("Settings", "FAILED", " ".join(faults), remedy)
    return Finding("Settings", "ok", str(settings.home))


def _plugins(toolbox: Toolbox) -> Iterator[Finding]:
    for name, plugin in toolbox.plugins.items():
        if plugin.state == "ready":
            yield Finding(
                f"Plugin {name}", "ok", f"{len(plugin.tools)} tools. {toolbox.health(plugin)}"
            )
        else:
            remedy = f"Mend it, or: sayso plugins remove {name}"
            yield Finding(
                f"Plugin {name}", "FAILED", f"It is {plugin.state}. {plugin.detail}", remedy
            )


def _skills(settings: Settings) -> Iterator[Finding]:
    found = skill_folders.discover(settings.home)
    if found.skills:
        yield Finding("Skills", "ok", ", ".join(sorted(found.skills)))
    for folder, cause in found.faults.items():
        yield Finding("Skill", "FAILED", f"{folder}: {cause}", "Mend it: see docs/skills.md.")


def _hooks(settings: Settings) -> Iterator[Finding]:
    if not (names := ", ".join(hook.name for hook in settings.hooks)):
        return
    if address := settings.listen or settings.console_address:
        yield Finding("Hooks", "ok", f"{names}, at http://{address}/hooks/<name>")
    else:
        remedy = "Set SAYSO_LISTEN: see docs/hooks.md."
        yield Finding("Hooks", "FAILED", f"Nothing listens for them: {names}.", remedy)


async def _probe(check: str, probe: Awaitable[str], remedy: str) -> Sequence[Finding]:
    """Await one check, and turn its answer or its failure into a finding."""
    try:
        return [Finding(check, "ok", await asyncio.wait_for(probe, PROBE_SECONDS))]
    except Unfit as error:
        found, remedy = error.args
    except ModelError as error:
        found = str(error)
        remedy = EXPLANATIONS[error.failure] if error.failure in FOR_ADMINS else remedy
    except (SettingsError, StoreError, ToolError, OutcomeUnknown, TimeoutError) as error:
        found = str(error) or "It did not answer in time."
    return [Finding(check, "FAILED", found[:400], remedy)]


async def _platform(platform: Platform) -> Sequence[Finding]:
    try:
        return await asyncio.wait_for(platform.check(), PROBE_SECONDS)
    except (PlatformError, TimeoutError) as error:
        found = str(error) or "It did not answer in time."
        return [Finding(platform.title, "FAILED", found, "Check its settings, and the network.")]


async def _store(settings: Settings) -> str:
    if not is_shared(settings.store_url) and not sqlite.path(settings.store_url).exists():
        return "It will be made at the first start."
    try:
        async with Store.open(settings.store_url, migrate=False) as store:
            depths = await store.read(work.depths)
    except Outdated as error:
        return str(error)
    return "Waiting: " + ", ".join(f"{count} {name}" for name, count in depths.items())


async def _connections(settings: Settings, http: Http) -> Sequence[Finding]:
    """Check the key, and try everybody's own connections."""
    url = settings.store_url
    if not is_shared(url) and not sqlite.path(url).exists():
        return []
    vault = Vault(settings.home, settings.secret_key.get_secret_value(), is_shared(url))
    slots = asyncio.Semaphore(CONNECTIONS_AT_ONCE)

    async def in_turn(store: Store, row: Connection) -> list[Finding]:
        async with slots:
            return await _connection(store, vault, http, row, settings.for_tools().host_guard)

    try:
        async with Store.open(url, migrate=False) as store:
            rows = await store.read(connections.everyones)
            results = await asyncio.gather(*(in_turn(store, row) for row in rows))
            await oauth.finish_refreshes()
    except StoreError:
        return []  # The check of the store reports it.
    return [*_key(settings, vault, rows), *(finding for found in results for finding in found)]


def _key(settings: Settings, vault: Vault, rows: list[Connection]) -> Iterator[Finding]:
    check = "Connections' key"
    if faults := [fault for row in rows if (fault := vault.fault_with(row.secret))]:
        remedy = "sayso backup --all has the key. If it is lost: sayso connect --for … --new-key"
        yield Finding(
            check, "FAILED", f"{faults[0]} It stops {len(faults)} of {len(rows)}.", remedy
        )
    elif rows:
        source = "SAYSO_SECRET_KEY" if settings.secret_key else KEY_FILE
        yield Finding(check, "ok", f"{source} fits every connection.")


async def _connection(
    store: Store, vault: Vault, http: Http, row: Connection, guard: HostGuard
) -> list[Finding]:
    """Try each service of one connection. It tells no owner, and leaves `is_refused` alone."""
    owner = await store.read(people.get, row.owner)
    check = f"Connection {row.name} of {owner.label}"
    remedy = f"sayso connect --for {owner.handle} --name {row.name}"
    try:
        logins = StoredLogins(store, vault, http, row, guard)
    except KeyFault as fault:
        return [Finding(check, "FAILED", str(fault), f"Or: {remedy}")]
    probes = (
        _probe(
            f"{check}: {service_checks.TITLES[service]}",
            service_checks.check(logins.login_for(service, logins.settings[service]), http),
            f"Check the server, or run: {remedy}",
        )
        for service in Service
        if service in logins.settings
    )
    return [finding for found in await asyncio.gather(*probes) for finding in found]


async def _model(settings: Settings, client: Client) -> Sequence[Finding]:
    """Check that the model calls tools and, on Ollama, that its context is large enough."""
    found = await _probe(
        "Model", _tool_calling(settings, client), "Check OPENAI_BASE_URL, and the server."
    )
    if not client.context.is_ollama:
        return found
    tokens = client.context.tokens
    said = f"Ollama gives the model {tokens} tokens." if tokens else "Ollama does not tell it."
    if tokens >= ollama.ENOUGH:
        return [*found, Finding("Context", "ok", said)]
    return [*found, Finding("Context", "warning", said, ollama.REMEDY)]


async def _voice(settings: Settings, client: Client) -> Sequence[Finding]:
    """Check transcription. A failure is only a warning, since the rest works without it."""
    silence = io.BytesIO()
    with wave.open(silence, "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(32_000))
    try:
        await asyncio.wait_for(client.transcribe("silence.wav", silence.getvalue()), PROBE_SECONDS)
    except (ModelError, TimeoutError) as error:
        found = f"{settings.transcribe_model}: {str(error) or 'It did not answer in time.'}"
        remedy = "For voice notes, set SAYSO_TRANSCRIBE_MODEL or SAYSO_TRANSCRIBE_URL."
        return [Finding("Voice notes", "warning", found[:400], remedy)]
    return [Finding("Voice notes", "ok", f"{settings.transcribe_model} took a second of silence.")]


async def _tool_calling(settings: Settings, client: Client) -> str:
    @tool(read_only=True)
    def get_current_weather(location: str) -> None:
        """Get the weather in a city."""

    asked = Prompt(
        "Use your tools.", [User("What is the weather in Boston?")], [get_current_weather]
    )
    answer = await client.answer(asked, lambda text: None)
    if any(call.name == get_current_weather.name and not call.fault for call in answer.calls):
        return f"{answer.model} called a tool, over {settings.model_api}."
    raise Unfit(
        f"{answer.model} answers, but called no tool.",
        "Choose a model that can, or turn the server's tool calling on, or try SAYSO_MODEL_API.",
    )


async def _business_database(url: str) -> str:
    from tools.builtin.sql import business

    await worker.run(business.query, url, 10, "SELECT 1", "", seconds=30)
    return "It answers a query."
