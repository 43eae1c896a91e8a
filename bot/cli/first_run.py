"""Asks for the settings that are missing, tries each, and writes them to a private `.env`."""

import asyncio
import contextlib
import importlib
import os
import subprocess
from collections.abc import Awaitable, Callable, Iterator
from types import ModuleType
from typing import TypeVar

from rich.prompt import Confirm
from rich.prompt import Prompt as Ask

from bot import settings as configuration
from bot.chat.platform import PlatformError
from bot.cli.questions import ask, console, save
from bot.model import ModelError, Prompt, User, ollama
from bot.runtime import extras
from bot.runtime.models import model_client
from bot.runtime.platforms import configured
from bot.settings import A_PLATFORM, OPENAI_MODEL, OPENAI_URL, TOGETHER, Settings, SettingsError
from tools.support import times
from tools.support.http import Http
from tools.support.redaction import redact

T = TypeVar("T")

OLLAMA_URL = "http://localhost:11434/v1"


def interview(settings: Settings, missing: list[str]) -> Settings:
    """Ask for the `missing` settings until they work, save them, and return the new settings."""
    console.print("Welcome to Sayso.", style="bold")
    questions = [_ask_platform] if A_PLATFORM in missing else []
    questions += [_ask_model] if set(missing) - {A_PLATFORM} else []
    for question in questions:
        answers = None
        while answers is None:
            try:
                answers = question()
            except (SettingsError, ModelError, PlatformError) as error:
                console.print(f"That did not work. {redact(str(error))}", style="red")
        save(settings.home, answers)
        os.environ.update(answers)
    if not settings.timezone and (zone := _ask_zone()):
        save(settings.home, {"SAYSO_TIMEZONE": zone})
        os.environ["SAYSO_TIMEZONE"] = zone
    console.print(f"Saved in {settings.home / '.env'}\n")
    if not (settings.smtp_url or settings.imap_url or settings.graph_url):
        _offer_connection()
    return configuration.load()


def _ask_zone() -> str:
    """Ask for the time zone of everybody who sets none. An empty answer leaves it open."""
    while typed := Ask.ask("\nTime zone, such as Europe/Berlin or Tokyo (Enter to skip)").strip():
        if zone := times.find_zone(typed):
            return zone
        console.print("I know no such time zone. Try the nearest capital, or UTC+3.", style="red")
    return ""


def _offer_connection() -> None:
    if Confirm.ask("Connect a mailbox, with its calendar and contacts?", default=False):
        from bot.cli.connect import connect

        try:
            return connect(configuration.load())
        except SettingsError as error:
            console.print(redact(str(error)), style="red")
    return console.print("You can do that at any time: sayso connect\n")


def _ask_platform() -> dict[str, str]:
    choices = {str(number): name for number, name in enumerate(TOGETHER, 1)}
    console.print("\nWhich platform? You can add the others later.")
    for number, name in choices.items():
        console.print(f"  {number}  {name.title()}")
    usual = choices["1"]  # The first platform's token can be pasted without choosing it.
    console.print(f"For {usual.title()}: {_platform_package(usual).INSTRUCTIONS}")
    typed = ask(f"Bot token from {usual.title()}, or a platform's number (hidden)", password=True)
    answers = dict.fromkeys(_platform_package(usual).QUESTIONS, typed)
    if (name := choices.get(typed, typed.lower())) in TOGETHER:
        _install_extra(name)
        console.print(f"\n{_platform_package(name).INSTRUCTIONS}")
        answers = {
            setting: ask(question, password="(hidden)" in question)
            for setting, question in _platform_package(name).QUESTIONS.items()
        }
    login, *rest = _try(answers, lambda settings, http: configured(settings, http)[0].check())
    if login.verdict == "FAILED":
        raise SettingsError(f"{login.found} {login.remedy}")
    console.print(f"✓ {login.check}: {redact(login.found)}", style="green")
    for finding in rest:
        if finding.verdict == "FAILED":
            console.print(redact(f"{finding.found} {finding.remedy}"), style="yellow")
    console.print("Once Sayso runs, it prints a one-time link or code that makes you its admin.")
    return answers


def _platform_package(platform: str) -> ModuleType:
    """Import a platform's package, which has its set-up `INSTRUCTIONS` and `QUESTIONS`."""
    return importlib.import_module(f"bot.platforms.{platform}")


def _install_extra(platform: str) -> None:
    """Offer to install the packages that a platform needs. Raises if they are still missing."""
    if words := extras.lack(platform):
        console.print(words)
        if Confirm.ask("Run that now?", default=True):
            subprocess.run(extras.EXTRAS[platform].command, check=False)
            importlib.invalidate_caches()
    if words := extras.lack(platform):
        raise SettingsError(words)


def _ask_model() -> dict[str, str]:
    console.print(
        "\nWhere is the model?\n  1  OpenAI\n  2  Ollama on this machine\n  3  Another URL"
    )
    choice = Ask.ask("Choose", choices=["1", "2", "3"], default="1")
    url = {"1": OPENAI_URL, "2": OLLAMA_URL}.get(choice) or ask("URL, usually ending in /v1")
    answers = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": ""}
    if choice == "1":
        console.print("Make a key at https://platform.openai.com/api-keys")
        answers["OPENAI_API_KEY"] = ask("API key (hidden)", password=True)
    elif choice == "3":
        answers["OPENAI_API_KEY"] = Ask.ask("API key (hidden; Enter for none)", password=True)
    names = [OPENAI_MODEL]
    if choice != "1":
        names = []
        with contextlib.suppress(ModelError):  # Not every server lists its models.
            names = _try(answers, lambda settings, http: model_client(settings, http).models())
            console.print(f"It has: {', '.join(names[:20])}")
    answers["OPENAI_MODEL"] = Ask.ask("Model", default=names[0]) if names else ask("Model")
    hello = Prompt("Answer in one word.", [User("Hello")])
    _try(answers, lambda settings, http: model_client(settings, http).answer(hello, lambda _: None))
    console.print("✓ The model answers.", style="green")
    if choice == "2":
        console.print(f"Ollama's usual context holds little history. {ollama.REMEDY}")
    return answers


def _try(answers: dict[str, str], attempt: Callable[[Settings, Http], Awaitable[T]]) -> T:
    """Run `attempt` with the answers as settings, without saving them."""

    async def run(settings: Settings) -> T:
        async with contextlib.aclosing(Http()) as http:
            return await attempt(settings, http)

    with _environment(answers), console.status("Trying it"):
        settings = configuration.load()
        if answers.get("OPENAI_API_KEY") == "":  # A key for one server must not go to another.
            settings.openai_api_key = configuration.NO_SECRET
        return asyncio.run(run(settings))


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
