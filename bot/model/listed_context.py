"""The size of a model's context window, as llama.cpp and vLLM give it in their lists of models."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Any

from bot.model import ModelError

KEPT_SECONDS = 60  # The server may be started again with another size.


class ListedContext:
    def __init__(self, model: str, list_models: Callable[[], Awaitable[Any]]) -> None:
        self._model = model
        self._list_models = list_models
        self._tokens = 0
        self._kept_until = 0.0
        self._asking = asyncio.Lock()

    async def tokens(self) -> int:
        """Return the size, or 0 if the server has never given one."""
        async with self._asking:
            if time.monotonic() >= self._kept_until:
                with contextlib.suppress(
                    ModelError, LookupError, TypeError, ValueError, AttributeError
                ):
                    self._tokens = self._size_in((await self._list_models())["data"])
                self._kept_until = time.monotonic() + KEPT_SECONDS
        return self._tokens

    def _size_in(self, models: list[Any]) -> int:
        # llama.cpp answers with its one model, whatever name it is asked for.
        [model] = models if len(models) == 1 else [m for m in models if m["id"] == self._model]
        return int(model.get("max_model_len") or model["meta"]["n_ctx"])
