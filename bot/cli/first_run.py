"""The first run in a terminal. It offers the browser, or asks for the missing settings itself."""

import asyncio
import contextlib
import importlib
import os
import socket
import subprocess
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from rich.prompt import Confirm
from rich.prompt import Prompt as Ask

from bot import settings as configuration
from bot.cli.questions import ask, console
from bot.model import ollama
from bot.runtime import extras
from bot.runtime.setup import trials
from bot.settings import A_PLATFORM, Settings, SettingsError, changes, questions
from bot.settings.changes import Changes
from bot.settings.questions import ADDRESS, KEY, MODEL, ZONE, Question
from tools.support.redaction import redact

T = TypeVar("T")

CONSOLE = "SAYSO_CONSOLE"


def interview(settings: Settings, missing: list[str]) -> Settings:
    """Ask for the `missing` settings until they work, save them, and return the new settings.

    If the browser is chosen, only the console's address is saved, and the console asks the rest.
    """
    if words := changes.why_read_only(settings.home):
        raise SettingsError(f"Not set: {', '.join(missing)}. {words}")
    console.print("Welcome to Sayso.", style="bold")
    if A_PLATFORM in missing:
        answers = _until_it_works(_ask_platform, settings)
        settings = _save(settings.home, answers)
        if CONSOLE in answers:
            return settings
    if set(missing) - {A_PLATFORM}:
        settings = _save(settings.home, _until_it_works(_ask_model, settings))
    if not settings.timezone:
        settings = _save(settings.home, _until_it_works(_ask_zone, settings))
    console.print(f"Saved in {settings.home / '.env'}\n")
    if not (settings.smtp_url or settings.imap_url or settings.graph_url):
        _offer_connection()
    return configuration.load()


def _until_it_works(question: Callable[[Settings], Changes], settings: Settings) -> Changes:
    while True:
        try:
            return question(settings)
        except SettingsError as error:
            console.print(f"That did not work. {redact(str(error))}", style="red")


def _save(home: Path, answers: Changes) -> Settings:
    """Save the answers, and return the settings with them. For this run, they always hold."""
    for words in changes.obstacles(home, answers):
        console.print(words, style="yellow")
    changes.save(home, answers)
    for name in changes.held_by_environment(home, list(answers)):
        os.environ[name] = answers[name]
    return changes.load_afresh(home)


def _ask_zone(settings: Settings) -> Changes:
    """Ask for the time zone of everybody who sets none. An empty answer leaves it open."""
    typed = Ask.ask(f"\n{ZONE.label}, such as Europe/Berlin or Tokyo (Enter to skip)").strip()
    return {ZONE.variable: questions.zone_named(typed)} if typed else {}


def _offer_connection() -> None:
    if Confirm.ask("Connect a mailbox, with its calendar and contacts?", default=False):
        from bot.cli.connect import connect

        try:
            return connect(configuration.load())
        except SettingsError as error:
            console.print(redact(str(error)), style="red")
    return console.print("You can do that at any time: sayso connect\n")


def _ask_platform(settings: Settings) -> Changes:
    """Ask for a platform's login. If the browser is chosen, return the console's address."""
    platforms = questions.platforms()
    numbered = {str(number): one for number, one in enumerate(platforms.values(), 1)}
    usual = numbered["1"]  # The first platform's token can be pasted without choosing it.
    question = f"Bot token from {usual.title}, or a platform's number (hidden)"
    if has_console := bool(settings.console_address):
        console.print("\nPress Enter to set Sayso up in your browser.", style="bold")
        console.print("You can chat there at once, and add a chat app later.")
        console.print("\nOr stay here, and begin with a chat app:")
        question = f"Enter for the browser. Or: {question}"
    else:
        console.print("\nWhich platform? You can add the others later.")
    for number, one in numbered.items():
        console.print(f"  {number}  {one.title}")
    console.print(f"For {usual.title}: {usual.instructions}\n")
    typed = (Ask.ask if has_console else ask)(question, password=True).strip()
    if not typed:
        return {CONSOLE: _free_address(settings.console_address)}
    answers = {usual.questions[0].variable: typed}
    if chosen := numbered.get(typed) or platforms.get(typed.lower()):
        _install_extra(chosen.name)
        console.print(f"\n{chosen.instructions}")
        if chosen.manifest:
            console.print(f"The manifest is {chosen.manifest}")
        answers = {one.variable: _answer_to(one) for one in chosen.questions}
    login, *rest = _try(trials.log_in(settings.home, (chosen or usual).name, answers))
    console.print(f"✓ {login.check}: {login.found}", style="green")
    for finding in rest:
        if finding.verdict == "FAILED":
            console.print(f"{finding.found} {finding.remedy}", style="yellow")
    console.print("Once Sayso runs, it prints a one-time link or code that makes you its admin.")
    return answers


def _free_address(usual: str) -> str:
    """Choose the console's address: the usual one or, if that is taken, a port soon after it."""
    host, usual_port = usual.partition(":")[0], int(usual.partition(":")[2])
    for port in range(usual_port, min(usual_port + 100, 65536)):
        with contextlib.suppress(OSError), socket.create_server((host, port)):
            if port != usual_port:
                console.print(f"Port {usual_port} is taken, so the console will use {port}.")
            return f"{host}:{port}"
    raise SettingsError(f"No port from {usual_port} on is free. Name one in {CONSOLE}.")


def _install_extra(platform: str) -> None:
    """Offer to install the packages that a platform needs. Raises if they are still missing."""
    if words := extras.lack(platform):
        console.print(words)
        if Confirm.ask("Run that now?", default=True):
            subprocess.run(extras.EXTRAS[platform].command, check=False)
            importlib.invalidate_caches()
    if words := extras.lack(platform):
        raise SettingsError(words)


def _ask_model(settings: Settings) -> Changes:
    console.print("\nWhere is the model?")
    provider = questions.PROVIDERS[_choose([one.title for one in questions.PROVIDERS])]
    url, key, local = provider.url, "", None
    if provider is questions.LOCAL:
        local = _find_local_server(settings.home)
        url = local.url
    elif provider is questions.OTHER:
        url = _answer_to(ADDRESS)
        key = Ask.ask(f"{KEY.label} (hidden; Enter for none)", password=True).strip()
    else:
        console.print(f"Make a key at {provider.keys_at}")
        key = _answer_to(KEY)
    answers = questions.server_changes(settings, url, key)
    if listed := _try(trials.listed_models(settings.home, answers)):
        more = f", and {len(listed) - 20} more" if len(listed) > 20 else ""
        console.print(f"It has: {', '.join(listed[:20])}{more}")
    usual = provider.suggestion(listed)
    answers[MODEL.variable] = Ask.ask(MODEL.label, default=usual) if usual else _answer_to(MODEL)
    _try(trials.greet_model(settings.home, answers))
    console.print("✓ The model answers.", style="green")
    if local and local.title == questions.OLLAMA:
        console.print(f"Ollama's usual context holds little history. {ollama.REMEDY}")
    return answers


def _find_local_server(home: Path) -> questions.LocalServer:
    if not (found := _try(trials.local_servers(home, questions.LOCAL_PLACES))):
        raise SettingsError(questions.NONE_FOUND)
    titles = [f"{server.title}, at {server.url}" for server in found]
    if len(found) > 1:
        return found[_choose(titles)]
    console.print(f"Found {titles[0]}")
    return found[0]


def _choose(titles: list[str]) -> int:
    """Show a numbered list, and return the index of what is chosen."""
    for number, title in enumerate(titles, 1):
        console.print(f"  {number}  {title}")
    numbers = [str(number) for number in range(1, len(titles) + 1)]
    return int(Ask.ask("Choose", choices=numbers, default="1")) - 1


def _answer_to(question: Question) -> str:
    label = f"{question.label} (hidden)" if question.is_secret else question.label
    return ask(label, password=question.is_secret)


def _try(trial: Coroutine[Any, Any, T]) -> T:
    with console.status("Trying it"):
        return asyncio.run(trial)
