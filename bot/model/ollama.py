"""Ollama silently cuts a prompt that exceeds its context. This turns that into a refusal."""

import contextlib
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any

from yarl import URL

from bot.model import Failure, ModelError

log = logging.getLogger(__name__)

PORT, FINGERPRINT = 11434, "fp_ollama"
ENOUGH = 16_384  # Tokens, for the tools, some history and a web page.
REMEDY = f"Start Ollama with OLLAMA_CONTEXT_LENGTH={ENOUGH} or more."
PICTURE = re.compile(r';base64,[^"]*')
PICTURE_TOKENS = 500
# About one token each. Digits and CJK characters cost far more than their length suggests.
TOKEN = re.compile(r"[A-Za-z]{1,8}|[\u0080-\u07ff]{1,3}|[!-/:-@\[-`{-~]{1,3}|\S")


def estimate(request: bytes) -> int:
    text, pictures = PICTURE.subn("", request.decode())
    return TOKEN.subn("", text)[1] + pictures * PICTURE_TOKENS


class Context:
    """What is known of the context of one model at a server that may be Ollama."""

    def __init__(self, base_url: str, model: str, get: Callable[[str], Awaitable[Any]]) -> None:
        self.is_ollama = URL(base_url).port == PORT
        self.tokens = 0  # Unknown, as it is while the model is not loaded.
        self._url = base_url.rstrip("/").removesuffix("/v1") + "/api/ps"
        self._names = (model.lower(), f"{model.lower()}:latest")
        self._get = get
        self._scale = 1.0  # Real tokens to an estimated one, in the last prompt.
        self._warned = False

    async def look(self) -> None:
        """Asked afresh for each request, since the operator may have raised it."""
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
        """Leaves room for the answer, which pushes the prompt's start out too."""
        if self.tokens and estimated * self._scale > self.tokens - min(self.tokens // 16, 1024):
            raise self._refusal()

    def is_roomy(self, estimated: int) -> bool:
        """Whether the prompt fits even if the estimate is far out."""
        return estimated * 1.5 < (self.tokens or 4096)

    def must_be_whole(self, estimated: int, counted: int) -> None:
        """Judges by the server's count of what it read."""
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
