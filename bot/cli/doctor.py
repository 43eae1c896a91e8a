"""`sayso doctor`: tries each part once, sends nothing, and says what to do about a failure."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bot import settings as configuration
from bot.agent.failures import EXPLANATIONS, FOR_ADMINS
from bot.approval.policy import Policy
from bot.commands.groups import PRIVACY
from bot.model import ModelError, Prompt, User
from bot.platforms.telegram import checks
from bot.runtime import app
from bot.settings import Settings, SettingsError
from storage import Store, StoreError, sqlite, work
from storage.schema import Outdated
from storage.store import is_shared
from tools import OutcomeUnknown, ToolError, tool
from tools.builtin.mail import send
from tools.plugins.toolbox import Toolbox, discover
from tools.support import worker
from tools.support.http import Http
from tools.support.redaction import redact

OK, WARNING, FAILED = "ok", "warning", "FAILED"
PROBE_SECONDS = 130


class Finding(NamedTuple):
    verdict: str
    found: str
    remedy: str = ""


async def examine() -> bool:
    """Prints the table. Returns whether nothing failed."""
    try:
        findings = await _findings(configuration.load())
    except SettingsError as error:
        findings = {"Settings": Finding(FAILED, str(error), "Correct it: see docs/settings.md.")}
    table = Table("Check", "Result", "Found", "Remedy", show_lines=True)
    for column in table.columns:
        column.overflow = "fold"
    for name, (verdict, found, remedy) in findings.items():
        colour = {OK: "green", WARNING: "yellow", FAILED: "red"}[verdict]
        table.add_row(Text(name), Text(verdict, colour), Text(redact(found)), Text(remedy))
    console = Console()
    Console(width=console.width if console.is_terminal else 200).print(table)
    return all(finding.verdict != FAILED for finding in findings.values())


async def _findings(settings: Settings) -> dict[str, Finding]:
    missing = settings.missing(telegram=True)
    async with contextlib.aclosing(Http()) as http:
        toolbox = Toolbox(app.built_in_tools(settings, http), discover(settings.home))
        probes = {"Store": (_store(settings), "Check SAYSO_DATABASE_URL, and the disk.")}
        if "TELEGRAM_BOT_TOKEN" not in missing:
            probes["Token"] = _token(settings, http), "Check TELEGRAM_BOT_TOKEN and the network."
            probes["Privacy mode"] = _privacy(settings, http), "Mend the token first."
            probes["Webhook"] = _webhook(settings, http), "Mend the token first."
        if not set(missing) - {"TELEGRAM_BOT_TOKEN"}:
            probes["Model"] = _model(settings, http), "Check OPENAI_BASE_URL, and the server."
        if settings.smtp_url:
            probes["Mail"] = (
                _mail(settings.smtp_url),
                "Check SAYSO_SMTP_URL. Many providers want an app password.",
            )
        if settings.sql_url:
            probes["Business database"] = _business(settings.sql_url), "Check SAYSO_SQL_URL."
        async with toolbox.running():
            results = await asyncio.gather(*(_tried(*probe) for probe in probes.values()))
            await toolbox.tried(toolbox.plugins.values(), PROBE_SECONDS)
    faults = [f"{name} is not set." for name in missing]
    faults += [
        f"A rule names {name}. Did you mean {meant}?"
        for name, meant in Policy(toolbox, settings.rules).misspelt()
    ]
    findings = {
        "Settings": Finding(
            FAILED, " ".join(faults), "Run sayso in a terminal, or see docs/settings.md."
        )
        if faults
        else Finding(OK, str(settings.home))
    }
    findings |= dict(zip(probes, results, strict=True))
    for name, plugin in toolbox.plugins.items():
        ready = Finding(OK, f"{len(plugin.tools)} tools. {toolbox.health(plugin)}")
        broken = Finding(
            FAILED,
            f"It is {plugin.state}. {plugin.detail}",
            f"Mend it, or: sayso plugins remove {name}",
        )
        findings[f"Plugin {name}"] = ready if plugin.state == "ready" else broken
    return findings


async def _tried(probe: Awaitable[Finding], remedy: str) -> Finding:
    try:
        return await asyncio.wait_for(probe, PROBE_SECONDS)
    except ModelError as error:
        return Finding(
            FAILED,
            str(error)[:400],
            EXPLANATIONS[error.failure] if error.failure in FOR_ADMINS else remedy,
        )
    except (SettingsError, StoreError, ToolError, OutcomeUnknown, TimeoutError) as error:
        return Finding(FAILED, str(error)[:400] or "It did not answer in time.", remedy)


async def _store(settings: Settings) -> Finding:
    if not is_shared(settings.store_url) and not sqlite.path(settings.store_url).exists():
        return Finding(OK, "It will be made at the first start.")
    try:
        async with Store.open(settings.store_url, migrate=False) as store:
            depths = await store.read(work.depths)
    except Outdated as error:
        return Finding(OK, str(error))
    return Finding(OK, "Waiting: " + ", ".join(f"{count} {name}" for name, count in depths.items()))


async def _token(settings: Settings, http: Http) -> Finding:
    return Finding(OK, "@" + (await checks.ask(settings, http, "getMe"))["username"])


async def _privacy(settings: Settings, http: Http) -> Finding:
    if (await checks.ask(settings, http, "getMe")).get("can_read_all_group_messages"):
        return Finding(OK, "Off: mentions in groups arrive.")
    return Finding(
        WARNING, "On: mentions in groups do not arrive.", PRIVACY.partition("To change that, ")[2]
    )


async def _webhook(settings: Settings, http: Http) -> Finding:
    info = await checks.ask(settings, http, "getWebhookInfo")
    if info["url"] and info["url"] != settings.webhook_url:
        remedy = "Stop the program there, or use another token. Starting Sayso takes the bot over."
        return Finding(FAILED, f"A webhook that is not ours is set: {info['url']}", remedy)
    if info["url"] and info.get("pending_update_count") and info.get("last_error_message"):
        return Finding(
            FAILED, info["last_error_message"], "Check that SAYSO_WEBHOOK_URL reaches SAYSO_LISTEN."
        )
    return Finding(OK, info["url"] or "None is set.")


async def _model(settings: Settings, http: Http) -> Finding:
    @tool(read_only=True)
    def get_current_weather(location: str) -> None:
        """Get the weather in a city."""

    asked = Prompt(
        "Use your tools.", [User("What is the weather in Boston?")], [get_current_weather]
    )
    answer = await app.model_client(settings, http).answer(asked, lambda text: None)
    if any(call.name == get_current_weather.name and not call.fault for call in answer.calls):
        return Finding(OK, f"{answer.model} called a tool, over {settings.model_api}.")
    remedy = (
        "Choose a model that can, or turn the server's tool calling on, or try SAYSO_MODEL_API."
    )
    return Finding(FAILED, f"{answer.model} answers, but called no tool.", remedy)


async def _mail(url: str) -> Finding:
    async with send.connected(url):
        return Finding(OK, "Connected and logged in. Nothing was sent.")


async def _business(url: str) -> Finding:
    await worker.run("tools.builtin.sql.business:query", url, 10, "SELECT 1", False, seconds=30)
    return Finding(OK, "It answers a query.")
