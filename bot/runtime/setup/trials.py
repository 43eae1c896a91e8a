"""Tries answers before they are saved. A trial that fails raises `SettingsError` with the cause."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from bot.chat.platform import Finding, PlatformError
from bot.model import Failure, ModelError, Prompt, User
from bot.runtime import extras, platforms
from bot.runtime.models import model_client
from bot.settings import TOGETHER, SettingsError, variable
from bot.settings.changes import Changes, preview
from bot.settings.questions import ADDRESS, KEY, LocalServer
from tools.i18n import N_, _
from tools.support.http import Http
from tools.support.redaction import redact

TRIAL_SECONDS = 180  # A local server may have to load the model first.
SEARCH_SECONDS = 5
GREETING = Prompt("Answer in one short sentence.", [User("Hello")])
CAUSES = {
    Failure.KEY: N_("The server refused the key."),
    Failure.QUOTA: N_("The account has no credit left."),
    Failure.NO_SUCH_MODEL: N_("The server has no such model, or the address is wrong."),
    Failure.UNAVAILABLE: N_("The server does not answer."),
}


async def local_servers(home: Path, places: Mapping[str, str]) -> list[LocalServer]:
    """Ask each of these addresses for its models, with no key, and return those that have any."""

    async def look(title: str, url: str) -> LocalServer:
        keyless = {ADDRESS.variable: url, KEY.variable: "", "SAYSO_MODEL_API": ""}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SEARCH_SECONDS):
                return LocalServer(title, url, await listed_models(home, keyless))
        return LocalServer(title, url, [])

    found = await asyncio.gather(*(look(title, url) for title, url in places.items()))
    return [server for server in found if server.models]


async def listed_models(home: Path, changes: Changes) -> list[str]:
    """Return the models that the server lists. Not every server lists any."""
    settings = preview(home, changes)
    async with contextlib.aclosing(Http()) as http:
        try:
            return [str(name) for name in await model_client(settings, http).models()]
        except ModelError:
            return []


async def greet_model(home: Path, changes: Changes) -> str:
    """Say hello to the model, and return its answer."""
    settings = preview(home, changes)
    async with _trial() as http:
        answer = await model_client(settings, http).answer(GREETING, lambda text: None)
    return redact(answer.text.strip())[:300]


async def log_in(home: Path, platform: str, changes: Changes) -> Sequence[Finding]:
    """Log in to a platform. The first finding says as whom, and the others may be warnings."""
    if words := extras.lack(platform):
        raise SettingsError(words)
    others = [field for name, fields in TOGETHER.items() if name != platform for field in fields]
    settings = preview(home, dict.fromkeys(map(variable, others), "") | dict(changes))
    async with _trial() as http:
        (chosen,) = (one for one in platforms.configured(settings, http) if one.name == platform)
        findings = [one._replace(found=redact(one.found)) for one in await chosen.check()]
    if findings[0].verdict == "FAILED":
        raise SettingsError(f"{findings[0].found} {findings[0].remedy}")
    return findings


@contextlib.asynccontextmanager
async def _trial() -> AsyncIterator[Http]:
    """Give a trial its own HTTP client and a time limit, and explain its failure."""
    try:
        async with contextlib.aclosing(Http()) as http, asyncio.timeout(TRIAL_SECONDS):
            yield http
    except ModelError as error:
        cause = _(CAUSES[error.failure]) if error.failure in CAUSES else ""
        raise SettingsError(f"{cause} {redact(str(error))[:300]}".strip()) from None
    except PlatformError as error:
        raise SettingsError(redact(str(error))) from None
    except TimeoutError:
        raise SettingsError(_(CAUSES[Failure.UNAVAILABLE])) from None
