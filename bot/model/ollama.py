"""Ollama silently truncates a prompt that exceeds its context window. This makes that an error."""

import contextlib
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any

from yarl import URL

from bot.model import Failure, ModelError
from bot.model.wire import PICTURE_DATA

log = logging.getLogger(__name__)

PORT, FINGERPRINT = 11434, "fp_ollama"
ENOUGH = 16_384  # Tokens, for the tools, some history and a web page.
REMEDY = f"Start Ollama with OLLAMA_CONTEXT_LENGTH={ENOUGH} or more."
PICTURE_TOKENS = 500
# Each match is about one token. Digits and CJK characters cost far more than letters.
TOKEN = re.compile(r"[A-Za-z]{1,8}|[\u0080-\u07ff]{1,3}|[!-/:-@\[-`{-~]{1,3}|\S")


def estimate(request: bytes) -> int:
    """Estimate how many tokens a request has."""
    text, pictures = PICTURE_DATA.subn(b"", request)
    return TOKEN.subn("", text.decode())[1] + pictures * PICTURE_TOKENS


class Context:
    """What is known about one model's context window, on a server that may be Ollama."""

    def __init__(self, base_url: str, model: str, get: Callable[[str], Awaitable[Any]]) -> None:
        self.is_ollama = URL(base_url).port == PORT
        self.tokens = 0  # 0 means unknown, as when the model is not loaded.
        self._url = base_url.rstrip("/").removesuffix("/v1") + "/api/ps"
        self._names = (model.lower(), f"{model.lower()}:latest")
        self._get = get
        self._scale = 1.0  # The ratio of real to estimated tokens in the last prompt.
        self._warned = False

    async def look(self) -> None:
        """Ask Ollama for the window's size. Do so for each request, since it may have changed."""
        tokens = 0
        with contextlib.suppress(ModelError, LookupError, TypeError, ValueError, AttributeError):
            for loaded in (await self._get(self._url))["models"]:
                if loaded["name"].lower() in self._names:
                    tokens = int(loaded["context_length"])
        self.tokens = tokens
        if 0 < tokens < ENOUGH and not self._warned:
            self._warned = True
            log.warning("Ollama's context is only %d tokens. %s", tokens, REMEDY)

    def must_fit(self, estimated: int) -> None:
        """Raise `ModelError` unless the prompt fits, with some room left for the answer."""
        if self.tokens and estimated * self._scale > self.tokens - min(self.tokens // 16, 1024):
            raise self._refusal()

    def is_roomy(self, estimated: int) -> bool:
        """Whether the prompt fits even if the estimate is far out."""
        return estimated * 1.5 < (self.tokens or 4096)

    def must_be_whole(self, estimated: int, counted: int) -> None:
        """Raise `ModelError` if the server's token count shows that it truncated the prompt."""
        if self.tokens and counted >= self.tokens - 8:
            self._scale = max(self._scale, min(counted / estimated, 2))
            raise self._refusal()
        at_a_usual_size = counted >= 2048 and counted.bit_count() == 1
        if not self.tokens and at_a_usual_size:
            raise self._refusal()
        if estimated > 2048 and 0 < counted < estimated / 2:  # Whole messages were dropped.
            raise self._refusal()
        if counted:
            self._scale = min(max(counted / estimated, 0.8), 2)

    def _refusal(self) -> ModelError:
        size = f" of {self.tokens} tokens" if self.tokens else ""
        return ModelError(Failure.TOO_LONG, f"The prompt exceeds Ollama's context{size}. {REMEDY}")
