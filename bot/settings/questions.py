"""What Sayso asks in order to be set up, and which settings the answers lead to.

The words are in English here. Pass them to `_()` to translate them.
"""

import importlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from bot.settings import OPENAI_MODEL, OPENAI_URL, TOGETHER, Settings, SettingsError, changes
from tools.i18n import N_, _
from tools.support import times
from tools.support.redaction import redact


@dataclass(frozen=True)
class Question:
    """A question whose answer is one setting's value."""

    variable: str
    label: str
    is_secret: bool = False


ADDRESS = Question("OPENAI_BASE_URL", N_("URL, usually ending in /v1"))
KEY = Question("OPENAI_API_KEY", N_("API key"), is_secret=True)
MODEL = Question("OPENAI_MODEL", N_("Model"))
ZONE = Question("SAYSO_TIMEZONE", N_("Time zone"))


@dataclass(frozen=True)
class Provider:
    """A place where the model can be."""

    name: str
    title: str
    url: str = ""  # If it is empty, the address is searched for or asked for.
    keys_at: str = ""  # The page on which to make a key. A provider that has one needs a key.
    model: str = ""  # A sensible model.
    prefers: str = ""  # A pattern for a sensible model in the server's list, if none is named.

    def suggestion(self, listed: Sequence[str]) -> str:
        """Choose the model to offer, given those that the server lists. It may be none."""
        if self.model and (self.model in listed or not listed):
            return self.model
        if preferred := [name for name in listed if self.prefers and re.search(self.prefers, name)]:
            return max(preferred, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
        return next((name for name in listed if "embed" not in name.lower()), "")


LOCAL = Provider("local", N_("On this machine"))
OTHER = Provider("other", N_("Another address"))
# The terminal numbers them in this order, and people's scripts know the first three numbers.
PROVIDERS = (
    Provider("openai", "OpenAI", OPENAI_URL, "https://platform.openai.com/api-keys", OPENAI_MODEL),
    LOCAL,
    OTHER,
    Provider(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        "https://platform.claude.com/settings/keys",
        "claude-sonnet-5-6",
        prefers="sonnet",
    ),
    Provider(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "https://aistudio.google.com/apikey",
        prefers=r"gemini-[\d.]+-flash$",
    ),
    Provider(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "https://openrouter.ai/keys",
        f"openai/{OPENAI_MODEL}",
    ),
    Provider(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "https://platform.deepseek.com/api_keys",
        "deepseek-flash",
    ),
)


@dataclass(frozen=True)
class LocalServer:
    """A model server that was found on this machine."""

    title: str
    url: str
    models: Sequence[str]


OLLAMA = "Ollama"
# Where each kind of local server listens unless it is told otherwise.
LOCAL_PLACES: Mapping[str, str] = {
    OLLAMA: "http://localhost:11434/v1",
    "LM Studio": "http://localhost:1234/v1",
    "llama.cpp": "http://localhost:8080/v1",
    "vLLM": "http://localhost:8000/v1",
}
NONE_FOUND = N_(
    "No model server answers on this machine. Start Ollama, LM Studio, llama.cpp or vLLM, and "
    "load a model in it."
)


@dataclass(frozen=True)
class PlatformQuestions:
    """How to get a platform's login, and the questions that ask for it."""

    name: str
    instructions: str
    questions: Sequence[Question]
    manifest: Path | None  # A file that the instructions ask the operator to paste.

    @property
    def title(self) -> str:
        return self.name.title()


def platforms() -> dict[str, PlatformQuestions]:
    """Return each platform's questions, from the `__init__.py` of its folder."""
    found = {}
    for name in TOGETHER:
        package = importlib.import_module(f"bot.platforms.{name}")
        questions = [
            Question(
                variable, label, Settings.model_fields[variable.lower()].annotation is SecretStr
            )
            for variable, label in package.QUESTIONS.items()
        ]
        manifest = getattr(package, "MANIFEST", None)
        found[name] = PlatformQuestions(name, package.INSTRUCTIONS, questions, manifest)
    return found


def server_changes(settings: Settings, url: str, key: str) -> dict[str, str]:
    """Return the changes for using the model server at `url`.

    At the present address an empty `key` keeps the saved one. Another address gets only the key
    that comes with it: no saved key ever goes to a server for which it was not given.
    """
    if url.rstrip("/") == settings.openai_base_url:
        return {KEY.variable: key} if key else {}
    new = {ADDRESS.variable: url, KEY.variable: key}
    # A key without an address of its own goes to the main server, so tie it to the old one.
    if settings.fallback_key and not settings.fallback_url:
        new["SAYSO_FALLBACK_URL"] = settings.openai_base_url
    if settings.transcribe_key and not settings.transcribe_url:
        new["SAYSO_TRANSCRIBE_URL"] = settings.openai_base_url
    if not settings.lacks_model:
        for name in ("SAYSO_MODEL_API", "SAYSO_MODELS"):  # These describe the old server.
            if not changes.obstacles(settings.home, {name: ""}):
                new[name] = ""
    return new


def without_logins(text: str) -> str:
    """Remove every secret from a text that is to be shown, and the login from each URL in it."""
    return redact(re.sub(r"(?<=://)[^\s/]*@", "", text))


def zone_named(typed: str) -> str:
    """Return the name of the time zone that was typed. Raises `SettingsError`."""
    if not (zone := times.find_zone(typed)):
        raise SettingsError(_("I know no such time zone. Try the nearest capital, or UTC+3."))
    return zone
